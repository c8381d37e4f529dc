"""The developed, uncontrolled flow: computed once, and kept as start states across one period."""

import logging
import math
import shutil
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from foamrl.config import Flow
from foamrl.foam.bridge import Bridge
from foamrl.foam.case import build_mesh, render_case, restore, write_files
from foamrl.foam.installation import OpenFoam
from foamrl.foam.shedding import cycles
from foamrl.storage import cache_folder, key_of, make_once

log = logging.getLogger(__name__)

STARTS = 32
WAIT_SECONDS = 6 * 3600
# Part of the cache key: raise it when a change to the spin-up changes the states it gives.
RECIPE = 1
# Times in units of length / velocity.
KICK_START, KICK_END, TYPICAL_PERIOD, WINDOW, LONGEST = 3.0, 9.6, 3.3, 12.0, 300.0
# Largest relative change from cycle to cycle of a developed flow, and largest swing of a steady one.
CYCLE_TOLERANCE, STEADY_TOLERANCE = 3e-4, 1e-3


class SpinUp(BaseModel, frozen=True):
    simulated_time: float
    period: float
    """The shedding period in s. A steady flow has a nominal one."""
    strouhal: float | None
    cd_max: float
    cl_max: float


@dataclass(frozen=True)
class DevelopedFlow:
    folder: Path
    spin_up: SpinUp

    def restore(self, case: Path, flow: Flow, start: int) -> None:
        restore(case, flow, self.folder / "polyMesh", self.folder / f"start-{start}")


def develop(foam: OpenFoam, flow: Flow) -> DevelopedFlow:
    # The slow settings only have to finish what the fast ones began.
    seed = develop(foam, flow.model_copy(update={"solver": "fast"})) if flow.solver == "paper" else None
    key = key_of(RECIPE, foam.build, render_case(flow), flow.body, seed and seed.folder.name)
    folder = cache_folder() / "flows" / f"{flow.case}-{key}"
    make_once(folder, partial(_spin_up, foam, flow, seed), WAIT_SECONDS)
    return DevelopedFlow(folder, SpinUp.model_validate_json((folder / "spin-up.json").read_text()))


def _spin_up(foam: OpenFoam, flow: Flow, seed: DevelopedFlow | None, out: Path) -> None:
    log.info("Developing the flow: Re %g, %s mesh, %s settings (once)", flow.reynolds, flow.mesh, flow.solver)
    with tempfile.TemporaryDirectory(prefix="foamrl-") as case:
        _spin_up_in(Path(case), foam, flow, seed, out)


def _spin_up_in(case: Path, foam: OpenFoam, flow: Flow, seed: DevelopedFlow | None, out: Path) -> None:
    out.mkdir()
    write_files(case, render_case(flow))
    if seed:
        seed.restore(case, flow, 0)
    else:
        build_mesh(foam, case)
    write_files(case, {"system/controlDict": render_case(flow, coupled=True)["system/controlDict"]})
    unit = flow.body.length / flow.body.velocity

    with Bridge(foam, case, flow, flow.time_step, snapshots=False) as solver:
        if not seed:
            # A few swings of the body start the shedding sooner than it would start unaided.
            for now in np.arange(0, KICK_END, flow.time_step / unit):
                solver.advance(math.sin(2 * math.pi * max(now - KICK_START, 0) / TYPICAL_PERIOD) / unit)
        history = _settle(solver, flow.time_step / unit)
        periods = cycles(*history).period
        sheds = len(periods) > 0 and not _steady(history)
        period = float(periods.mean()) if sheds else TYPICAL_PERIOD * unit

        steps = max(round(period / flow.time_step), STARTS)
        for start in range(STARTS):
            solver.write()
            for _ in range((start + 1) * steps // STARTS - start * steps // STARTS):
                solver.advance(0)

    _, *written = sorted(case.glob("[0-9]*"), key=lambda path: float(path.name))
    for start, state in enumerate(written):
        shutil.move(state, out / f"start-{start}")
    shutil.move(case / "constant" / "polyMesh", out / "polyMesh")
    last = history[:, -steps - 1 :]
    spin_up = SpinUp(
        simulated_time=solver.reading.time,
        period=period,
        strouhal=unit / period if sheds else None,
        cd_max=last[1].max(),
        cl_max=last[2].max(),
    )
    (out / "spin-up.json").write_text(spin_up.model_dump_json())


def _settle(solver: Bridge, step: float) -> np.ndarray:
    """Run unforced until the flow is steady or repeats. Returns the last [time, cd, cl] x steps."""
    rows: list[tuple[float, float, float]] = []
    window = round(WINDOW / step)
    while len(rows) * step < LONGEST:
        for _ in range(window // 8 + 1):
            reading = solver.advance(0)
            rows.append((reading.time, reading.cd, reading.cl))
        history = np.array(rows[-window:]).T
        if len(rows) >= window and (_steady(history) or _repeats(history)):
            return history
    log.warning("The flow is neither steady nor periodic after %g s; episodes start there.", rows[-1][0])
    return history


def _steady(history: np.ndarray) -> bool:
    return bool(np.ptp(history[1:], axis=1).max() < STEADY_TOLERANCE)


def _repeats(history: np.ndarray) -> bool:
    found = cycles(*history)
    return len(found.period) > 1 and all(
        abs(series[-1] / series[-2] - 1) < CYCLE_TOLERANCE for series in (found.cd_mean, found.cl_rms)
    )
