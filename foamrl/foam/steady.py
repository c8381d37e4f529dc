"""The steady flow of a case, which is unstable where the case sheds: computed once, and kept as a start."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from foamrl.config import Flow
from foamrl.errors import SolverError
from foamrl.foam.bridge import EVERY_STEP, Bridge
from foamrl.foam.case import WAIT_SECONDS, append
from foamrl.foam.code import digest_of_code
from foamrl.foam.developed import DevelopedFlow
from foamrl.foam.folders import has, is_state
from foamrl.foam.installation import OpenFoam
from foamrl.storage import make_once, scratch_folder

# Each extrapolation combines this many states, this many iterations apart.
STATES, SPACING = 10, 5
# The search ends there, or when so many extrapolations have not halved the swing of the forces.
MOST_ITERATIONS, PATIENCE = 2000, 6
# How far the forces may still swing between two extrapolations, over the swing of the lift without control.
TOLERANCE = 0.01
# An `advective` outlet asks for a scheme by its field's bare name, and takes only a transient one.
SCHEMES = '#remove ddtSchemes\nddtSchemes { default steadyState; "[A-Za-z_]+" Euler; }\n'
SOLUTION = """
PIMPLE { consistent yes; nOuterCorrectors 1; nCorrectors 1; }
#remove relaxationFactors
relaxationFactors { equations { ".*" 0.7; "U.*" 0.9; } }
solvers { pFinal { tolerance 1e-9; relTol 0.1; } UFinal { tolerance 1e-10; relTol 0.1; } }
"""
EXTRAPOLATION = (
    f"functions {{ foamrlSteady {{ type foamrlExtrapolation; count {STATES}; spacing {SPACING}; }} }}\n"
)


@dataclass(frozen=True)
class SteadyFlow:
    state: Path | None
    """Its time folder, if it was found."""
    iterations: int


def solve_steady(foam: OpenFoam, flow: Flow, developed: DevelopedFlow, iterations: int) -> SteadyFlow:
    """In at most so many iterations, each of which costs less than a time step."""
    case, most = developed.case, min(iterations, MOST_ITERATIONS)
    if case.survey.program != "pimpleFoam" or has(case.folder / "constant", "dynamicMeshDict"):
        return SteadyFlow(None, 0)
    name = f"{developed.folder.name}-steady-{digest_of_code('foam/steady.py')}"
    for earlier in map(_stored, developed.folder.parent.glob(f"{name}-*")):
        if earlier.state and earlier.iterations <= most:
            return earlier
    folder = developed.folder.with_name(f"{name}-{most}")
    make_once(folder, partial(_solve, foam, flow, developed, most), WAIT_SECONDS)
    return _stored(folder)


def _stored(folder: Path) -> SteadyFlow:
    return SteadyFlow(
        next(filter(is_state, folder.iterdir()), None), int((folder / "iterations").read_text())
    )


@contextmanager
def _doing_without() -> Iterator[None]:
    """A steady solver can fail where the transient one does not."""
    try:
        yield
    except SolverError as error:
        if not error.is_numerical:
            raise


def _solve(foam: OpenFoam, flow: Flow, developed: DevelopedFlow, most: int, out: Path) -> None:
    flow, start, cycle = flow.model_copy(update={"ranks": 1}), developed.state(0), STATES * SPACING
    limit = TOLERANCE * max(developed.spin_up.cl_rms, 0.05 * abs(developed.spin_up.cd_mean))
    forces, swings = list[np.ndarray](), list[float]()
    out.mkdir()
    with scratch_folder() as work, _doing_without():
        developed.stage(work, flow, start)
        for name, text in [("fvSchemes", SCHEMES), ("fvSolution", SOLUTION), ("controlDict", EXTRAPOLATION)]:
            append(work / "system" / name, text)
        with Bridge(foam, work, flow, developed.case.survey, EVERY_STEP, sampling=False) as solver:
            while len(forces) + cycle + 1 <= most and not _stalled(swings):
                for _ in range(cycle):
                    forces.append(solver.advance().quantities[:2])
                swings.append(np.ptp(forces[SPACING - cycle :], axis=0).max())
                if swings[-1] < limit:
                    forces.append(solver.advance(output=True).quantities[:2])
                    solver.write()
                    solver.close()
                    _keep(
                        max(filter(is_state, work.iterdir()), key=lambda path: float(path.name)), start, out
                    )
                    break
    (out / "iterations").write_text(str(len(forces)))


def _stalled(swings: list[float]) -> bool:
    return len(swings) > PATIENCE and min(swings[-PATIENCE:]) > min(swings[:-PATIENCE]) / 2


def _keep(solved: Path, start: Path, out: Path) -> None:
    """The fields with the clock of the start, and without earlier time levels, which a steady flow lacks."""
    earlier = shutil.ignore_patterns("*_0", "ddt0(*", "ddtCorrDdt0(*")
    shutil.copytree(solved, out / start.name, ignore=earlier)
    shutil.copyfile(start / "uniform" / "time", out / start.name / "uniform" / "time")
