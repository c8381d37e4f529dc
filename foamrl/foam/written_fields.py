"""Snapshots from the time folders of a finished case."""

import logging
from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay, KDTree

from foamrl.config.system import Snapshot
from foamrl.errors import InputError
from foamrl.foam.dictionaries import grid_points
from foamrl.foam.file_format import FoamFile, NeedsOpenFoam
from foamrl.foam.folders import has, is_meshed, is_state, time_of
from foamrl.foam.mesh import are_inside, read_centres

log = logging.getLogger(__name__)

# Only the cells this near to some point of the window are triangulated.
NEIGHBOURS = 40


def written_times(case: Path) -> list[Path]:
    folders = sorted(filter(is_state, case.iterdir()), key=lambda path: float(path.name))
    try:
        for name in ("U", "p") if folders else ():
            FoamFile(folders[0] / name).internal_field()
    except NeedsOpenFoam as error:
        log.warning("%s The snapshots start after it.", error)
        folders = folders[1:]
    if len(folders) < 2 or not is_meshed(case):
        advice = " Run reconstructPar first." if any(case.glob("processor*")) else ""
        raise InputError(f"{case} has no mesh, or fewer than two time folders with U and p.{advice}")
    return folders


def _mesh_folder(case: Path, folders: list[Path]) -> Path:
    """snappyHexMesh leaves its mesh in a time folder, unless it is told to overwrite."""
    meshes = {time_of(mesh.parent.name): mesh for mesh in case.glob("*/polyMesh") if has(mesh, "points")}
    if (last := max((time for time in meshes if time is not None), default=None)) is None:
        return case / "constant" / "polyMesh"
    if last >= float(folders[1].name):
        raise InputError(f"{meshes[last]}: the mesh moves or changes, so its snapshots cannot be read.")
    return meshes[last]


def _cell_values(path: Path, cells: int, width: int) -> np.ndarray:
    """[cells, width]"""
    values = FoamFile(path).internal_field()
    if values.shape not in ((1, width), (cells, width)):
        raise InputError(
            f"{path} has {len(values):,} values of {values.shape[1]} components for {cells:,} cells."
        )
    return np.broadcast_to(values, (cells, width))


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
    centres, images = read_centres(_mesh_folder(case, folders))
    points, axes = grid_points(window), list(window.axes)
    (normal,) = {0, 1, 2} - set(axes)
    if np.ptp(across := centres[:, normal]) > 1e-6 * np.ptp(centres):
        level = (across.min() + across.max()) / 2 if window.at is None else window.at
        points, axes = np.c_[points, np.full(len(points), level)], [*axes, normal]
    cells, weights = _weights(centres[:, axes], points)
    weights[~are_inside(points, centres[:, axes], images[:, axes])] = 0
    if not weights.any():
        raise InputError(f"system.snapshot: the window lies outside the mesh of {case}.")

    snapshots = np.empty((len(folders), 3, len(points)), np.float32)
    for snapshot, folder in zip(snapshots, folders, strict=True):
        velocity, pressure = (
            _cell_values(folder / name, len(centres), n) for name, n in (("U", 3), ("p", 1))
        )
        for channel, values in enumerate([*(velocity[:, axis] for axis in window.axes), pressure[:, 0]]):
            snapshot[channel] = (values[cells] * weights).sum(1)
    return snapshots.reshape(len(folders), 3, *window.points[::-1])
