"""The three kinds of recorded data behind one interface: tables, NumPy arrays and finished OpenFOAM runs."""

from collections import defaultdict
from pathlib import Path
from typing import Protocol
from zipfile import BadZipFile

import numpy as np

from foamrl.config.experiment import MAX_EPISODE_BYTES
from foamrl.config.system import Recordings
from foamrl.data.columns import Series, plain_name
from foamrl.data.tables import Table
from foamrl.errors import InputError
from foamrl.foam import text_output
from foamrl.systems.spec import FLOW_CHANNELS, Grid

ACTIONS_FILE = "actions.csv"
# Points of the snapshots that are offered as sensors.
FIELD_SENSORS = 12


class Source(Protocol):
    names: list[str]
    """Of its columns."""
    spare: list[str]
    """Those that are sensors unless the experiment says otherwise."""

    def read(self, names: list[str]) -> dict[str, Series]: ...

    def snapshots(self) -> tuple[Grid, Series] | None: ...


def open_source(path: Path, config: Recordings) -> Source:
    if path.is_dir():
        return FinishedRun(path, config)
    return Arrays(path, config) if path.suffix.lower() in (".npz", ".npy") else Log(path, config)


class Log(Table):
    def __init__(self, path: Path, config: Recordings) -> None:
        super().__init__(path, config.time)
        self.spare = [name for name in self.names if name in self.numeric or not self.numeric]

    def snapshots(self) -> None:
        """A table has none."""


class Arrays:
    """An `.npz` file with `fields`, `time` and more arrays over time, or an `.npy` of snapshots alone."""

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
            arrays = {
                plain_name(name): np.atleast_1d(values).astype(np.float32 if values.ndim > 2 else float)
                for name, values in given.items()
            }
        except (ValueError, BadZipFile, EOFError) as error:
            raise InputError(f"{path} cannot be read as arrays of numbers: {error}") from None
        self._path, self._window, self._fields = path, config.snapshot, arrays.pop("fields", None)
        self._columns: dict[str, np.ndarray] = {}
        if (time := arrays.pop(plain_name(config.time), None)) is None:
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
            flat = fields.reshape(len(fields), -1)
            places = (np.arange(FIELD_SENSORS) + 0.618) * flat.shape[1] / FIELD_SENSORS
            sampled = {f"fields/{k}": flat[:, place] for k, place in enumerate(places.astype(int))}
            self.spare = self.spare or list(sampled)
            self._columns |= sampled | {"fields/energy": np.einsum("ij,ij->i", flat, flat) / flat.shape[1]}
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


class FinishedRun:
    """Columns are named as `forces/coefficient/Cd` and `probes/p/0`. Actions are in `actions.csv`."""

    def __init__(self, path: Path, config: Recordings) -> None:
        self._path, self._window, self._files = path, config.snapshot, text_output.output_files(path)
        self._outputs = {
            f"{output}/{column}": (output, column)
            for output, files in self._files.items()
            for column in text_output.column_names(files[-1])
        }
        if not self._outputs:
            raise InputError(f"{path} has no output of probes or forces under postProcessing.")
        self._kept = text_output.read_action_tables(path)
        self._table = Table(path / ACTIONS_FILE, config.time) if (path / ACTIONS_FILE).exists() else None
        self.names = [*self._outputs, *self._kept, *(self._table.names if self._table else [])]
        self.spare = [name for name, (_, column) in self._outputs.items() if column[0].isdigit()]

    def read(self, names: list[str]) -> dict[str, Series]:
        series = {
            name: Series(
                f"{self._path}/constant/{name}", self._kept[name][:, 0], self._kept[name][:, 1], knots=True
            )
            for name in names
            if name in self._kept
        }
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
        if (window := self._window) is None:
            return None
        # fluidfoam and SciPy are slow to import, and only fields need them.
        from foamrl.foam.written_fields import read_snapshots, written_times

        folders = written_times(self._path)
        if len(folders) * window.size > MAX_EPISODE_BYTES:
            raise InputError(f"The snapshots of {self._path} would exceed 2 GB; see system.snapshot.")
        times = np.array([float(folder.name) for folder in folders])
        fields = read_snapshots(self._path, folders, window)
        return Grid.of(window), Series(f"{self._path}: the time folders", times, fields)
