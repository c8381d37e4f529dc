"""What a case says of its own body and stream: in a `forceCoeffs` object, or at its inlet."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from foamrl.foam.case import MESH, Case
from foamrl.foam.file_format import FoamFile
from foamrl.foam.installation import OpenFoam
from foamrl.foam.mesh import Surface
from foamrl.foam.survey import entry_of

# Most faces of a patch at which its velocity is read.
SAMPLED = 400


@dataclass(frozen=True)
class Found:
    value: Any
    source: str
    """Where it comes from, for the user."""


def _patches(case: Case, listed: str) -> list[str]:
    """Names, groups and quoted patterns, as OpenFOAM matches them."""
    boundary = FoamFile(case.folder / MESH / "boundary").entries()
    words = re.findall(r'"([^"]*)"|([^\s()"]+)', listed)

    def matches(name: str, kind: str) -> bool:
        names = [
            name,
            *re.findall(r"[^\s()]+", boundary.get(f"{name}/inGroups", "")),
            *["wall"] * (kind == "wall"),
        ]
        return any(
            word == own or (pattern and re.fullmatch(pattern, own))
            for pattern, word in words
            for own in names
        )

    return [name for name, patch in case.survey.patches.items() if patch.faces and matches(name, patch.kind)]


def from_coefficients(foam: OpenFoam, case: Case) -> dict[str, Found]:
    """Keys of `system.body`, from the `forceCoeffs` object with the most patches."""

    def entry(name: str, key: str) -> str:
        return entry_of(foam, case.folder, f"functions/{name}/{key}")

    names = [name for name, kind in case.survey.functions.items() if kind == "forceCoeffs"]
    patches = {name: _patches(case, entry(name, "patches")) for name in names}
    name = max(patches, key=lambda name: len(patches[name]), default="")
    if not patches.get(name):
        return {}
    found = {"patches": Found(patches[name], f"patches of {name}")}
    for key, theirs in {
        "velocity": "magUInf",
        "length": "lRef",
        "depth": "Aref",
        "drag": "dragDir",
        "lift": "liftDir",
    }.items():
        if numbers := [
            float(n) for n in re.findall(r"[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?", entry(name, theirs))
        ]:
            found[key] = Found(numbers if theirs.endswith("Dir") else numbers[-1], f"{theirs} of {name}")
    if (area := found.pop("depth", None)) and "length" in found:
        found["depth"] = Found(area.value / found["length"].value, f"Aref / lRef of {name}")
    return {key: Found(item.value, f"{item.source} in controlDict") for key, item in found.items()}


def sampled_faces(surface: Surface, patch: str) -> np.ndarray:
    faces = np.flatnonzero(surface.patches == patch)
    return faces[np.linspace(0, len(faces) - 1, min(len(faces), SAMPLED)).round().astype(int)]


def inflow(surface: Surface, velocities: dict[str, np.ndarray]) -> Found | None:
    """The mean velocity of what enters by the patch that takes in most, from that at its `sampled_faces`."""
    best, most = None, 0.0
    for patch, values in velocities.items():
        faces = sampled_faces(surface, patch)
        sizes, entering = surface.sizes[faces], -(values * surface.areas[faces]).sum(1)
        inward = entering > 1e-3 * sizes * np.linalg.norm(values, axis=1)
        if (total := entering[inward].sum() * (surface.patches == patch).sum() / len(faces)) > most:
            best, most = (
                Found(np.average(values[inward], 0, sizes[inward]), f"the mean inflow at {patch}"),
                total,
            )
    return best
