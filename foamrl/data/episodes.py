"""Episode files: HDF5, described in docs/formats.md."""

from pathlib import Path

import h5py

from foamrl.errors import InputError
from foamrl.storage import FORMAT_VERSION, atomic, check_format
from foamrl.systems.episode import ARRAYS, Episode
from foamrl.systems.spec import Spec


def save_episode(path: Path, episode: Episode, origin: str = "") -> None:
    """`origin` says how the episode was made."""
    with atomic(path) as draft, h5py.File(draft, "w") as file:
        file.attrs.update(
            format_version=FORMAT_VERSION,
            spec=episode.spec.model_dump_json(),
            ending=episode.ending,
            origin=origin,
        )
        for name in ARRAYS:
            file[name] = getattr(episode, name)


def load_episode(path: Path) -> Episode:
    try:
        with h5py.File(path, "r") as file:
            check_format(path, file.attrs["format_version"])
            arrays = {name: file[name][()] for name in ARRAYS}
            return Episode(
                Spec.model_validate_json(file.attrs["spec"]), **arrays, ending=file.attrs["ending"]
            )
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is not a whole foamrl episode: {error}") from error
