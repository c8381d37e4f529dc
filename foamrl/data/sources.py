"""The three kinds of recorded data behind one interface: tables, NumPy arrays and finished OpenFOAM runs."""

from collections import defaultdict
from pathlib import Path
from typing import Protocol
from zipfile import BadZipFile

import numpy as np

from foamrl.config.experiment import MAX_EPISODE_BYTES
from foamrl.config.system import Recordings
from foamrl.data.clocks import seconds_in, split_unit
from foamrl.data.columns import Series, plain_name, time_rank
from foamrl.data.tables import Table
from foamrl.errors import InputError
from foamrl.foam import text_output
from foamrl.foam.dictionaries import FOREVER
from foamrl.systems.spec import FLOW_CHANNELS, Grid

ACTIONS_FILE = "actions.csv"
# Points of the snapshots that are offered as sensors.
FIELD_SENSORS = 12


class Source(Protocol):
    names: list[str]
    """Of its columns."""
    spare: list[str]
    """Those that are sensors unless the experiment says otherwise."""
    simulated: bool
    """Whether a solver wrote it, so that it has no noise, and its spare columns are all probes."""

    def read(self, names: list[str]) -> dict[str, Series]: ...

    def snapshots(self) -> tuple[Grid, Series] | None: ...


def open_source(path: Path, config: Recordings) -> Source:
    if path.is_dir():
        return FinishedRun(path, config)
    return Arrays(path, config) if path.suffix.lower() in (".npz", ".npy") else Log(path, config)


