"""Snapshots from the time folders of a finished case, read by fluidfoam."""

import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fluidfoam
import numpy as np
from scipy.spatial import KDTree

from foamrl.config.system import Snapshot
from foamrl.errors import InputError
from foamrl.foam.dictionaries import grid_points
from foamrl.foam.own_case import has, is_meshed, time_of

NEIGHBOURS = 6


def written_times(case: Path) -> list[Path]:
    folders = [
        path
        for path in case.iterdir()
        if time_of(path.name) is not None and has(path, "U") and has(path, "p")
    ]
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


def _weights(centres: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cells and weights, each [points, neighbours], of a local linear fit. Outside the mesh they are zero."""
    count, tree = min(NEIGHBOURS * (centres.shape[1] - 1), len(centres)), KDTree(centres)
    distance, cells = tree.query(points, range(1, count + 1))
    offsets = (centres[cells] - points[:, None]) / distance[:, -1, None, None]
    closeness = 1 / (distance / distance[:, -1:] + 0.05)
    design = np.concatenate([np.ones((*cells.shape, 1)), offsets], -1) * closeness[..., None]
    weights = np.linalg.pinv(design, rcond=1e-3)[:, 0] * closeness
    # A point is in the mesh if it is no further from a cell's centre than that cell's own neighbours are.
    reach = tree.query(centres[cells[:, 0]], [count])[0][:, 0]
    return cells, weights * (distance[:, 0] < 0.75 * reach)[:, None]


def read_snapshots(case: Path, folders: list[Path], window: Snapshot) -> np.ndarray:
    """[times, 3, ny, nx]: the velocity in the plane and p."""
    with _reading(case / "constant/polyMesh", *case.glob("constant/polyMesh/*"), *case.glob("constant/C*")):
        centres = np.array(fluidfoam.readmesh(f"{case}/", verbose=False)).T
    points, (normal,) = grid_points(window), {0, 1, 2} - set(window.axes)
    across, centres = centres[:, normal], centres[:, window.axes]
    if np.ptp(across) > 1e-6 * np.ptp(centres):
        level = (across.min() + across.max()) / 2 if window.at is None else window.at
        centres, points = np.c_[centres, across], np.c_[points, np.full(len(points), level)]
    cells, weights = _weights(centres, points)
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
