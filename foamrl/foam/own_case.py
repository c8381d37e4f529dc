"""Make a meshed, serial copy of a user's case. The original is only ever read."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from foamrl.errors import InputError
from foamrl.foam.folders import SOLVERS as SOLVERS
from foamrl.foam.folders import has, is_case, is_meshed, is_state, meshing_script, time_of
from foamrl.foam.inputs import Inputs
from foamrl.foam.installation import SETUP_SECONDS, OpenFoam, openfoam
from foamrl.foam.scripts import run_script

# In a copy that is being made: the path of the case that it is a copy of.
ORIGIN = ".origin"


def start_of(case: Path, wanted: float | None) -> str:
    """The name of the time folder to start from, which may exist only in the decomposed case."""
    folders = [*case.iterdir(), *case.glob("processor0/*"), *case.glob("processors*/*")]
    times = {0.0: "0"} | {float(path.name): path.name for path in folders if is_state(path)}
    if wanted is None:
        return times[max(times)]
    nearest = min(times, key=lambda time: abs(time - wanted))
    if abs(nearest - wanted) > 1e-9 * abs(wanted):
        raise InputError(
            f"system.start: {case} has no U and p at {wanted:g}. The nearest is {times[nearest]}."
        )
    return times[nearest]


def check_is_case(case: Path) -> None:
    if not is_case(case):
        raise InputError(f"{case} is not an OpenFOAM case: it has no system/controlDict.")


def digest_of(case: Path, start: str) -> str:
    """It follows every file and environment variable that the case reads."""
    return Inputs(openfoam(), case, start).digest()


def copy_inputs(case: Path, start: str, copy: Path) -> None:
    """The copy stands alone: it has its own of every file and environment variable that the case reads."""
    Inputs(openfoam(), case, start).copy_to(copy)
    (copy / ORIGIN).write_bytes(bytes(case.resolve()))


def set_entries(foam: OpenFoam, copy: Path, values: Mapping[str, float]) -> None:
    """Each key is `FILE:ENTRY`. Macros stay as they are, so whatever is made from the entry follows it."""
    for key, value in values.items():
        file, entry = key.split(":")
        arguments = "-disableFunctionEntries", "-precision", "17", "-entry", entry, file
        if not foam.ask(copy, "foamDictionary", *arguments).strip():
            raise InputError(f"system.parameters: the case has no entry {entry} in {file}.")
        foam.run(copy, "foamDictionary", "-set", repr(value), *arguments)


def complete(foam: OpenFoam, copy: Path, start: str) -> None:
    """Give the copy its mesh and its start state, in the way that the case provides for."""
    case = Path(os.fsdecode((copy / ORIGIN).read_bytes()))
    (copy / ORIGIN).unlink()
    if script := meshing_script(copy):
        run_script(foam, case, copy, script)
    if not is_meshed(copy) and not any(copy.glob("processor*")):
        foam.run(copy, "blockMesh", seconds=SETUP_SECONDS)
    rebuilt = not is_meshed(copy)
    if rebuilt:
        foam.run(copy, "reconstructParMesh", "-constant", seconds=SETUP_SECONDS)
    if (rebuilt or not has(copy / start, "U")) and any(copy.glob(f"processor*/{start}")):
        foam.run(copy, "reconstructPar", "-withZero", "-time", start, seconds=SETUP_SECONDS)
    for template in ("0.orig", "0.org"):
        if not has(copy / start, "U") and (copy / template).is_dir():
            shutil.copytree(copy / template, copy / start, dirs_exist_ok=True)
    if not has(copy / start, "U"):
        raise InputError("The case has no initial fields: there is no U in 0, 0.orig or a later time.")
    for path in list(copy.iterdir()):
        if path.is_dir() and (
            path.name.startswith("processor") or time_of(path.name) not in (None, 0, float(start))
        ):
            shutil.rmtree(path)
