"""The developed, uncontrolled flow: computed once, and kept as start states across one period."""

import logging
import math
import os
import shutil
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from foamrl.config import BuiltinFlow, Flow
from foamrl.config.actuators import KINDS
from foamrl.errors import SolverError
from foamrl.foam import dictionaries
from foamrl.foam.bodies import check_whole
from foamrl.foam.bridge import EVERY_STEP, Bridge
from foamrl.foam.case import MESH, WAIT_SECONDS, Case, append, prepare, prepare_named_draft
from foamrl.foam.code import digest_of_code
from foamrl.foam.conditions import check_actuators, trial
from foamrl.foam.directions import check_force, check_stream
from foamrl.foam.draft import Draft, named_flow
from foamrl.foam.folders import is_state
from foamrl.foam.installation import OpenFoam
from foamrl.foam.mesh import read_surface
from foamrl.foam.shedding import cycles
from foamrl.pace import Reminder
from foamrl.storage import cache_folder, is_full, key_of, make_once, no_room_in, read_model, scratch_folder

log = logging.getLogger(__name__)

STARTS = 32
# The periods over which they are spread if the flow never repeats. Neighbours then differ in phase too.
APART = 13
COMPILED = "dynamicCode"
FEWEST_STEPS = 16
# Times in units of length / velocity.
KICK_START, KICK_END, TYPICAL_PERIOD, WINDOW, LONGEST_WINDOW = 3.0, 9.6, 3.3, 12.0, 48.0
# Largest relative change from cycle to cycle of a developed flow, and largest swing of a steady one.
CYCLE_TOLERANCE, STEADY_TOLERANCE = 3e-4, 1e-3


class SpinUp(BaseModel, frozen=True):
    simulated_time: float
    pace: float
    """Wall seconds for a second of flow."""
    time_step: float
    """The mean, once the flow has developed."""
    period: float
    """The shedding period in s. A steady flow has a nominal one."""
    strouhal: float | None
    repeats: bool
    """Whether the flow became steady or periodic."""
    cd_mean: float
    cd_max: float
    cl_rms: float
    cl_max: float
    files: list[str]
    """What each start state holds."""


@dataclass(frozen=True)
class DevelopedFlow:
    case: Case
    folder: Path
    spin_up: SpinUp

    def state(self, start: int) -> Path:
        """The time folder of a start."""
        (state,) = (self.folder / f"start-{start}").iterdir()
        # The backward scheme quietly restarts at first order without the previous step's fields.
        if missing := [name for name in self.spin_up.files if not (state / name).exists()]:
            raise SolverError(f"The start state {state} lacks {', '.join(missing)}. Delete {self.folder}.")
        return state

    def stage(self, work: Path, flow: Flow, state: Path, **options: Any) -> None:
        """As the case does, and with what the spin-up compiled."""
        self.case.stage(work, flow, state, **options)
        if (self.folder / COMPILED).is_dir():
            shutil.copytree(self.folder / COMPILED, work / COMPILED, dirs_exist_ok=True)


def develop(foam: OpenFoam, flow: Flow) -> DevelopedFlow:
    case, seed = prepare(foam, flow), None
    case.check(flow)
    if isinstance(flow, BuiltinFlow) and flow.solver == "paper":
        # The slow settings only have to finish what the fast ones began.
        seed = develop(foam, flow.model_copy(update={"solver": "fast"}))
    return _developed(foam, flow, case, seed)


def develop_draft(foam: OpenFoam, flow: Flow, own: DevelopedFlow, draft: Draft) -> DevelopedFlow:
    """The control interval is in seconds. On the same mesh, the draft goes on from the `own` flow."""
    if draft.steps:
        brief = flow.model_copy(update={"spin_up": min(flow.spin_up, LONGEST_WINDOW)})
        return _developed(foam, brief, own.case.drafted(draft, flow.control_interval), own)
    case = prepare_named_draft(foam, flow).drafted(draft, flow.control_interval)
    case.check(named_flow(flow))
    return _developed(foam, flow, case, None)


