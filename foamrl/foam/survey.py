"""What a meshed case is like, as OpenFOAM's own programs read it."""

import re
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from foamrl.errors import InputError
from foamrl.foam.installation import SETUP_SECONDS, OpenFoam
from foamrl.foam.own_case import SOLVERS

Vector = tuple[float, float, float]
Box = tuple[Vector, Vector]
BOX = r"\((\S+) (\S+) (\S+)\) \((\S+) (\S+) (\S+)\)"


class PatchFacts(BaseModel, frozen=True):
    kind: str
    faces: int
    box: Box


class Controls(BaseModel, frozen=True):
    program: str
    time_step: float
    adaptive: bool
    max_courant: float
    """What limits an adaptive step."""
    functions: dict[str, str]
    """The type of each function object."""


class Survey(Controls, frozen=True):
    start: str
    """The name of the time folder."""
    cells: int
    box: Box
    directions: tuple[bool, bool, bool]
    """Which axes the flow varies along."""
    patches: dict[str, PatchFacts]


def entry_of(
    foam: OpenFoam, case: Path, name: str, file: str = "system/controlDict", what: str = "-value"
) -> str:
    """With macros and includes worked out. Empty if there is none."""
    return foam.ask(case, "foamDictionary", "-precision", "17", "-entry", name, what, file).strip()


def read_controls(foam: OpenFoam, case: Path) -> Controls:
    """Refuses a case that is not transient and incompressible."""

    entry = partial(entry_of, foam, case)

    def number(name: str, default: str = "") -> float:
        try:
            return float(entry(name) or default)
        except ValueError:
            raise InputError(f"system/controlDict has no number for {name}.") from None

    foam.run(case, "foamDictionary", "-keywords", "system/controlDict")
    program = entry("application").strip('"') or SOLVERS[0]
    if program not in SOLVERS:
        origin = ", which belongs to OpenFOAM.org" if program == "foamRun" else ""
        raise InputError(f"system/controlDict runs {program}{origin}. foamrl drives {', '.join(SOLVERS)}.")
    if (scheme := entry("ddtSchemes/default", "system/fvSchemes")) in ("steadyState", "localEuler"):
        raise InputError(f"system/fvSchemes has the time scheme {scheme}. Control needs a transient one.")
    types = {name: entry(f"functions/{name}/type") for name in entry("functions", what="-keywords").split()}
    adaptive = program == "pimpleFoam" and entry("adjustTimeStep") in ("yes", "on", "true", "y", "t", "1")
    return Controls(
        program=program,
        time_step=number("deltaT"),
        adaptive=adaptive,
        max_courant=number("maxCo", "1") if adaptive else 0,
        functions={name: kind for name, kind in types.items() if kind},
    )


def survey(foam: OpenFoam, case: Path, start: str) -> Survey:
    options = ("-constant", "-time", "none", "-allGeometry", "-noFunctionObjects")
    foam.run(case, "checkMesh", *options, seconds=SETUP_SECONDS)
    report = (case / "log.checkMesh").read_text(errors="replace")
    boundary = foam.ask(case, "foamDictionary", "constant/polyMesh/boundary")
    kinds = dict(re.findall(r"(\S+)\s*\{\s*type\s+(\S+);", boundary))
    rows = re.findall(rf"^\s*(\S+)\s+(\d+)\s+\d+\s.*?{BOX}\s*$", report, re.MULTILINE)
    (cells,) = re.findall(r"^\s*cells:\s+(\d+)", report, re.MULTILINE)[:1]
    (box,) = re.findall(f"Overall domain bounding box {BOX}", report)[:1]
    (directions,) = re.findall(r"geometric \(non-empty/wedge\) directions \((\d) (\d) (\d)\)", report)[:1]
    return Survey.model_validate(
        {
            **read_controls(foam, case).model_dump(),
            "start": start,
            "cells": cells,
            "box": (box[:3], box[3:]),
            "directions": directions,
            "patches": {
                name: {"kind": kinds[name], "faces": faces, "box": (corners[:3], corners[3:])}
                for name, faces, *corners in rows
                if name in kinds
            },
        }
    )
