"""One file of a function object of OpenFOAM.com or OpenFOAM.org: the names of its columns, and its rows."""

import re
from pathlib import Path

import numpy as np

from foamrl.errors import InputError

# Of a scalar, a vector, a symmetric tensor and a tensor, by their number.
COMPONENTS = {
    1: [""],
    3: ["/x", "/y", "/z"],
    6: ["/xx", "/xy", "/xz", "/yy", "/yz", "/zz"],
    9: [f"/{row}{column}" for row in "xyz" for column in "xyz"],
}


def head(path: Path) -> tuple[list[str], str]:
    """The lines of the header, and the first row, if it has a whole one."""
    header = []
    with path.open(errors="replace") as lines:
        for line in lines:
            if line.startswith("#"):
                header.append(line[1:].strip())
            elif line.strip():
                return header, line if line.endswith("\n") else ""
    return header, ""


def _numbers(line: str) -> list[str]:
    return line.replace("(", " ").replace(")", " ").split()


def _probes(header: list[str], count: int) -> list[str]:
    """Their columns, if the header is one of probes."""
    placed = [found[1] for line in header if (found := re.match(r"Probe (\d+)\s+(\(|\S+\s+\S+\s+\S)", line))]
    # Probes that were not found may have been left out of the columns.
    listed = [line.split()[1:] for line in header[-2:] if re.fullmatch(r"(Probe|Time)(\s+\d+)+", line)]
    # Old versions have a line for each coordinate.
    old = [list(map(str, range(len(line.split()) - 1))) for line in header[-4:-3] if re.match(r"x\s", line)]
    for names in (*listed[::-1], placed, *old):
        if names and len(set(names)) == len(names) and count / len(names) in COMPONENTS:
            return [name + part for name in names for part in COMPONENTS[count // len(names)]]
    return []


def _titled(last: str, first: str) -> list[str]:
    """The columns that the header's last line names."""
    titles = last.split("\t") if "\t" in last else re.findall(r"[^\s(]*\([^()]*\)\S*|\S+", last)
    titles, count = [title.strip() for title in titles[1:] if title.strip()], len(_numbers(first)) - 1
    if count == len(titles):
        return titles
    # OpenFOAM.org's `forces(pressure viscous)` covers a vector for each part.
    groups = [(name, re.findall(r"\w+", parts)) for name, parts in re.findall(r"(\w+)\s*\(([^()]*)\)", last)]
    if all(len(parts) > 1 for _, parts in groups) and count == 3 * sum(len(parts) for _, parts in groups):
        return [f"{name}/{part}_{axis}" for name, parts in groups for part in parts for axis in "xyz"]
    # OpenFOAM.com's `(total_x total_y total_z)` names each column.
    if len(names := [part for title in titles for part in title.strip("()").split()]) == count:
        return names
    widths = [len(_numbers(value)) for value in re.findall(r"\([^()]*\)|\S+", first)[1:]]
    if len(widths) == len(titles) and set(widths) <= set(COMPONENTS):
        return [
            title + part for title, width in zip(titles, widths, strict=True) for part in COMPONENTS[width]
        ]
    return titles


def layout(path: Path) -> dict[str, list[int]]:
    """For each column after the time, its place in a row, or the places of the parts that add up to it."""
    header, first = head(path)
    names = _probes(header, len(_numbers(first)) - 1) or _titled(header[-1] if header else "", first)
    places = {name: [place] for place, name in enumerate(names, 1)}
    for place, name in enumerate(names, 1):
        if found := re.fullmatch(r"(\w+)/(?:pressure|viscous|porous)_([xyz])", name):
            places.setdefault(f"{found[1]}/total_{found[2]}", []).append(place)
    return places


def read_file(path: Path, names: list[str]) -> np.ndarray:
    """[rows, 1 + names], time first."""
    places = layout(path)
    if missing := [name for name in names if name not in places]:
        raise InputError(f"{path} has no column {missing[0]!r}.")
    with path.open(errors="replace") as file:
        # A solver that was killed leaves half a line.
        lines = (" ".join(_numbers(line)) for line in file if line.endswith("\n") and line[0] != "#")
        rows = [line for line in lines if line]
    if names and (count := len(rows[0].split())) != 1 + max(map(max, places.values())):
        raise InputError(f"{path}: its header does not name its {count} columns.")
    parts = [[0], *(places[name] for name in names)]
    try:
        table = np.loadtxt(rows, ndmin=2, usecols=[place for part in parts for place in part])
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return np.add.reduceat(table, np.cumsum([0, *map(len, parts[:-1])]), axis=1)
