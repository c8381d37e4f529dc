"""Read the lists and fields in OpenFOAM's files, ASCII or binary, with no OpenFOAM and running no code."""

import gzip
import re
import zlib
from pathlib import Path

import numpy as np

from foamrl.errors import InputError
from foamrl.foam.folders import ENDINGS

COMMENT = rb"//[^\n]*|/\*.*?\*/"
LIST = re.compile(rb"(?:\s|%b)*+(\d+)\s*([({]?)" % COMMENT, re.DOTALL)
NONUNIFORM = rb"nonuniform\s+List<(scalar|vector)>"
# How deep includes and macros may be nested.
DEPTH = 20


class NeedsOpenFoam(InputError):
    """A value that only OpenFOAM could work out, as from `#calc`."""


class FoamFile:
    """Its lists are read in the order in which they come."""

    def __init__(self, path: Path) -> None:
        self.path = next(filter(Path.is_file, (Path(f"{path}{ending}") for ending in ENDINGS)), path)
        try:
            content = self.path.read_bytes()
            self._content = gzip.decompress(content) if self.path.suffix == ".gz" else content
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.path} cannot be read: {error}") from None
        self._at = 0
        header = self._find(rb"FoamFile\s*\{([^}]*)\}")
        text = re.sub(COMMENT, b"", header[1], flags=re.DOTALL).decode(errors="replace") if header else ""
        self._binary, self._compact = bool(re.search(r"format\s+binary", text)), "faceCompactList" in text
        order = ">" if "MSB" in text else "<"
        self._label = np.dtype(order + ("i8" if "label=64" in text else "i4"))
        self._scalar = np.dtype(order + ("f4" if "scalar=32" in text else "f8"))

    def labels(self) -> np.ndarray:
        return self._list(self._label, 1)[:, 0].astype(np.int64)

    def vectors(self) -> np.ndarray:
        return self._list(self._scalar, 3).astype(float)

    def faces(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of each face's points, and the points of one face after the other."""
        if self._compact:
            return np.diff(self.labels()), self.labels()
        count, _ = self._open()
        # Each face is `4(0 1 2 3)`. No label is negative, so -1 can mark its bracket.
        numbers = self._text(rb"\)\s*\)", np.dtype(np.int64), b" -1 ")
        marks = np.flatnonzero(numbers == -1)
        sizes, points = numbers[marks - 1], np.delete(numbers, np.r_[marks - 1, marks])
        if len(sizes) != count or sizes.sum() != len(points):
            raise self._broken()
        return sizes, points

    def entries(self) -> dict[str, str]:
        """Those before `boundaryField`, by names such as `inlet/nFaces`, with included files read too."""
        start = self._at
        end = found.start() if (found := self._find(rb"\bboundaryField\b")) else None
        entries, scope = {}, list[str]()
        text = _with_includes(self._content[start:end], self.path, DEPTH)
        for words, mark in re.findall(r"([^;{}]*)([;{}]|\Z)", re.sub(r"\$\{([^{}]*)\}", r"$\1", text)):
            parts = words.split(maxsplit=1)
            if mark == "{" and parts:
                # What opens a block of code stands for it.
                entries["/".join([*scope, parts[0]])] = words
                scope.append(words.split()[-1].lstrip("("))
            elif mark == ";" and len(parts) == 2:
                entries["/".join([*scope, parts[0]])] = parts[1].strip()
            elif mark == "}":
                scope = scope[:-1]
        return entries

    def internal_field(self) -> np.ndarray:
        """[cells, components], or [1, components] if it is uniform."""
        start = self._at
        found = self._find(rb"\binternalField\s+%b|\bboundaryField\b" % NONUNIFORM)
        if not (found and found[1]):
            self._at = start
            value = self._resolved("internalField")
            if uniform := re.fullmatch(r"uniform[\s(]+((?:[-+]?[\d.]+(?:[eE][-+]?\d+)?\b\.?[\s)]*)+)", value):
                return np.array([uniform[1].replace(")", " ").split()], float)
            self._content, self._at, self._binary = value.encode(), 0, False
            if not (found := self._find(NONUNIFORM)):
                raise NeedsOpenFoam(
                    f"{self.path}: only OpenFOAM can work out the internalField {value[:60]!r}."
                )
        return self._list(self._scalar, 3 if found[1] == b"vector" else 1)

    def _resolved(self, key: str) -> str:
        entries = self.entries()
        if key not in entries:
            raise NeedsOpenFoam(f"{self.path} has no {key} that can be read without OpenFOAM.")
        value = entries[key]
        for _ in range(DEPTH):
            if "$" not in value or len(value) > 10_000:
                break
            value = re.sub(r"\$[:!/]?([\w./]+)", lambda m: entries.get(m[1].replace(".", "/"), m[0]), value)
        return value

    def _find(self, pattern: bytes) -> re.Match[bytes] | None:
        """The next match outside comments. Reading goes on after it."""
        for found in re.compile(b"%b|%b" % (COMMENT, pattern), re.DOTALL).finditer(self._content, self._at):
            if not found[0].startswith(b"/"):
                self._at = found.end()
                return found
        return None

    def _open(self) -> tuple[int, bytes]:
        """The length of the next list, and its bracket."""
        if not (found := LIST.match(self._content, self._at)):
            raise self._broken()
        self._at = found.end()
        return int(found[1]), found[2]

    def _list(self, dtype: np.dtype, width: int) -> np.ndarray:
        """[length, width]"""
        count, bracket = self._open()
        if not count:
            return np.zeros((0, width), dtype)
        # A list of equal values is written as `N{value}`.
        if bracket == b"{":
            numbers = np.tile(self._text(rb"\}", dtype), count)
        elif self._binary:
            start, self._at = self._at, self._at + count * width * dtype.itemsize + 1
            if self._content[self._at - 1 : self._at] != b")":
                raise self._broken()
            numbers = np.frombuffer(self._content, dtype, count * width, start)
        else:
            numbers = self._text(rb"\)\s*\)" if width > 1 else rb"\)", dtype)
        if len(numbers) != count * width:
            raise self._broken()
        return numbers.reshape(count, width)

    def _text(self, closing: bytes, dtype: np.dtype, bracket: bytes = b" ") -> np.ndarray:
        """The numbers up to `closing`."""
        if not (end := re.compile(closing).search(self._content, self._at)):
            raise self._broken()
        text, self._at = self._content[self._at : end.start()], end.end()
        try:
            return np.fromstring(text.replace(b"(", bracket).replace(b")", b" "), dtype.kind + "8", sep=" ")
        except ValueError:
            raise self._broken() from None

    def _broken(self) -> InputError:
        return InputError(f"{self.path} is cut short, or does not hold the list of numbers that it should.")


def _with_includes(content: bytes, path: Path, depth: int, case: Path | None = None) -> str:
    """Without comments, and with the files that it includes. Those of an installation are left out."""
    case = case or path.parent.parent
    text = re.sub(COMMENT, b" ", content, flags=re.DOTALL).decode(errors="replace")

    def included(found: re.Match[str]) -> str:
        name = re.sub(r"^<(constant|system)>", r"<case>/\1", found[1] or "")
        inside = re.sub(r"^(<case>|\$\{?FOAM_CASE\}?)/", "", name)
        file = (path.parent if inside == name else case) / inside
        return _with_includes(file.read_bytes(), file, depth - 1, case) if depth and file.is_file() else " "

    return re.sub(
        r'#(?:s?include|includeIfPresent)\s+"([^"]*)"|#includeEtc\s+"[^"]*"|#inputMode\s+\w+', included, text
    )
