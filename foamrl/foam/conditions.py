"""What the case's own condition on U allows an actuator to do on each patch."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from foamrl.config import Flow
from foamrl.errors import InputError, SolverError
from foamrl.foam import dictionaries
from foamrl.foam.bridge import EVERY_STEP, Bridge
from foamrl.foam.case import Case, append
from foamrl.foam.installation import OpenFoam
from foamrl.storage import scratch_folder

log = logging.getLogger(__name__)

REPORT = re.compile(r"^foamrl: patch (\S+) has (\S+), which is (still|fixed|free)$", re.MULTILINE)
UNKNOWN = re.compile(r"Unknown patchField type (\S+).*?/U[./]boundaryField[./](\S+)", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    name: str
    fixed: bool
    """Whether it prescribes the velocity, so that an actuator can add to it."""
    still: bool
    """Whether that is always zero, so that the actuator's stock condition can take its place."""


@contextmanager
def trial(
    foam: OpenFoam, flow: Flow, case: Case, replaced: Collection[str] = ()
) -> Iterator[tuple[Bridge, dict[str, Condition]]]:
    """A solver on the case without its actuators, step by step, and the condition on each patch.

    An actuator's patch may have a condition from a library that is not there. It becomes a still wall.
    """
    with ExitStack() as held:
        work = held.enter_context(scratch_folder())
        bare, output = flow.model_copy(update={"actuators": ()}), work / f"log.{case.survey.program}"
        case.stage(work, bare)
        for patch in replaced:
            append(work / case.survey.start / "U", dictionaries.replacement(patch, "type noSlip;"))
        try:
            solver = held.enter_context(Bridge(foam, work, bare, case.survey, EVERY_STEP))
        except SolverError:
            found = UNKNOWN.search(output.read_text(errors="replace")) if output.exists() else None
            patches = {flow.patch_of(actuator) for actuator in flow.actuators} - set(replaced)
            lost = sorted(p for p in patches if found and (p == found[2] or re.fullmatch(found[2], p)))
            if not found or not lost:
                raise
            log.warning("OpenFOAM has no %s, so %s stands still without control.", found[1], ", ".join(lost))
            yield held.enter_context(trial(foam, flow, case, [*replaced, *lost]))
        else:
            rows = REPORT.findall(output.read_text(errors="replace"))
            yield solver, {p: Condition(name, kind != "free", kind == "still") for p, name, kind in rows}


def check_actuators(flow: Flow, conditions: dict[str, Condition]) -> None:
    for patch in map(flow.patch_of, flow.actuators):
        if not conditions[patch].fixed:
            raise InputError(
                f"system.actuators: U has the condition {conditions[patch].name} on the patch {patch}, which "
                "does not prescribe the velocity, so an actuator there would change the flow even at rest. "
                "Choose a no-slip or moving wall or an inlet, or give the patch such a condition."
            )
