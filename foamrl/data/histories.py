"""Histories as CSV tables, in the form that `import` and `validate --policy` read."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from foamrl.storage import atomic
from foamrl.systems.episode import Episode


def write_table(path: Path, names: Iterable[str], table: np.ndarray) -> None:
    with atomic(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerow(names)
        np.savetxt(file, table, "%.10g", ",")


def write_histories(episode: Episode, path: Path) -> None:
    """A row for each state. Its action is the value that the actuator has reached by then."""
    spec = episode.spec
    values = spec.physical(episode.known[:, : len(spec.actions)])
    # An import orders the sensors by their names.
    sensors = (f"s{index} {name}" for index, name in enumerate(spec.sensors))
    names = ["time", *sensors, *(action.name for action in spec.actions), *spec.quantities]
    write_table(path, names, np.column_stack([episode.time, episode.sensors, values, episode.quantities]))
