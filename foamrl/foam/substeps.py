"""Have a staged case run on from its start state with another time step, in stock OpenFOAM too."""

import math
import re
from pathlib import Path

from foamrl.foam.survey import Survey

CLOCK = "uniform/time"
# What the Crank-Nicolson scheme keeps of the step before.
DERIVATIVES = ("ddt0(*", "ddtCorrDdt0(*")


def last_step(state: Path) -> float:
    (step,) = re.findall(r"^deltaT\s+(\S+);", (state / CLOCK).read_text(), re.MULTILINE)
    return float(step)


def forget_last_step(state: Path) -> None:
    """The solver then takes its first step as at the start of any run, by Euler's scheme."""
    (state / CLOCK).write_text((state / CLOCK).read_text() + "\nindex 0;\n")
    for path in [path for pattern in DERIVATIVES for path in state.glob(pattern)]:
        path.unlink()


def shorten_steps(state: Path, survey: Survey, interval: float, substeps: int, earlier: int) -> str:
    """Returns entries for controlDict. `state` is the staged time folder, which may be changed.

    `earlier` is the factor by which the step that led to it was divided.
    """
    if survey.program == "pimpleFoam":
        # Only an adaptive solver knows that the step before was longer, as second-order schemes need to.
        step = interval / math.ceil(interval / (earlier * last_step(state)) - 1e-6) / substeps
        courant = survey.max_courant / substeps if survey.adaptive else 1e15
        return f"adjustTimeStep yes; maxCo {courant!r}; maxDeltaT {step!r};\n"
    forget_last_step(state)
    # With that switch on, even they would take their step from `uniform/time`.
    return f"adjustTimeStep no; deltaT {survey.time_step / substeps!r};\n"
