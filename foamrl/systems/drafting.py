"""The search for a draft: the cheapest numerics whose forces agree with those of the case's own."""

import logging
import math
import re
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from foamrl.config.actuators import KINDS
from foamrl.errors import InputError, SolverError
from foamrl.foam.bridge import Bridge
from foamrl.foam.case import WAIT_SECONDS
from foamrl.foam.developed import SpinUp
from foamrl.foam.draft import Draft, pressure_solves
from foamrl.foam.installation import openfoam
from foamrl.storage import cache_folder, code_digest, key_of, make_once, read_model, scratch_folder
from foamrl.systems.flow import FlowSystem

log = logging.getLogger(__name__)

# The fewest time steps in a period, the factor from each try to the next, and the correctors that are tried.
COARSEST, FINER, CORRECTORS = 64, 1.5, (2, 3)
# How many times as fast a draft has to be.
PAYS = 2.0
# The actuation of the trial, over the swing that starts the shedding.
STRONG = 2.0
# Largest relative differences: in the mean drag and the period, and in what swings.
LEVEL_TOLERANCE, SWING_TOLERANCE = 0.02, 0.1
# A named draft whose drag or period is further off than this factor is not the same flow.
ALIKE = 1.5


class Search(BaseModel, frozen=True):
    draft: Draft | None
    gain: float = 1.0
    """How many times as fast it is."""
    time: float
    """The flow that was simulated to find it."""


@dataclass(frozen=True)
class Stretch:
    forces: np.ndarray
    """[steps, 2]: Cd and Cl over a period without control, and a period with strong actuation."""
    seconds: float
    """Of the processor, so that other work on the machine does not count."""

    def agrees_with(self, own: Stretch) -> bool:
        errors, level = self.forces - own.forces, np.linalg.norm(own.forces.mean(0))
        swing = max(np.linalg.norm(own.forces.std(0)), LEVEL_TOLERANCE * level)
        return bool(
            abs(errors[:, 0].mean()) < LEVEL_TOLERANCE * level
            and np.linalg.norm(errors) / len(errors) ** 0.5 < SWING_TOLERANCE * swing
        )


def open_draft(own: FlowSystem) -> FlowSystem | None:
    """The system to learn on in place of this one, whose spin-up time then includes the search."""
    if own.flow.draft == "off" or not own.spec.actions:
        return None
    if own.flow.draft != "auto":
        return _named(own)
    if not (candidates := _candidates(own)):
        return None
    path = (
        cache_folder() / "measured" / f"{key_of(own.key, own.code, code_digest('systems/drafting.py'))}.json"
    )
    make_once(path, partial(_search, own, candidates), WAIT_SECONDS)
    search = read_model(path, Search)
    own.spin_up_time += search.time
    if not search.draft:
        log.info("No cheaper solver settings agree with the case's own, so it is learned on as it is.")
        return None
    log.info("Learning on a draft that is %.1f times as fast: %s.", search.gain, search.draft)
    return FlowSystem(own.flow, search.draft)


def _named(own: FlowSystem) -> FlowSystem:
    draft = FlowSystem(own.flow, Draft())
    ours, theirs = draft.developed.spin_up, own.developed.spin_up
    facts = (
        f"a mean Cd of {ours.cd_mean:.4g} and a period of {ours.period:.4g} s, "
        f"against the case's {theirs.cd_mean:.4g} and {theirs.period:.4g} s"
    )
    if not all(
        1 / ALIKE < a / b < ALIKE for a, b in [(ours.cd_mean, theirs.cd_mean), (ours.period, theirs.period)]
    ):
        raise InputError(f"system.draft: {own.flow.draft} is another flow. It has {facts}.")
    log.info("Learning on the draft, which has %s.", facts)
    return draft


