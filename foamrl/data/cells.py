"""From the lines of a table to its cells, whatever stray quotes or a stopped logger have done to them."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

# The most lines that a quoted cell may span.
CELL_LINES = 30
# More digits than these change nothing in an episode.
ENOUGH_DIGITS = 9
NUMBER = re.compile(r"\W?(\d*)(?:[.,](\d*))?(?:[eE][-+]?(\d*))?")


def number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def is_number(cell: str) -> bool:
    try:
        number(cell)
    except ValueError:
        return False
    return True


def _quoted(lines: Sequence[str], separator: str) -> list[str] | None:
    """The one row that these lines make, if their quotes pair up."""
    text = "".join(lines).strip() if separator == " " else "".join(lines)
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True), [])
    except csv.Error:
        return None


def split(line: str, separator: str) -> list[str]:
    """The cells of one line. Quotes that do not pair up are left out."""
    if '"' in line:
        padded = re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line)
        if (cells := _quoted([padded], separator)) is not None:
            return cells
        line = line.replace('"', "")
    return line.split() if separator == " " else line.rstrip("\n").split(separator)


def rows(
    lines: Iterator[tuple[int, str]], separator: str, is_data: Callable[[list[str]], bool]
) -> Iterator[tuple[int, list[str], str]]:
    """The line number, cells and text of each row. A quoted cell may span lines, but not rows of data."""
    ahead = deque[tuple[int, str]]()
    while entry := ahead.popleft() if ahead else next(lines, None):
        line, text = entry
        cells = split(text, separator)
        if text.count('"') % 2 and _quoted([text], separator) is None:
            ahead.extend(islice(lines, CELL_LINES - len(ahead)))
            parts, data = [text], int(is_data(cells))
            for _, part in list(ahead):
                parts.append(part)
                if (data := data + is_data(split(part, separator))) > 1:
                    break
                if '"' in part and (joined := _quoted(parts, separator)):
                    cells, text = joined, "".join(parts)
                    for _ in parts[1:]:
                        ahead.popleft()
                    break
        yield line, cells, text


def _form(cell: str) -> tuple[int, int, int]:
    """How many significant digits, decimals and digits of an exponent it has."""
    found = NUMBER.match(cell.strip())
    assert found
    whole, decimals, exponent = (part or "" for part in found.groups())
    return len((whole + decimals).lstrip("0")), len(decimals), len(exponent)


def may_be_cut(cell: str, above: Sequence[str], strictly: bool) -> bool:
    """Whether the number that a file ends with is shorter than the format of the numbers above it.

    Where their lengths vary, it is whole `strictly` only if it is as long as the longest.
    """
    (digits, decimals, exponent), forms = _form(cell), [_form(other) for other in above]
    all_digits, all_decimals, all_exponents = map(set, zip(*forms, strict=True))
    if exponent:
        return exponent < min(all_exponents - {0}, default=2)
    if 0 not in all_exponents:
        return True
    if len(all_decimals) == 1 and 0 not in all_decimals:
        return decimals < min(all_decimals)
    if len(all_digits) == 1 and digits < min(all_digits):
        return True
    # 1.23456e-05 without its exponent has all its digits.
    lost_exponent = decimals > 0 and abs(number(cell)) > 2 * max(abs(number(other)) for other in above)
    return strictly and (lost_exponent or digits < min(max(all_digits), ENOUGH_DIGITS))
