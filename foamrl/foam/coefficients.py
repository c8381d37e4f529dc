"""Read the text output of OpenFOAM's `forceCoeffs`."""

from pathlib import Path

import numpy as np

from foamrl.errors import InputError


def read_coefficients(case: Path) -> dict[str, np.ndarray]:
    """The columns of the newest coefficient file, by name: their order differs between versions.

    A rerun leaves the stale `coefficient.dat` and writes `coefficient_<time>.dat` beside it.
    """
    files = list(case.glob("postProcessing/*/*/coefficient*.dat"))
    if not files:
        raise InputError(f"{case} has no forceCoeffs output.")
    lines = max(files, key=lambda path: path.stat().st_mtime_ns).read_text().splitlines()
    names = [line for line in lines if line.startswith("#")][-1].removeprefix("#").split()
    return dict(zip(names, np.loadtxt(lines, ndmin=2).T, strict=True))
