"""Episode files: HDF5, described in docs/formats.md."""

import io
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pydantic import ValidationError

from foamrl.errors import InputError
from foamrl.storage import FORMAT_VERSION, atomic, check_format
from foamrl.systems.episode import ARRAYS, Divergence, Episode
from foamrl.systems.spec import Spec


def save_episode(path: Path, episode: Episode, origin: str = "") -> None:
    """`origin` says how the episode was made."""
    # HDF5 can crash when a disk fills under it, so it writes to memory.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs.update(
            format_version=FORMAT_VERSION,
            spec=episode.spec.model_dump_json(),
            ending=episode.ending,
            start=episode.start,
            substeps=episode.substeps,
            handed_on=episode.handed_on,
            divergence=episode.divergence.model_dump_json() if episode.divergence else "",
            origin=origin,
        )
        if episode.held is not None:
            file.attrs["held"] = episode.held
        for name in ARRAYS:
            file[name] = getattr(episode, name)
    with atomic(path) as draft:
        draft.write_bytes(image.getbuffer())


def load_episode(path: str | Path) -> Episode:
    return _read(Path(path), lazy=False)


def open_episode(path: Path) -> Episode:
    """An episode whose snapshots are read only when they are indexed."""
    return _read(path, lazy=True)


@dataclass(frozen=True)
class StoredFields:
    """Stands in for an array of snapshots. It holds no file open between reads."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def _row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape[1:])

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice) and rows.step is None:
            start, stop, _ = rows.indices(len(self))
            return StoredFields(
                self.path, self.offset + start * self._row_bytes, (stop - start, *self.shape[1:]), self.dtype
            )
        places = self.offset + self._row_bytes * np.arange(len(self))[rows]
        with open(self.path, "rb", buffering=0) as file:
            parts = [os.pread(file.fileno(), self._row_bytes, place) for place in places.ravel().tolist()]
        return np.frombuffer(bytearray().join(parts), self.dtype).reshape(*places.shape, *self.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = np.fromfile(self.path, self.dtype, math.prod(self.shape), offset=self.offset)
        return np.asarray(values.reshape(self.shape), dtype)


def _read(path: Path, lazy: bool) -> Episode:
    try:
        with h5py.File(path, "r", locking=False) as file:
            check_format(path, file.attrs["format_version"])
            fields, spec = file["fields"], Spec.model_validate_json(file.attrs["spec"])
            # Only an uncompressed array has an offset.
            offset = fields.id.get_offset() if lazy else None
            arrays = {name: file[name][()] for name in ARRAYS if name != "fields"}
            arrays["fields"] = (
                StoredFields(path, offset, fields.shape, fields.dtype) if offset else fields[()]
            )
            divergence = file.attrs.get("divergence")
            return Episode(
                spec,
                **arrays,
                ending=file.attrs["ending"],
                start=file.attrs.get("start", ""),
                substeps=int(file.attrs.get("substeps", 1)),
                handed_on=bool(file.attrs.get("handed_on", False)),
                held=file.attrs.get("held"),
                divergence=Divergence.model_validate_json(divergence) if divergence else None,
            )
    except (OSError, KeyError, ValidationError) as error:
        raise InputError(f"{path} is not a whole foamrl episode: {error}") from error
