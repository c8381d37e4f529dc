"""Outputs keyed by their inputs, written whole or not at all."""

import errno
import fcntl
import hashlib
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from foamrl.errors import FoamrlError, InputError

FORMAT_VERSION = 1
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
# A disk with less than this left is full.
SPARE_BYTES = 2**18


def key_of(*inputs: object) -> str:
    """A short digest of anything that serialises to JSON."""
    return hashlib.sha256(to_json(inputs)).hexdigest()[:12]


@cache
def code_digest(*patterns: str) -> str:
    """Of the package's own files that match the patterns, so that what they made follows an edit."""
    found = [sorted(Path(__file__).parent.glob(pattern)) for pattern in patterns]
    assert all(found), patterns
    return key_of([hashlib.sha256(path.read_bytes()).hexdigest() for paths in found for path in paths])


def seed_of(*parts: int | str) -> int:
    """A seed that depends only on its parts, such as (seed, round, stage, index)."""
    return int(key_of(*parts), 16) % 2**31


def check_format(path: Path, version: object) -> None:
    if str(version) != str(FORMAT_VERSION):
        raise InputError(f"{path} has format version {version}; this foamrl reads version {FORMAT_VERSION}.")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or folder, which becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        try:
            yield draft
            if draft.is_file():
                with draft.open("rb") as written:
                    os.fsync(written)
        except OSError as error:
            # A full disk is reported without the file's name.
            error.filename = error.filename or (str(path) if error.errno else None)
            raise
        if draft.is_dir() and path.exists():
            shutil.rmtree(path)
        draft.replace(path)


def remove_drafts(folder: Path) -> None:
    """Remove what killed processes left half written. A recent draft may be another job's."""
    for draft in [*folder.glob(".partial-*"), *folder.glob("*/.partial-*")]:
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > 3600:
                shutil.rmtree(draft)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def temporary_folder() -> Path:
    """`$TMPDIR`, even where it is full and Python would quietly take another, such as the current folder."""
    chosen = Path(os.environ.get("TMPDIR") or "/tmp")
    usable = chosen.is_dir() and os.access(chosen, os.W_OK)
    return chosen.absolute() if usable else Path(tempfile.gettempdir())


def is_full(folder: Path) -> bool:
    """Found by trying, since free space says nothing of quotas."""
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            os.posix_fallocate(trial.fileno(), 0, SPARE_BYTES)
    except OSError as error:
        return error.errno in NO_ROOM
    return False


def no_room_in(folder: Path) -> str:
    """What to tell the user of a full disk."""
    places = {"TMPDIR": temporary_folder(), "FOAMRL_CACHE": cache_folder()}
    holding = [(place, name) for name, place in places.items() if folder.is_relative_to(place)]
    if not holding:
        return f"{folder} is full. Free some space there."
    place, name = max(holding)
    return f"{place} is full. Free some space there, or set {name} to a folder with more room."


@contextmanager
def naming_full_disk(folder: Path) -> Iterator[None]:
    """Python's errors for a full disk name no file, or the one being read."""
    try:
        yield
    except OSError as error:
        # That of `copytree` has no number.
        if any(os.strerror(number) in str(error) for number in NO_ROOM) and is_full(folder):
            raise FoamrlError(no_room_in(folder)) from None
        raise


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder in `$TMPDIR`. Those of processes that were killed are removed first."""
    root = temporary_folder()
    for mark in root.glob(f"foamrl-{socket.gethostname()}-*/in-use"):
        with suppress(OSError), mark.open("r+b") as stale:
            fcntl.flock(stale, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(mark.parent)
    if is_full(root):
        raise FoamrlError(no_room_in(root))
    with (
        naming_full_disk(root),
        tempfile.TemporaryDirectory(
            prefix=f"foamrl-{socket.gethostname()}-", dir=root, ignore_cleanup_errors=True
        ) as name,
        # Again, to look before the folder's removal makes room.
        naming_full_disk(root),
        Path(name, "new").open("wb") as held,
    ):
        # Named only once it is locked. Where there are no locks, nothing is ever taken for stale.
        with suppress(OSError):
            fcntl.flock(held, fcntl.LOCK_EX)
            Path(name, "new").rename(Path(name, "in-use"))
        Path(name, "case").mkdir()
        yield Path(name, "case")


def read_model[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    try:
        return model.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def cache_folder() -> Path:
    """Where meshed cases and developed flows are kept."""
    return Path(os.environ.get("FOAMRL_CACHE") or platformdirs.user_cache_dir("foamrl")).absolute()


def tools_folder() -> Path:
    """Where OpenFOAM and the compiled bridge are kept. An image has them apart from the cache, read-only."""
    return Path(os.environ.get("FOAMRL_TOOLS") or cache_folder()).absolute()


def make_once(path: Path, make: Callable[[Path], None], seconds: float) -> None:
    """Unless `path` exists, have `make` write it. Those who start together wait for the first."""
    if not path.exists():
        with exclusive(path, seconds):
            if not path.exists():
                with atomic(path) as draft:
                    make(draft)


@contextmanager
def exclusive(path: Path, seconds: float) -> Iterator[None]:
    """Be the only thread or process that works on `path`, after waiting at most `seconds`."""
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=seconds)
    try:
        lock.acquire()
    except Timeout:
        raise FoamrlError(f"Another foamrl process is working on {path}.") from None
    try:
        yield
    finally:
        lock.release()