def _field_columns(
    fields: np.ndarray, among: np.ndarray | None = None
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Some of the snapshots' values, by default from all over them, and the mean square of all."""
    flat = fields.reshape(len(fields), -1)
    among = np.arange(flat.shape[1]) if among is None else among
    places = among[((np.arange(FIELD_SENSORS) + 0.618) * len(among) / FIELD_SENSORS).astype(int)]
    sampled = {f"fields/{k}": flat[:, place] for k, place in enumerate(places)}
    return sampled, np.einsum("ij,ij->i", flat, flat) / flat.shape[1]


class Log(Table):
    simulated = False

    def __init__(self, path: Path, config: Recordings) -> None:
        super().__init__(path, config.time)
        self.spare = [name for name in self.names if name in self.numeric or not self.numeric]

    def snapshots(self) -> None:
        """A table has none."""


class Arrays:
    """An `.npz` file with `fields`, `time` and more arrays over time, or an `.npy` of snapshots alone."""

    simulated = False

    def __init__(self, path: Path, config: Recordings) -> None:
        if path.stat().st_size > MAX_EPISODE_BYTES:
            raise InputError(f"{path} is larger than 2 GB, the limit for an episode.")
        try:
            loaded = np.load(path, allow_pickle=False)
            if (
                not isinstance(loaded, np.ndarray)
                and sum(entry.file_size for entry in loaded.zip.infolist()) > MAX_EPISODE_BYTES
            ):
                raise ValueError("unpacked, it is larger than 2 GB, the limit for an episode")
            given = {"fields": loaded} if isinstance(loaded, np.ndarray) else loaded
            timed = [name for name in given if time_rank(name, config.time) < np.inf]
            clock = min(timed, key=lambda name: time_rank(name, config.time), default=None)
            time = None if clock is None else _in_seconds(clock, given[clock])
            arrays = {
                plain_name(name): np.atleast_1d(values).astype(np.float32 if values.ndim > 2 else float)
                for name, values in given.items()
                if name != clock
            }
        except (ValueError, BadZipFile, EOFError) as error:
            raise InputError(f"{path} cannot be read as arrays of numbers: {error}") from None
        self._path, self._window, self._fields = path, config.snapshot, arrays.pop("fields", None)
        self._columns: dict[str, np.ndarray] = {}
        if time is None:
            if self._fields is None or arrays:
                raise InputError(f"{path} has no array {config.time!r}. It has: {', '.join(given)}.")
            time = config.control_interval * np.arange(len(self._fields))
        self._time = time.ravel()
        for name, values in arrays.items():
            if len(values) == len(self._time) and values.ndim < 3:
                parts = values.reshape(len(values), -1).T
                self._columns |= {
                    f"{name}/{k}" if len(parts) > 1 else name: part for k, part in enumerate(parts)
                }
        self.spare = list(self._columns)
        if (fields := self._fields) is not None:
            if len(fields) != len(self._time) or not 2 <= fields.ndim <= 4:
                raise InputError(
                    f"{path}: `fields` has the shape {fields.shape}. For {len(self._time)} times it must be "
                    "[times, points], [times, ny, nx] or [times, channels, ny, nx]."
                )
            sampled, energy = _field_columns(fields)
            self.spare = self.spare or list(sampled)
            self._columns |= sampled | {"fields/energy": energy}
        self.names = list(self._columns)

    def read(self, names: list[str]) -> dict[str, Series]:
        return {
            name: Series(f"{self._path}: array {name!r}", self._time, self._columns[name]) for name in names
        }

    def snapshots(self) -> tuple[Grid, Series] | None:
        if self._fields is None:
            return None
        fields = self._fields if self._fields.ndim == 4 else self._fields[:, None]
        channels, shape, window = fields.shape[1], fields.shape[2:], self._window
        indices = tuple((0, points - 1) for points in shape)
        grid = Grid(
            channels=FLOW_CHANNELS if channels == 3 else tuple(f"channel {k}" for k in range(channels)),
            shape=shape,
            extent=(window.y, window.x)[-len(shape) :] if window else indices,
            plane=window.plane if window else "xy",
        )
        return grid, Series(f"{self._path}: array 'fields'", self._time, fields)


def _in_seconds(name: str, times: np.ndarray) -> np.ndarray:
    if times.dtype.kind in "mM":
        return (times - times.flat[0]) / np.timedelta64(1, "s")
    if not (seconds := seconds_in(split_unit(name)[1] or "s")):
        raise ValueError(f"{name!r} has no known unit of time")
    return seconds * times.astype(float)


class FinishedRun:
    """Columns are named as `forces/coefficient/Cd` and `probes/p/0`. Actions are in `actions.csv`."""

    simulated = True

    def __init__(self, path: Path, config: Recordings) -> None:
        self._path, self._window, self._files = path, config.snapshot, text_output.output_files(path)
        self._outputs = {
            f"{output}/{column}": (output, column)
            for output, files in self._files.items()
            for column in text_output.column_names(files[-1])
        }
        if not self._outputs and not self._window:
            raise InputError(
                f"{path} has no output of probes or forces under postProcessing. "
                "To learn from its time folders alone, give system.snapshot."
            )
        self._kept = text_output.read_action_tables(path)
        self._table = Table(path / ACTIONS_FILE, config.time) if (path / ACTIONS_FILE).exists() else None
        self.spare = [name for name, (_, column) in self._outputs.items() if column[0].isdigit()]
        self._snapshots, self._of_fields = self._read_snapshots(), dict[str, Series]()
        if self._snapshots:
            time, fields = self._snapshots[1].time, self._snapshots[1].values
            # Points outside the mesh are zero.
            inside = np.broadcast_to(fields.any((0, 1)), fields.shape[1:])
            sampled, energy = _field_columns(fields, np.flatnonzero(inside) if inside.any() else None)
            columns = ({} if self.spare else sampled) | {"fields/energy": energy}
            self._of_fields = {
                name: Series(f"{path}: {name}", time, values) for name, values in columns.items()
            }
            self.spare = self.spare or list(sampled)
        self.names = [
            *self._outputs,
            *self._kept,
            *(self._table.names if self._table else []),
            *self._of_fields,
        ]

    def read(self, names: list[str]) -> dict[str, Series]:
        series = {name: self._of_fields[name] for name in names if name in self._of_fields}
        for name in self._kept.keys() & names:
            # The solver read this table, and held its last value beyond it.
            time, values = np.vstack([self._kept[name], [FOREVER, self._kept[name][-1, 1]]]).T
            series[name] = Series(f"{self._path}/constant/{name}", time, values, knots=True)
        if self._table:
            series |= self._table.read([name for name in names if name in self._table.names], knots=True)
        wanted = defaultdict(list)
        for output, column in (self._outputs[name] for name in names if name in self._outputs):
            wanted[output].append(column)
        for output, columns in wanted.items():
            time, *values = text_output.read_columns(self._files[output], columns).T
            for column, numbers in zip(columns, values, strict=True):
                series[f"{output}/{column}"] = Series(
                    f"{self._files[output][-1]}: column {column!r}", time, numbers
                )
        return series

    def snapshots(self) -> tuple[Grid, Series] | None:
        return self._snapshots

    def _read_snapshots(self) -> tuple[Grid, Series] | None:
        if (window := self._window) is None:
            return None
        # SciPy is slow to import, and only fields need it.
        from foamrl.foam.written_fields import read_snapshots, written_times

        folders = written_times(self._path)
        if len(folders) * window.size > MAX_EPISODE_BYTES:
            raise InputError(f"The snapshots of {self._path} would exceed 2 GB; see system.snapshot.")
        times = np.array([float(folder.name) for folder in folders])
        fields = read_snapshots(self._path, folders, window)
        return Grid.of(window), Series(f"{self._path}: the time folders", times, fields)
