"""Read what function objects of OpenFOAM.com and OpenFOAM.org wrote under `postProcessing`."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np

from foamrl.errors import InputError
from foamrl.foam.folders import time_of
from foamrl.foam.text_files import head, layout, read_file

# Files copied together are written within this many seconds of each other.
SAME_AGE = 10


def output_files(case: Path) -> dict[str, list[Path]]:
    """The files of each output, such as `forces/coefficient` or `probes/p`, the earliest start first.

    A restart writes into a folder named for its time. A rerun from the same time leaves the stale
    `coefficient.dat` and writes `coefficient_<time>.dat` beside it.
    """
    found, root = defaultdict(list), case / "postProcessing"
    for path in sorted(root.rglob("*")):
        if path.is_file() and path.suffix in ("", ".dat") and time_of(path.parent.name) is not None:
            name = path.name.removesuffix(".dat").removesuffix(f"_{path.parent.name}")
            if head(path)[1]:
                found[f"{path.parent.parent.relative_to(root)}/{name}"].append(path)
    for paths in found.values():
        paths.sort(key=lambda path: (_start(path), len(path.name)))
    latest = {name: {_start(path): path for path in paths} for name, paths in found.items()}
    rerun = [paths for name, paths in found.items() if len(latest[name]) < len(paths)]
    # Probes overwrite their files, so the outputs that keep both runs speak for all.
    stale = {start for paths in rerun for start in _stale_starts(paths)}
    files = {
        name: [path for start, path in paths.items() if start not in stale] for name, paths in latest.items()
    }
    for paths in () if rerun else files.values():
        _check_order(paths)
    return {name: paths for name, paths in files.items() if paths}


def _start(path: Path) -> float:
    return float(path.parent.name)


def _stale_starts(paths: list[Path]) -> set[float]:
    """Of the restarts that continue a run which has been redone. Dates cannot tell: copying changes them."""
    latest = {_start(path): path for path in paths}
    if len(latest) == 1:
        return set()
    names = sorted(set.intersection(*(set(layout(path)) for path in paths)))
    tables = {path: read_file(path, names) for path in paths}
    stale = set(paths) - set(latest.values())
    for start, path in latest.items():
        row, distances = tables[path][0], {}
        for earlier, table in tables.items():
            if _start(earlier) < start <= table[-1, 0] + (row[0] - start):
                distances[earlier] = np.linalg.norm(
                    [np.interp(row[0], table[:, 0], q) for q in table.T[1:]] - row[1:]
                )
        if distances and min(distances, key=lambda earlier: (distances[earlier], earlier in stale)) in stale:
            stale.add(path)
    return {start for start, path in latest.items() if path in stale}


def _check_order(paths: list[Path]) -> None:
    """A restart that adds no time to the run before it, and seems older, may be left from another run."""
    for before, after in pairwise(paths):
        seems_older = after.stat().st_mtime + SAME_AGE < before.stat().st_mtime
        if seems_older and read_file(after, [])[-1, 0] <= read_file(before, [])[-1, 0]:
            raise InputError(
                f"{after} lies within the times of {before}, but its date is older, so it is unclear which "
                f"run is the newer. Remove {after.parent} if it is stale, or else `touch` its files."
            )


def column_names(path: Path) -> list[str]:
    """After the time. Probes are named by number, and a vector's components by `x`, `y` and `z` too."""
    return list(layout(path))


def read_columns(paths: list[Path], names: list[str]) -> np.ndarray:
    """[rows, 1 + names], time first. From where a later file starts, it replaces the earlier."""
    tables, end = [], np.inf
    for path in reversed(paths):
        table = read_file(path, names)
        if (outside := (table[0] < -1e299).nonzero()[0]).size:
            raise InputError(f"{path}: probe {names[outside[0] - 1]} was outside the mesh.")
        tables.append(table[table[:, 0] < end])
        end = min(end, table[0, 0] - 1e-9 * abs(table[0, 0]))
    return np.vstack(tables[::-1])


def read_action_tables(case: Path) -> dict[str, np.ndarray]:
    """[rows, 2] of each `constant/actionK`, as `--keep-case` writes them."""
    tables = {
        path.name: re.findall(r"\(([^\s()]+) ([^\s()]+)\)", path.read_text())
        for path in case.glob("constant/action[0-9]*")
    }
    return {name: np.array(rows, float) for name, rows in tables.items() if rows}
