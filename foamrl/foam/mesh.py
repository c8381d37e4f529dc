"""The geometry of a polyMesh's cells and patches, worked out as OpenFOAM does."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from foamrl.errors import InputError
from foamrl.foam.file_format import FoamFile


def _sums(groups: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(groups, part) for part in vectors.T], 1)


def _means(groups: np.ndarray, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights.clip(1e-150)
    return _sums(groups, vectors * weights[:, None]) / np.bincount(groups, weights)[:, None]


def _faces(points: np.ndarray, sizes: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their centres and area vectors, from a triangle on each edge."""
    face, ends = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes)
    following = np.roll(corners, -1)
    following[ends - 1] = corners[ends - sizes]
    first, second = points[corners], points[following]
    middle = _means(face, first, np.ones(len(face)))[face]
    areas = np.cross(first - middle, second - middle) / 2
    return _means(face, (first + second + middle) / 3, np.linalg.norm(areas, axis=1)), _sums(face, areas)


def _patches(mesh: Path) -> Iterator[tuple[str, str, slice]]:
    """The name, type and faces of each."""
    entries = FoamFile(mesh / "boundary").entries()
    for name in (key.removesuffix("/startFace") for key in entries if key.endswith("/startFace")):
        first = int(entries[f"{name}/startFace"])
        yield name, entries[f"{name}/type"], slice(first, first + int(entries[f"{name}/nFaces"]))


@dataclass(frozen=True)
class Surface:
    """The faces of a mesh's walls and plain patches, in the mesh's order."""

    patches: np.ndarray
    """[faces]: the name of each one's patch."""
    centres: np.ndarray
    areas: np.ndarray
    """[faces, 3]: out of the fluid."""
    corners: np.ndarray
    """[corners, 2]: a face, and the index of one of its points."""
    points: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.linalg.norm(self.areas, axis=1)

    def points_of(self, chosen: np.ndarray) -> np.ndarray:
        """[points, 3], of the faces for which `chosen` is true."""
        return self.points[np.unique(self.corners[chosen[self.corners[:, 0]], 1])]


@lru_cache(maxsize=2)
def read_surface(mesh: Path) -> Surface:
    """Of a mesh in the cache, which never changes."""
    points, (sizes, corners) = FoamFile(mesh / "points").vectors(), FoamFile(mesh / "faces").faces()
    kept, names = np.zeros(len(sizes), bool), list[str]()
    for name, kind, faces in _patches(mesh):
        if kind in ("wall", "patch"):
            kept[faces] = True
            names += [name] * (faces.stop - faces.start)
    corners, sizes = corners[np.repeat(kept, sizes)], sizes[kept]
    centres, areas = _faces(points, sizes, corners) if names else np.zeros((2, 0, 3))
    return Surface(
        np.array(names), centres, areas, np.c_[np.repeat(np.arange(len(sizes)), sizes), corners], points
    )


def are_inside(points: np.ndarray, centres: np.ndarray, images: np.ndarray) -> np.ndarray:
    """[points], given the results of `read_centres`."""
    return KDTree(np.vstack([centres, images])).query(points)[1] < len(centres)


def read_centres(mesh: Path) -> tuple[np.ndarray, np.ndarray]:
    """Of the cells, and of their mirror images in the boundary. A point nearest to an image is outside."""
    points, (sizes, corners) = FoamFile(mesh / "points").vectors(), FoamFile(mesh / "faces").faces()
    owners, neighbours = FoamFile(mesh / "owner").labels(), FoamFile(mesh / "neighbour").labels()
    neighbours = neighbours[neighbours >= 0]
    if len(owners) != len(sizes) or not len(corners) or corners.max() >= len(points):
        raise InputError(f"{mesh}: its points, faces and owner are not of one mesh.")
    faces, areas = _faces(points, sizes, corners)
    # A pyramid on each side of each face. A cell may own none of its faces.
    cell, face = np.r_[owners, neighbours], np.r_[: len(owners), : len(neighbours)]
    bases = faces[face]
    tips = _means(cell, bases, np.ones(len(cell)))[cell]
    centres = _means(cell, 0.75 * bases + 0.25 * tips, abs(np.einsum("ij,ij->i", areas[face], bases - tips)))

    mirrors = np.arange(len(owners)) >= len(neighbours)
    for _, kind, part in _patches(mesh):
        mirrors[part] &= kind not in ("empty", "wedge")
    return centres, 2 * faces[mirrors] - centres[owners[mirrors]]
