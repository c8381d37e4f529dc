"""Have a staged case run on from its start state with a shorter time step, in stock OpenFOAM too."""

import math
import re
from pathlib import Path

from foamrl.foam.survey import Survey

# What the Crank-Nicolson scheme keeps of the step before.
DERIVATIVES = ("ddt0(*", "ddtCorrDdt0(*")


def shorten_steps(state: Path, survey: Survey, interval: float, substeps: int) -> str:
    """Returns entries for controlDict. `state` is the staged time folder, which may be changed."""
    clock = state / "uniform" / "time"
    if survey.program == "pimpleFoam":
        # Only an adaptive solver knows that the step before was longer, as second-order schemes need to.
        (last,) = re.findall(r"^deltaT\s+(\S+);", clock.read_text(), re.MULTILINE)
        step = interval / math.ceil(interval / float(last) - 1e-6) / substeps
        courant = survey.max_courant / substeps if survey.adaptive else 1e15
        return f"adjustTimeStep yes; maxCo {courant!r}; maxDeltaT {step!r};\n"
    # The others take their first step as at the start of any run, by Euler's scheme.
    clock.write_text(clock.read_text() + "\nindex 0;\n")
    for path in [path for pattern in DERIVATIVES for path in state.glob(pattern)]:
        path.unlink()
    # With that switch on, even they would take their step from `uniform/time`.
    return f"adjustTimeStep no; deltaT {survey.time_step / substeps!r};\n"