def _candidates(own: FlowSystem) -> list[Draft]:
    """Those that may pay, by their count of pressure solves, with the cheapest first."""
    case, spec = own.developed.case, own.spec
    most = math.ceil(spec.control_interval / own.developed.spin_up.time_step - 1e-6)
    affordable = most * pressure_solves(openfoam(), case.folder, case.survey) / PAYS
    fewest = COARSEST * spec.control_interval / spec.time_scale
    tries = range(max(math.ceil(math.log(most / fewest, FINER)), 0) + 1)
    counts = {min(math.ceil(fewest * FINER**k), most) for k in tries}
    costs = sorted((steps * each, steps, each) for steps in counts for each in CORRECTORS)
    return [Draft(steps=steps, correctors=each) for cost, steps, each in costs if cost <= affordable]


def _search(own: FlowSystem, candidates: list[Draft], path: Path) -> None:
    log.info("Trying cheaper solver settings to learn on (once)")
    reference, found, gain = _stretch(own, None), None, 1.0
    each = time = 2 * own.spec.time_scale

    @cache
    def survives(draft: Draft | None) -> bool:
        nonlocal time
        time += own.spec.time_scale
        return _stretch(own, draft, full=True) is not None

    def bears_as_much(draft: Draft) -> bool:
        return survives(draft) or not survives(None)

    for draft in candidates if reference else ():
        time += each
        if not (reference and (stretch := _stretch(own, draft))):
            continue
        if (gain := reference.seconds / stretch.seconds) < PAYS:
            break
        if stretch.agrees_with(reference) and bears_as_much(draft) and (developed := _develop(own, draft)):
            if _same_cycle(developed, own.developed.spin_up):
                found = draft
                break
            time += developed.simulated_time
    path.write_text(Search(draft=found, gain=gain, time=time).model_dump_json())


def _develop(own: FlowSystem, draft: Draft) -> SpinUp | None:
    try:
        return FlowSystem(own.flow, draft).developed.spin_up
    except SolverError as error:
        if not error.is_numerical:
            raise
        return None


def _same_cycle(draft: SpinUp, own: SpinUp) -> bool:
    """A flow that does not repeat has no cycle to compare."""
    swing = max(own.cl_rms, LEVEL_TOLERANCE * abs(own.cd_mean))
    return not own.repeats or (
        math.isclose(draft.cd_mean, own.cd_mean, rel_tol=LEVEL_TOLERANCE)
        and math.isclose(draft.period, own.period, rel_tol=LEVEL_TOLERANCE)
        and abs(draft.cl_rms - own.cl_rms) < SWING_TOLERANCE * swing
    )


def _stretch(own: FlowSystem, draft: Draft | None, full: bool = False) -> Stretch | None:
    """None if the solver cannot take it. With `full` it is one period of the actuators' whole range."""
    flow, developed, steps = own.flow, own.developed, own.spec.steps_in(1)
    if draft:
        developed = replace(developed, case=developed.case.drafted(draft, flow.control_interval))
    leaders, survey = flow.leaders.values(), developed.case.survey
    sizes = [min(STRONG * KINDS[a.kind].kick * flow.body.size_of(a.kind), flow.limit_of(a)) for a in leaders]
    # Out of phase, since balanced jets that swung alike would cancel.
    waves = np.sin(
        2 * np.pi * (np.arange(1, steps + 1)[:, None] / steps + np.arange(len(sizes)) / len(sizes))
    )
    actions = waves * list(map(flow.limit_of, leaders)) if full else np.vstack([0 * waves, waves * sizes])
    with scratch_folder() as work:
        developed.stage(work, flow, own.developed.state(0))
        try:
            with Bridge(openfoam(), work, flow, survey, flow.control_interval, sampling=False) as solver:
                forces = [solver.advance(row).quantities[:2] for row in actions]
        except SolverError as error:
            if not error.is_numerical:
                raise
            return None
        clock = re.findall(rb"ExecutionTime = (\S+) s", (work / f"log.{survey.program}").read_bytes())
    # The clock ticks in hundredths of a second.
    return Stretch(np.array(forces), max(float(clock[-1]) - float(clock[0]), 0.01))