def _developed(foam: OpenFoam, flow: Flow, case: Case, seed: DevelopedFlow | None) -> DevelopedFlow:
    conditions = [
        (
            actuator.model_dump(exclude={"name", "limit"}),
            dictionaries.actuator_condition(flow, case.survey, index),
        )
        for index, actuator in enumerate(flow.actuators)
    ]
    controls = dictionaries.controls(flow, case.survey, 0, ""), list(dictionaries.conditions(flow)), case.key
    links = flow.linkage, flow.body, flow.snapshot.plane, flow.spin_up, seed and seed.folder.name
    code = digest_of_code("foam/developed.py", "config/actuators.py")
    folder = cache_folder() / "flows" / f"{case.folder.name}-{key_of(code, conditions, controls, links)}"
    make_once(folder, partial(_spin_up, foam, flow, case, seed), WAIT_SECONDS)
    return DevelopedFlow(case, folder, read_model(folder / "spin-up.json", SpinUp))


def _spin_up(foam: OpenFoam, flow: Flow, case: Case, seed: DevelopedFlow | None, out: Path) -> None:
    # This machine may only be handing the episodes to larger ones.
    flow = flow.model_copy(update={"ranks": min(flow.ranks, len(os.sched_getaffinity(0)))})
    unit = flow.body.length / flow.body.velocity
    # What cannot work, such as a sensor outside the mesh, is refused before the long run.
    check_whole(read_surface(case.folder / MESH), flow.body)
    with trial(foam, flow.model_copy(update={"ranks": 1}), seed.case if seed else case) as (
        solver,
        conditions,
    ):
        check_actuators(flow, conditions)
        solver.advance()
        check_stream(flow.body, solver.advance())
    with scratch_folder() as work:
        if seed:
            replace(seed, case=case).stage(work, flow, seed.state(0))
        else:
            case.stage(work, flow)
        append(work / "system/controlDict", dictionaries.written_with_the_fields(flow))
        for index, actuator in enumerate(flow.actuators):
            patch = flow.patch_of(actuator)
            # Elsewhere the plugin adds the actuator's velocity to the patch's own.
            if conditions[patch].lost and not seed:
                append(work / case.survey.start / "U", dictionaries.replacement(patch, "type noSlip;"))
            if conditions[patch].still and flow.has_patch_to_itself(actuator) and not seed:
                condition = dictionaries.actuator_condition(flow, case.survey, index)
                append(work / case.survey.start / "U", dictionaries.replacement(patch, condition))
        log.info("Developing the flow, for at most %g s (once)", flow.spin_up * unit)
        before = set(work.iterdir())
        with Bridge(foam, work, flow, case.survey, EVERY_STEP, sampling=False) as solver:
            began, clock = solver.reading.time, time.perf_counter()
            if not seed and not float(case.survey.start):
                _kick(solver, flow, unit)
            history = _settle(solver, unit, began + flow.spin_up * unit)
            if not ((repeats := _steady(history) or _repeats(history)) or case.additions):
                log.warning(
                    "The flow is neither steady nor periodic at t = %g s; episodes start there.",
                    history[0, -1],
                )
            pace = (time.perf_counter() - clock) / (solver.reading.time - began)
            periods = cycles(*history).period
            # What swings faster than the steps can resolve is numerical noise.
            resolved = FEWEST_STEPS * np.diff(history[0]).mean()
            sheds = len(periods) > 0 and periods.mean() > resolved and not _steady(history)
            period = float(periods.mean()) if sheds else TYPICAL_PERIOD * unit
            cd, cl = history[1:, history[0] > history[0, -1] - period]
            carried = any(conditions[patch].name == "movingWallVelocity" for patch in flow.body.patches)
            check_force(flow.body, solver.reading, cd.max(), carried)

            _write_starts(solver, min(period * (1 if repeats else APART), flow.spin_up * unit))
        solver.reconstruct()
        # OpenFOAM goes on after a write that was cut short.
        if is_full(work):
            raise SolverError(no_room_in(work))
        written = sorted(filter(is_state, set(work.iterdir()) - before), key=lambda path: float(path.name))
        held = [{str(path.relative_to(state)) for path in state.rglob("*")} for state in written]
        for start, state in enumerate(written):
            (out / f"start-{start}").mkdir(parents=True)
            shutil.move(state, out / f"start-{start}")
        if (work / COMPILED).is_dir():
            shutil.copytree(
                work / COMPILED, out / COMPILED, ignore=shutil.ignore_patterns("lnInclude", "*.o", "*.dep")
            )

    spin_up = SpinUp(
        simulated_time=solver.reading.time - began,
        pace=pace,
        time_step=np.diff(history[0]).mean(),
        period=period,
        strouhal=unit / period if sheds else None,
        repeats=repeats,
        cd_mean=cd.mean(),
        cd_max=cd.max(),
        cl_rms=cl.std(),
        cl_max=cl.max(),
        files=sorted(set.intersection(*held)),
    )
    (out / "spin-up.json").write_text(spin_up.model_dump_json())


