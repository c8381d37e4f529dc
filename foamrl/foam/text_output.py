"""Read what function objects of OpenFOAM.com and OpenFOAM.org wrote under `postProcessing`."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from foamrl.errors import InputError
from foamrl.foam.folders import time_of

# Files copied together are written within this many seconds of each other.
SAME_AGE = 10


def output_files(case: Path) -> dict[str, list[Path]]:
    """The files of each output, such as `forces/coefficient` or `probes/p`, the oldest run first.

    A restart writes into a folder named for its time. A rerun from the same time leaves the stale
    `coefficient.dat` and writes `coefficient_<time>.dat` beside it.
    """
    found, root = defaultdict(list), case / "postProcessing"
    for path in sorted(root.rglob("*")):
        if path.is_file() and path.suffix in ("", ".dat") and time_of(path.parent.name) is not None:
            name = path.name.removesuffix(".dat").removesuffix(f"_{path.parent.name}")
            found[f"{path.parent.parent.relative_to(root)}/{name}"].append(path)

    def in_order(paths: list[Path]) -> list[Path]:
        paths.sort(key=lambda path: (float(path.parent.name), len(path.name)))
        written = [path.stat().st_mtime for path in paths]
        # A later start that is older than an earlier one belongs to a run that has been redone.
        return [
            path for index, path in enumerate(paths) if written[index] + SAME_AGE >= max(written[: index + 1])
        ]

    return {name: in_order(paths) for name, paths in found.items()}


def column_names(path: Path) -> list[str]:
    """After the time. Probes are named by number, and a vector's components by `x`, `y` and `z` too."""
    header, first = [], ""
    with path.open(errors="replace") as lines:
        for line in lines:
            if line.startswith("#"):
                header.append(line[1:].strip())
            elif first := line.strip():
                break
    probes = [found[1] for line in header if (found := re.match(r"Probe (\d+) \(", line))]
    # Probes that were not found may have been left out of the columns.
    listed = [line.split()[1:] for line in header if re.fullmatch(r"(Probe|Time)(\s+\d+)+", line)]
    last = header[-1] if header else ""
    titles = last.split("\t") if "\t" in last else last.split()
    names = (listed[-1] if listed else probes) or titles[1:]
    names = [name.strip() for name in names if name.strip()]
    count = len(_numbers(first)) - 1
    if probes and count == 3 * len(names):
        return [f"{name}/{axis}" for name in names for axis in "xyz"]
    if not first or count == len(names):
        return names
    # A title such as `(total_x total_y total_z)` covers several columns.
    return [part for name in names for part in name.strip("()").split()]


def _numbers(line: str) -> list[str]:
    return line.replace("(", " ").replace(")", " ").split()


def read_columns(paths: list[Path], names: list[str]) -> np.ndarray:
    """[rows, 1 + names], time first. From where a newer file starts, it replaces the older."""
    table = np.zeros((0, 1 + len(names)))
    for path in paths:
        present = column_names(path)
        if missing := [name for name in names if name not in present]:
            raise InputError(f"{path} has no column {missing[0]!r}.")
        with path.open(errors="replace") as file:
            # A solver that was killed leaves half a line.
            lines = (" ".join(_numbers(line)) for line in file if line.endswith("\n") and line[0] != "#")
            rows = [line for line in lines if line]
        if not rows:
            continue
        if len(rows[0].split()) != 1 + len(present):
            raise InputError(f"{path}: its header does not name its {len(rows[0].split())} columns.")
        try:
            new = np.loadtxt(rows, ndmin=2, usecols=[0, *(1 + present.index(name) for name in names)])
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None
        if (outside := (new[0] < -1e299).nonzero()[0]).size:
            raise InputError(f"{path}: probe {names[outside[0] - 1]} was outside the mesh.")
        table = np.vstack([table[table[:, 0] < new[0, 0] - 1e-9 * abs(new[0, 0])], new])
    return table


def read_action_tables(case: Path) -> dict[str, np.ndarray]:
    """[rows, 2] of each `constant/actionK`, as `--keep-case` writes them."""
    tables = {
        path.name: re.findall(r"\(([^\s()]+) ([^\s()]+)\)", path.read_text())
        for path in case.glob("constant/action[0-9]*")
    }
    return {name: np.array(rows, float) for name, rows in tables.items() if rows}
