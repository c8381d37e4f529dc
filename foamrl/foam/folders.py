"""How OpenFOAM names the folders and files of a case."""

import re
from pathlib import Path

from foamrl.errors import InputError

SOLVERS = ("pimpleFoam", "pisoFoam", "icoFoam")
# A file may be compressed, or kept as a template, and OpenFOAM reads it all the same.
ENDINGS = ("", ".gz", ".orig")


def time_of(name: str) -> float | None:
    """The time that a folder's name stands for, if any."""
    return float(name) if re.fullmatch(r"-?\d+\.?\d*(e[-+]?\d+)?", name) else None


def has(folder: Path, name: str) -> bool:
    return any((folder / f"{name}{ending}").is_file() for ending in ENDINGS)


def is_state(folder: Path) -> bool:
    """Whether it is a time folder with U and p."""
    return time_of(folder.name) is not None and has(folder, "U") and has(folder, "p")


def is_meshed(case: Path) -> bool:
    return has(case / "constant" / "polyMesh", "faces")


def has_any_mesh(case: Path) -> bool:
    """Whole or decomposed."""
    return any(map(is_meshed, (case, *case.glob("processor*"))))


def meshing_script(case: Path) -> str | None:
    """The script that makes the mesh, if the case has one and needs it."""
    names = () if has_any_mesh(case) else ("Allrun.pre", "Allmesh", "Allrun")
    return next((name for name in names if (case / name).is_file()), None)


def is_case(folder: Path) -> bool:
    return (folder / "system" / "controlDict").is_file()


def check_outside_cases(path: Path) -> None:
    """Refuse to write into a user's case."""
    for place in (path.resolve(), *path.resolve().parents):
        if is_case(place):
            raise InputError(
                f"{place} is an OpenFOAM case, and foamrl never writes into one. Give --out another place."
            )