def _write_starts(solver: Bridge, span: float) -> None:
    """Write states across the next `span` seconds, each at a step of its own."""
    first, step = solver.reading.time, 0.0
    for start in range(STARTS):
        due = False
        while not due:
            now = solver.reading.time
            due = now + step >= first + (start - 0.25) * span / STARTS
            step = solver.advance(output=due).time - now
        solver.write()


def _kick(solver: Bridge, flow: Flow, unit: float) -> None:
    """A few swings of the actuators start the shedding sooner than it would start unaided."""
    size = np.array([KINDS[a.kind].kick * flow.body.size_of(a.kind) for a in flow.leaders.values()])
    # Balanced jets that swung alike would cancel.
    size[np.flatnonzero([a.balanced for a in flow.leaders.values()])[1:]] = 0
    if flow.segments > 1:
        # A kick that is even along the span would leave a 3-D flow 2-D.
        shares = np.random.default_rng(0).uniform(-1, 1, flow.segments).repeat(len(size) // flow.segments)
        # A jet's size is a flow rate over the whole span.
        size *= shares / [flow.segments if a.kind == "jet" else 1 for a in flow.leaders.values()]
    while len(size) and (now := solver.reading.time / unit) < min(KICK_END, flow.spin_up / 2):
        solver.advance(size * math.sin(2 * math.pi * max(now - KICK_START, 0) / TYPICAL_PERIOD))


def _settle(solver: Bridge, unit: float, end: float) -> np.ndarray:
    """Run unforced until the flow is steady or repeats. Returns the last [time, cd, cl] x steps."""
    rows, remind = list[tuple[float, ...]](), Reminder("Developing the flow", log.info)
    while True:
        pause = min(solver.reading.time + WINDOW / 8 * unit, end)
        while len(rows) < 3 or solver.reading.time < pause:
            reading = solver.advance()
            rows.append((reading.time, *reading.quantities[:2]))
            remind((reading.time - rows[0][0]) / max(end - rows[0][0], unit))
        record, now = np.array(rows).T, rows[-1][0]
        # The shortest window that holds two whole cycles.
        for window in np.arange(WINDOW, LONGEST_WINDOW + 1, WINDOW / 2) * unit:
            history = record[:, record[0] > now - window]
            if _steady(history) or len(cycles(*history).period) > 1:
                break
        if now - rows[0][0] >= window and (_steady(history) or _repeats(history)):
            return history
        if now >= end:
            return history[:, -max(min(history.shape[1], len(rows) // 2), 2) :]


def _steady(history: np.ndarray) -> bool:
    return bool(np.ptp(history[1:], axis=1).max() < STEADY_TOLERANCE)


def _repeats(history: np.ndarray) -> bool:
    found = cycles(*history)
    return len(found.period) > 1 and all(
        abs(series[-1] - series[-2]) < CYCLE_TOLERANCE * abs(series[-2])
        for series in (found.cd_mean, found.cl_rms)
    )
