"""Snapshots from the time folders of a finished case, read by fluidfoam."""

import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fluidfoam
import numpy as np
from scipy.spatial import Delaunay, KDTree

from foamrl.config.system import Snapshot
from foamrl.errors import InputError
from foamrl.foam.dictionaries import grid_points
from foamrl.foam.folders import is_meshed, is_state

# Only the cells this near to some point of the window are triangulated.
NEIGHBOURS = 40


def written_times(case: Path) -> list[Path]:
    folders = list(filter(is_state, case.iterdir()))
    if len(folders) < 2 or not is_meshed(case):
        advice = " Run reconstructPar first." if any(case.glob("processor*")) else ""
        raise InputError(f"{case} has no mesh, or fewer than two time folders with U and p.{advice}")
    return sorted(folders, key=lambda path: float(path.name))


@contextmanager
def _reading(*paths: Path) -> Iterator[None]:
    for path in (path for path in paths if path.is_file()):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        # fluidfoam evaluates these as Python.
        for line in re.findall(rb"dimensions[^\n]*", content):
            if not re.fullmatch(rb"dimensions\s*\[[-+.\d\s]*\]\s*;\s*", line):
                raise InputError(f"{path}: its dimensions must be a list of numbers.")
    try:
        yield
    except (ValueError, IndexError, KeyError, TypeError, AttributeError, EOFError) as error:
        raise InputError(f"{paths[0]} cannot be read: {error!r}") from None


def _centres(case: Path) -> tuple[np.ndarray, np.ndarray]:
    """Of the cells, and of their mirror images in the boundary. A point nearest to an image is outside."""
    mesh = f"{case}/constant/polyMesh/"
    with _reading(Path(mesh), *Path(mesh).iterdir(), *case.glob("constant/C*")):
        centres, images = np.array(fluidfoam.readmesh(f"{case}/", verbose=False)).T, [np.zeros((0, 3))]
        owners = fluidfoam.OpenFoamFile(mesh, name="owner", verbose=False).values
        for name, patch in fluidfoam.OpenFoamFile(mesh, name="boundary", verbose=False).boundaryface.items():
            first, count = int(patch[b"startFace"]), int(patch[b"nFaces"])
            if count and patch[b"type"] not in (b"empty", b"wedge"):
                faces = np.array(fluidfoam.readmesh(f"{case}/", boundary=name.decode(), verbose=False)).T
                images.append(2 * faces - centres[owners[first : first + count]])
    return centres, np.vstack(images)


def _weights(centres: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cells and weights, each [points, corners]: linear between centres, and the nearest beyond them."""
    nearest = KDTree(centres).query(points, range(1, min(NEIGHBOURS, len(centres)) + 1))[1]
    near, axes = np.unique(nearest), points.shape[1]
    # Joggled, since the centres of a regular mesh have no one triangulation.
    mesh = Delaunay(centres[near], qhull_options="QJ")
    found = mesh.find_simplex(points)
    shares = np.einsum("pij,pj->pi", mesh.transform[found, :axes], points - mesh.transform[found, axes])
    within = ((found >= 0) & np.isfinite(shares).all(1))[:, None]
    cells = np.where(within, near[mesh.simplices[found]], nearest[:, :1])
    return cells, np.where(within, np.c_[shares, 1 - shares.sum(1)], 1 / (axes + 1))


def read_snapshots(case: Path, folders: list[Path], window: Snapshot) -> np.ndarray:
    """[times, 3, ny, nx]: the velocity in the plane and p."""
    (centres, images), points, axes = _centres(case), grid_points(window), list(window.axes)
    (normal,) = {0, 1, 2} - set(axes)
    if np.ptp(across := centres[:, normal]) > 1e-6 * np.ptp(centres):
        level = (across.min() + across.max()) / 2 if window.at is None else window.at
        points, axes = np.c_[points, np.full(len(points), level)], [*axes, normal]
    cells, weights = _weights(centres[:, axes], points)
    weights[KDTree(np.vstack([centres, images])[:, axes]).query(points)[1] >= len(centres)] = 0
    if not weights.any():
        raise InputError(f"system.snapshot: the window lies outside the mesh of {case}.")

    snapshots = np.empty((len(folders), 3, len(points)), np.float32)
    for snapshot, folder in zip(snapshots, folders, strict=True):
        with _reading(*sorted(folder.glob("[Up]")), *folder.glob("[Up].gz")):
            velocity = fluidfoam.readvector(str(case), folder.name, "U", verbose=False)
            pressure = fluidfoam.readscalar(str(case), folder.name, "p", verbose=False)
            # A uniform field comes as one value.
            for channel, values in enumerate([*velocity[list(window.axes)], pressure]):
                snapshot[channel] = (np.broadcast_to(values, len(centres))[cells] * weights).sum(1)
    return snapshots.reshape(len(folders), 3, *window.points[::-1])
