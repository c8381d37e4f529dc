"""Read a table of numbers as people and spreadsheets save it."""

import csv
import re
from array import array
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import TextIO

import numpy as np

from foamrl.data.columns import Series, plain_name
from foamrl.errors import InputError

MAX_TABLE_BYTES = 500 * 10**6
HEADER_LINES = 200
SEPARATORS = ("\t", ";", ",", "|", " ")
UNIT_OF_TIME = re.compile(r"[(\[]\s*(ms|µs|us|ns|min|h)\s*[)\]]$")


class Table:
    """The header is the first line that names the column of times. Only columns asked for must be numbers."""

    def __init__(self, path: Path, time: str) -> None:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is larger than 500 MB, the limit for a table.")
        self.path = path
        with self._lines() as lines:
            head = list(islice(lines, HEADER_LINES))
        if any("\0" in line for line in head[:2]):
            raise InputError(f"{path} is not text in UTF-8. Save it as CSV UTF-8.")
        wanted = {plain_name(time), *(["t"] if time == "time" else [])}
        self._start, self._separator, self._header = self._find_header(head, wanted)
        named = [name for name in self._header if name]
        if twice := [name for name in named if named.count(name) > 1]:
            raise InputError(f"{path} has two columns named {twice[0]!r}.")
        self._time = min(
            named, key=lambda name: (plain_name(name) != plain_name(time), plain_name(name) not in wanted)
        )
        if unit := UNIT_OF_TIME.search(self._time):
            raise InputError(f"{path} has its times in {unit[1]}. They must be in seconds.")
        self.names = [name for name in named if name != self._time]
        first_rows = self._rows(head[self._start + 1 :], self._separator)
        self.numeric = {
            name
            for row in first_rows
            for name, cell in zip(self._header, row, strict=False)
            if _is_number(cell)
        }
        """The columns that have a number in the first rows. Others are remarks."""

    def read(self, names: list[str], knots: bool = False) -> dict[str, Series]:
        columns = [self._time, *names]
        places, numbers, marks = [self._header.index(name) for name in columns], array("d"), dict[str, int]()
        with self._lines() as lines:
            rows = self._rows(lines, self._separator)
            for line, row in enumerate(islice(rows, self._start + 1, None), self._start + 2):
                # A spreadsheet's error, such as #DIV/0!, is no comment.
                if not any(map(str.strip, row)) or re.match(r"\s*#(?![A-Z/0]{3,}[!?]?$)", row[0]):
                    continue
                if any(map(str.strip, row[len(self._header) :])):
                    raise InputError(
                        f"{self.path}, line {line}: there are more values than the header has columns."
                    )
                cells = [row[place] if place < len(row) else "" for place in places]
                try:
                    numbers.extend(list(map(_number, cells)))
                except ValueError:
                    self._pass_over_or_refuse(line, columns, cells, first=not numbers)
                    continue
                text = "".join(cells)
                marks |= {mark: line for mark in ".," if mark in text and mark not in marks}
        if len(marks) > 1:
            raise InputError(
                f"{self.path} has numbers with a point (line {marks['.']}) "
                f"and with a comma (line {marks[',']}), "
                "so the decimal mark is ambiguous. Save it with one mark and no thousands separators."
            )
        time, *values = np.frombuffer(numbers).reshape(-1, len(columns)).T
        return {
            name: Series(f"{self.path}: column {name!r}", time, column, knots)
            for name, column in zip(names, values, strict=True)
        }

    def _find_header(self, head: list[str], wanted: set[str]) -> tuple[int, str, list[str]]:
        """Its index, its separator and its cells."""
        found = []
        for (index, line), separator in product(enumerate(head), SEPARATORS):
            cells = [cell.strip() for cell in next(self._rows([line.lstrip("# ")], separator), [])]
            if sum(map(bool, cells)) > 1 and wanted & set(map(plain_name, cells)):
                found.append((index, separator, cells))
        if not found:
            raise InputError(f"{self.path} has no header with a column {max(wanted)!r} beside others.")
        # A title may have the word in it too, so a line that a true separator splits comes first.
        return min(found, key=lambda header: (header[1] == " ", -len(header[2]), header[0]))

    def _pass_over_or_refuse(self, line: int, columns: list[str], cells: list[str], first: bool) -> None:
        """A row of units under the header, or the header again, is passed over."""
        wrong = [
            (name, cell.strip()) for name, cell in zip(columns, cells, strict=True) if not _is_number(cell)
        ]
        if first and len(wrong) == len(cells) and not re.match(r"\d", wrong[0][1]):
            if unit := UNIT_OF_TIME.search(f"({wrong[0][1].strip('()[]')})"):
                raise InputError(f"{self.path} has its times in {unit[1]}. They must be in seconds.")
        elif any(name != cell for name, cell in wrong):
            name, cell = wrong[0]
            raise InputError(
                f"{self.path}, line {line}: column {name!r} "
                + (f"has {cell!r}, not a number." if cell else "is empty.")
            )

    def _lines(self) -> TextIO:
        return self.path.open(encoding="utf-8-sig", errors="replace")

    def _rows(self, lines: Iterator[str] | list[str], separator: str) -> Iterator[list[str]]:
        try:
            yield from csv.reader(
                map(str.strip, lines) if separator == " " else lines,
                delimiter=separator,
                skipinitialspace=True,
            )
        except csv.Error as error:
            raise InputError(f"{self.path} is not a table: {error}") from None


def _number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True
