"""Named time series from any source, and how they are chosen and resampled."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from foamrl.data.clocks import seconds_in, split_unit
from foamrl.errors import InputError

log = logging.getLogger(__name__)

# A step this many times the usual one, and the control interval, is a gap.
GAP = 1.5
SHOWN_NAMES = 30
GARBLED = "\N{REPLACEMENT CHARACTER}"
# What the column of times may be called unless the experiment names it, the likeliest first.
TIME_NAMES = ("time", "t", "elapsedtime", "elapsed", "timestamp", "datetime")


@dataclass(frozen=True)
class Series:
    origin: str
    """The file and column, for messages."""
    time: np.ndarray
    values: np.ndarray
    """[times, ...]"""
    knots: bool = False
    """Whether it is exactly linear between its times, however far apart."""
    lines: np.ndarray | None = None
    """[times]: where each is in its file."""

    def place(self, index: int | np.integer) -> str:
        """A time, in full, and its line."""
        line = f"row {index + 1}" if self.lines is None else f"line {self.lines[index]}"
        return f"{self.time[index]:.13g} ({line})"

    def check(self, interval: float) -> None:
        """Refuse what would have to be made up to resample it."""
        if len(self.time) < 2 - self.knots:
            raise InputError(f"{self.origin} has fewer than two rows.")
        if not np.isfinite(self.time).all():
            place = self.place(np.isfinite(self.time).argmin())
            raise InputError(f"{self.origin}: a time is NaN or infinite: {place}.")
        finite = np.isfinite(self.values).reshape(len(self.time), -1).all(1)
        if not finite.all():
            raise InputError(f"{self.origin} is NaN or infinite at t = {self.place(finite.argmin())}.")
        steps = np.diff(self.time)
        if (steps <= 0).any():
            index = (steps <= 0).argmax()
            raise InputError(
                f"{self.origin}: times must rise, but {self.place(index + 1)} follows {self.place(index)}."
            )
        if self.knots:
            return
        if (usual := np.median(steps)) > GAP * interval:
            raise InputError(
                f"{self.origin} has a value every {usual:.3g} s, "
                f"too seldom for a control interval of {interval:g} s. "
                "If its times are not in seconds, give their unit, as in `time [ms]`."
            )
        if steps.max() > GAP * max(usual, interval):
            index = (steps > GAP * max(usual, interval)).argmax()
            raise InputError(
                f"{self.origin} has a gap from t = {self.time[index]:.13g} to {self.place(index + 1)}. "
                "Split the data there."
            )

    def at(self, times: np.ndarray) -> np.ndarray:
        """Linear interpolation."""
        place = np.interp(times, self.time, np.arange(len(self.time)))
        below = place.astype(int)
        share = (place - below).reshape(-1, *[1] * (self.values.ndim - 1)).astype(self.values.dtype)
        return (1 - share) * self.values[below] + share * self.values[np.ceil(place).astype(int)]

    def held_at(self, times: np.ndarray) -> np.ndarray:
        """The latest value at each time."""
        rounding = 0.25 * np.diff(self.time).min(initial=np.inf)
        return self.values[(np.searchsorted(self.time, times + rounding) - 1).clip(0)]


def plain_name(name: str) -> str:
    """A column's name without letter case, spaces or a unit such as ` (Pa)` or `[s]`."""
    return re.sub(r"\s+\([^()]*\)$|\s*\[[^\[\]]*\]$|\(s\)$", "", name.strip()).casefold().replace(" ", "")


def time_rank(name: str, time: str) -> float:
    """How well a name fits the column of times, which the experiment calls `time`. The lowest is best."""
    wanted = TIME_NAMES if time == "time" else (plain_name(time).replace("_", ""),)
    stem, unit = split_unit(name)
    forms = (plain_name(form).replace("_", "") for form in (name, stem))
    rank = -1 if name == time else min((wanted.index(f) for f in forms if f in wanted), default=np.inf)
    if time == "time" and stem == "T":
        # `T (°C)` and `T_s` are temperatures, and so is `T` beside another clock.
        return np.inf if unit and ("_" in name or not seconds_in(unit)) else len(wanted)
    return rank


def encoding_advice(text: str) -> str:
    """For a message about `text`, if some of its bytes could not be read."""
    advice = " The file is not in UTF-8, but perhaps in Windows-1252. Save it as CSV UTF-8."
    return advice if GARBLED in text else ""


def matching(pattern: str, names: Collection[str], source: Path) -> list[str]:
    """The columns that a name or a pattern with `*` means. Of a name with slashes, the last parts suffice."""
    if pattern in names:
        return [pattern]
    wanted = plain_name(pattern).replace("[", "[[]")
    found = [
        name for name in names if any(fnmatchcase(plain_name(name), form) for form in (wanted, f"*/{wanted}"))
    ]
    # A title copied from OpenFOAM.org's header, such as `forces(pressure`, stands over its first column.
    if not found and "(" in wanted:
        found = [name for name in names if name.endswith(f"/{wanted.replace('(', '/')}_x")]
        if len(found) == 1:
            log.warning("%s: %r is taken to mean %s.", source, pattern, found[0])
    if not found:
        listed = ", ".join([*names][:SHOWN_NAMES]) + (", ..." if len(names) > SHOWN_NAMES else "")
        raise InputError(
            f"{source} has no column {pattern!r}. It has: {listed}.{encoding_advice(''.join(names))}"
        )
    if len(found) > 1 and "*" not in pattern:
        raise InputError(f"{source}: {pattern!r} could mean {found[0]!r} or {found[1]!r}.")
    # p2 before p10, whatever the order in the file.
    return sorted(found, key=natural_order)


def natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", plain_name(name))]
