"""Read a table of numbers as people and spreadsheets save it."""

import logging
import re
from array import array
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import TextIO

import numpy as np

from foamrl.data.cells import is_number, may_be_cut, number, rows, split
from foamrl.data.clocks import Clock, seconds_in, split_unit
from foamrl.data.columns import GARBLED, Series, encoding_advice, plain_name, time_rank
from foamrl.errors import InputError

log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 500 * 10**6
HEADER_LINES = 200
SEPARATORS = ("\t", ";", ",", "|", " ")
# The last rows, which show a column's format. A table with fewer may have been typed.
FORMAT_ROWS = 20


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
        self._start, self._separator, self._header = self._find_header(head, time)
        self._time = int(np.argmin([time_rank(name, time) for name in self._header]))
        # A name does without a unit that is not UTF-8.
        names = [split_unit(name)[0] if GARBLED in name else name for name in self._header]
        if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
            raise InputError(f"{path} has two columns named {twice[0]!r}.{encoding_advice(twice[0])}")
        self._places = {name: place for place, name in enumerate(names) if name and place != self._time}
        self.names = list(self._places)
        below = (split(line, self._separator) for line in head[self._start + 1 :])
        data = [row for row in below if self._has_time(row)]
        self.numeric = {
            name
            for name, place in self._places.items()
            if any(place < len(row) and is_number(row[place].strip('"')) for row in data)
        }
        """The columns that have a number in the first rows. Others are remarks."""
        self._width = 1 + max([self._time, *(self._places[name] for name in self.numeric)])

    def read(self, names: list[str], knots: bool = False) -> dict[str, Series]:
        if garbled := [name for name in names if GARBLED in name]:
            raise InputError(
                f"{self.path}, line {self._start + 1}: column {garbled[0]!r}.{encoding_advice(garbled[0])}"
            )
        places = [self._time, *(self._places[name] for name in names)]
        numbers, lines, marks = array("d"), array("q"), dict[str, int]()
        units = {self._start + 1: split_unit(self._header[self._time])[1]}
        clock, above, last = None, deque[str](maxlen=FORMAT_ROWS), max(places)
        for line, row, text in self._rows():
            cells = [row[place] if place < len(row) else "" for place in places]
            # A spreadsheet's error, such as #DIV/0!, is no comment.
            if re.match(r"\s*#(?![A-Z/0]{3,}[!?]?$)", row[0]) and (
                self._time == 0 or not self._has_time(row)
            ):
                if not lines and (unit := cells[0].lstrip("# ")) and seconds_in(unit):
                    units[line] = unit
                continue
            if any(map(str.strip, row[len(self._header) :])):
                raise InputError(
                    f"{self.path}, line {line}: there are more values than the header has columns."
                )
            if not lines:
                if _is_caption(cells):
                    units[line] = cells[0].strip()
                    continue
                clock = None if is_number(cells[0]) else Clock()
            if len(row) <= last + 1 and above and self._is_cut(text, row, last, above, knots):
                log.warning(
                    "%s, line %d may be half-written, and is left out. If it is whole, add a line break.",
                    self.path, line,
                )  # fmt: skip
                break
            try:
                numbers.extend([(clock or number)(cells[0]), *map(number, cells[1:])])
            except ValueError:
                self._refuse_unless_header(line, places, cells, stamped=bool(clock))
                continue
            lines.append(line)
            above.append(row[last])
            written = "".join(cells[bool(clock) :])
            marks |= {mark: line for mark in ".," if mark in written and mark not in marks}
        if len(marks) > 1:
            raise InputError(
                f"{self.path} has numbers with a point (line {marks['.']}) "
                f"and with a comma (line {marks[',']}), "
                "so the decimal mark is ambiguous. Save it with one mark and no thousands separators."
            )
        time, *values = np.frombuffer(numbers).reshape(-1, len(places)).T
        time, where = time * (1 if clock else self._seconds(units)), np.frombuffer(lines, np.int64)
        return {
            name: Series(f"{self.path}: column {name!r}", time, column, knots, where)
            for name, column in zip(names, values, strict=True)
        }

    def _find_header(self, head: list[str], time: str) -> tuple[int, str, list[str]]:
        """Its index, its separator and its cells."""
        found = []
        for (index, line), separator in product(enumerate(head), SEPARATORS):
            if re.fullmatch(r"[\d\s.,;|eE+-]*", line):
                continue
            cells = [cell.strip().strip('"') for cell in split(re.sub(r"^[# ]+", "", line), separator)]
            if separator == " ":
                cells = _with_units(cells)
            if sum(map(bool, cells)) > 1 and any(time_rank(cell, time) < np.inf for cell in cells):
                found.append((index, separator, cells))
        if not found:
            raise InputError(
                f"{self.path} has no header with a column {time!r} beside others. "
                f"Name the column of times in system.time.{encoding_advice(''.join(head))}"
            )
        # A title may have the word in it too, so a line that a true separator splits comes first.
        return min(found, key=lambda header: (header[1] == " ", -len(header[2]), header[0]))

    def _seconds(self, units: dict[int, str]) -> float:
        """In one unit of the times. `units` has what each line of the header says about them."""
        said = {line: unit for line, unit in units.items() if unit and unit != self._header[self._time]}
        known = {seconds: unit for unit in said.values() if (seconds := seconds_in(unit))}
        if len(known) > 1:
            raise InputError(f"{self.path} gives its times both in {' and in '.join(known.values())}.")
        if said and not known:
            line, unit = min(said.items())
            raise InputError(
                f"{self.path}, line {line}: {unit!r} is not a known unit of time. "
                f"Write s, ms, us, ns, min, h or d.{encoding_advice(unit)}"
            )
        return next(iter(known), 1.0)

    def _is_cut(self, text: str, row: list[str], last: int, above: deque[str], knots: bool) -> bool:
        """Whether the file may end before the row's last value that is needed does."""
        if text[-1].isspace() and (text[-1] == "\n" or len(row) > last) and "\0" not in text:
            return False
        if len(row) <= last:
            return True
        if text.endswith(f'"{row[last]}"'):
            return False
        if last == self._time and not is_number(above[-1]):
            return len(row[last]) < len(above[-1])
        if not is_number(row[last]):
            return True
        # Action tables are typed more often than logged.
        shown = len(above) == FORMAT_ROWS
        return (shown or (len(above) > 2 and not knots)) and may_be_cut(row[last], above, shown and not knots)

    def _refuse_unless_header(self, line: int, places: list[int], cells: list[str], stamped: bool) -> None:
        for place, cell in zip(places, map(str.strip, cells), strict=True):
            name, timed = self._header[place], place == self._time and (stamped or ":" in cell)
            if cell != name and not (_is_stamp(cell) if timed and stamped else is_number(cell)):
                wanted = "a time such as 12.5, 10:15:12.5 or 2026-01-31 10:15:12.5" if timed else "a number"
                raise InputError(
                    f"{self.path}, line {line}: column {name!r} "
                    + (f"has {cell!r}, not {wanted}.{encoding_advice(cell)}" if cell else "is empty.")
                )

    def _has_time(self, row: list[str]) -> bool:
        return self._time < len(row) and (is_number(row[self._time]) or _is_stamp(row[self._time]))

    def _lines(self) -> TextIO:
        return self.path.open(encoding="utf-8-sig", errors="replace")

    def _rows(self) -> Iterator[tuple[int, list[str], str]]:
        """Those below the header that are not empty."""
        with self._lines() as lines:
            below = islice(enumerate(lines, 1), self._start + 1, None)
            for row in rows(
                below, self._separator, lambda row: len(row) >= self._width and self._has_time(row)
            ):
                if any(map(str.strip, row[1])):
                    yield row


def _is_stamp(cell: str) -> bool:
    try:
        Clock()(cell)
    except ValueError:
        return False
    return True


def _is_caption(cells: list[str]) -> bool:
    """Whether they are units or descriptions. A coefficient's unit may be 1."""
    time, *others = map(str.strip, cells)
    if re.match(r"[-+.\"]*\d", time) or is_number(time):
        return False
    return not any(is_number(cell) and (cell != "1" or not seconds_in(time)) for cell in others)


def _with_units(words: list[str]) -> list[str]:
    """Where spaces separate the columns, a unit in brackets still belongs to the name before it."""
    names: list[str] = []
    for word in words:
        if names and not plain_name(f"x {word}").removeprefix("x"):
            names[-1] += f" {word}"
        else:
            names.append(word)
    return names
