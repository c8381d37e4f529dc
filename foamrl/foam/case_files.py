"""The files of a user's case: which there are, how each is read, and what it mentions."""

import gzip
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from foamrl.foam.folders import has, is_meshed, time_of
from foamrl.foam.mentions import Mentions, in_dictionary, in_script

# Larger files are known by their size and date.
SMALL_FILE_BYTES = 2 * 10**6
# RunFunctions skips a program whose log exists, so logs are left behind too.
OUTPUTS = re.compile(r"\..*|log(\..*)?|.*\.(log|foam|OpenFOAM|toml)|postProcessing|VTK|dynamicCode|runs|logs")
# How a file is read: by OpenFOAM as a dictionary, by a shell or the like, or as mere data.
DICTIONARY, SCRIPT, DATA = "dictionary", "script", "data"


def walk(top: Path, start: str | None = None) -> Iterator[Path]:
    """The files in a folder. Given a case's `start`, those that meshing or solving can need."""
    decomposed = start and (not is_meshed(top) or not (has(top / start, "U") or start == "0"))

    def wanted(folder: Path, name: str) -> bool:
        if not start or (
            folder != top and not (folder.parent == top and folder.name.startswith("processor"))
        ):
            return not name.startswith(".")
        if name.startswith("processor"):
            return bool(decomposed)
        return not OUTPUTS.fullmatch(name) and (time_of(name) is None or name in ("0", start))

    for place, folders, files in os.walk(top, followlinks=True):
        folder = Path(place)
        # Not links to a folder above, which would never end.
        above = {parent.resolve() for parent in (folder, *folder.parents)}
        folders[:] = sorted(n for n in folders if wanted(folder, n) and (folder / n).resolve() not in above)
        paths = (folder / name for name in sorted(files) if wanted(folder, name))
        yield from filter(os.path.isfile, paths)


def located(path: Path) -> Path:
    """As the kernel finds it, for which `..` leaves a linked folder's target. A linked file stays as is."""
    return (
        Path(os.path.realpath(path))
        if os.path.isdir(path)
        else Path(os.path.realpath(path.parent), path.name)
    )


def content_of(path: Path, size: int = -1) -> bytes:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    try:
        with gzip.open(path) if packed else path.open("rb") as file:
            return file.read(size)
    except EOFError, gzip.BadGzipFile:
        return b""


def kind_of(path: Path, otherwise: str) -> str:
    if path.parent.name == "polyMesh" and not path.name.startswith(("boundary", "blockMeshDict")):
        return DATA
    head = content_of(path, 4096)
    if re.search(rb"FoamFile\s*\{", head) and not head.startswith(b"#!") and not path.name.startswith("All"):
        return DICTIONARY
    return DATA if b"\0" in head or path.stat().st_size > SMALL_FILE_BYTES else otherwise


@lru_cache(maxsize=4096)
def _mentions_in_large(path: Path, stamp: object) -> Mentions:
    return in_dictionary(content_of(path), plain=False)


def mentions_in(path: Path, kind: str) -> Mentions:
    if kind == DATA:
        return Mentions()
    if kind == SCRIPT:
        return in_script(content_of(path, SMALL_FILE_BYTES))
    if len(content := content_of(path, SMALL_FILE_BYTES + 1)) <= SMALL_FILE_BYTES:
        return in_dictionary(
            content, plain=not re.search(rb"format\s+binary", content[:4096]) or content.isascii()
        )
    facts = path.stat()
    return _mentions_in_large(path, (facts.st_size, facts.st_ctime_ns))
