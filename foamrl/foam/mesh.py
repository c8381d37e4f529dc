"""The centres of a polyMesh's cells, worked out as OpenFOAM does."""

from pathlib import Path

import numpy as np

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

    mirrors, entries = np.arange(len(owners)) >= len(neighbours), FoamFile(mesh / "boundary").entries()
    for key, kind in entries.items():
        if key.endswith("/type") and kind in ("empty", "wedge"):
            first, count = (int(entries[key.removesuffix("type") + name]) for name in ("startFace", "nFaces"))
            mirrors[first : first + count] = False
    return centres, 2 * faces[mirrors] - centres[owners[mirrors]]
