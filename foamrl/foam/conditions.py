"""The case's own boundary conditions: which of them OpenFOAM lacks, and what they allow an actuator to do."""

import json
import logging
import re
from collections.abc import Collection, Iterator, Sequence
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
UNKNOWN = re.compile(r"Unknown patchField type (\S+).*?/(\w[\w.]*)[./]boundaryField[./](\S+)", re.DOTALL)
JET = re.compile(r"jet|slot|blow|suct|actuat", re.IGNORECASE)


@dataclass(frozen=True)
class Condition:
    name: str
    fixed: bool
    """Whether it prescribes the velocity, so that an actuator can add to it."""
    still: bool
    """Whether that is always zero, so that the actuator's stock condition can take its place."""
    lost: bool
    """Whether a still wall stands in for a condition that OpenFOAM lacks."""


class ForeignCondition(InputError):
    """A condition from a library that is not there, and entries that could replace it."""

    def __init__(self, kind: str, field: str, patch: str, entries: dict[str, object]) -> None:
        self.field, self.patch, self.entries = field, patch, entries
        table = ", ".join(f"{key} = {json.dumps(value)}" for key, value in entries.items())
        self.line = f"conditions.{json.dumps(patch)}.{json.dumps(field)} = {{ {table} }}"
        super().__init__(
            f"{field} has the condition {kind} on the patch {patch}, which this OpenFOAM lacks. "
            f"Put what it does in stock terms under [system], for example:\n    {self.line}"
        )

    def __reduce__(self) -> tuple[type, tuple]:
        return InputError, self.args


def _foreign(log_text: str, case: Case, inflow: Sequence[float]) -> ForeignCondition | None:
    if not (found := UNKNOWN.search(log_text)):
        return None
    kind, field, key = found.groups()
    patches = case.survey.patches
    patch = (
        key if key in patches else next((name for name in patches if re.fullmatch(key.strip('"'), name)), key)
    )
    entries: dict[str, object] = {"type": "zeroGradient"}
    if field == "U":
        wall = patch in patches and patches[patch].kind == "wall"
        entries = (
            {"type": "noSlip"} if wall or JET.search(patch) else {"type": "fixedValue", "value": list(inflow)}
        )
    return ForeignCondition(kind, field, patch, entries)


@contextmanager
def trial(
    foam: OpenFoam, flow: Flow, case: Case, inflow: Sequence[float] = (), replaced: Collection[str] = ()
) -> Iterator[tuple[Bridge, dict[str, Condition]]]:
    """A solver on the case without its actuators, step by step, and the condition on each patch.

    An actuator's patch may have a condition from a library that is not there. It becomes a still wall.
    `inflow` is the velocity to suggest for any other. The default is the body's.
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
            inflow = inflow or [flow.body.velocity * part for part in flow.body.drag]
            if not (
                output.exists() and (error := _foreign(output.read_text(errors="replace"), case, inflow))
            ):
                raise
            patches = {flow.patch_of(a) for a in flow.actuators if a.kind != "force"} - set(replaced)
            if error.field != "U" or error.patch not in patches:
                raise error from None
            log.warning(
                "OpenFOAM lacks the condition on %s, so it stands still without control.", error.patch
            )
            yield held.enter_context(trial(foam, flow, case, inflow, [*replaced, error.patch]))
        else:
            rows = REPORT.findall(output.read_text(errors="replace"))
            yield (
                solver,
                {
                    p: Condition(name, kind != "free", kind == "still", p in replaced)
                    for p, name, kind in rows
                },
            )


def check_actuators(flow: Flow, conditions: dict[str, Condition]) -> None:
    for patch in (flow.patch_of(actuator) for actuator in flow.actuators if actuator.kind != "force"):
        if not conditions[patch].fixed:
            raise InputError(
                f"system.actuators: U has the condition {conditions[patch].name} on the patch {patch}, which "
                "does not prescribe the velocity, so an actuator there would change the flow even at rest. "
                "Choose a no-slip or moving wall or an inlet, or give the patch such a condition."
            )
