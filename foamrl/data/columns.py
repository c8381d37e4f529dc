"""Named time series from any source, and how they are chosen and resampled."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from foamrl.errors import InputError

# A step this many times the usual one, and the control interval, is a gap.
GAP = 1.5
SHOWN_NAMES = 30


@dataclass(frozen=True)
class Series:
    origin: str
    """The file and column, for messages."""
    time: np.ndarray
    values: np.ndarray
    """[times, ...]"""
    knots: bool = False
    """Whether it is exactly linear between its times, however far apart, and constant beyond them."""

    def check(self, interval: float) -> None:
        """Refuse what would have to be made up to resample it."""
        if len(self.time) < 2 - self.knots:
            raise InputError(f"{self.origin} has fewer than two rows.")
        if not np.isfinite(self.time).all():
            raise InputError(
                f"{self.origin}: time number {np.isfinite(self.time).argmin() + 1} is NaN or infinite."
            )
        finite = np.isfinite(self.values).reshape(len(self.time), -1).all(1)
        if not finite.all():
            raise InputError(f"{self.origin} is NaN or infinite at t = {self.time[finite.argmin()]:g}.")
        steps = np.diff(self.time)
        if (steps <= 0).any():
            before, after = self.time[(steps <= 0).argmax() :][:2]
            raise InputError(f"{self.origin}: times must rise, but {after:g} follows {before:g}.")
        if self.knots:
            return
        if (usual := np.median(steps)) > GAP * interval:
            raise InputError(
                f"{self.origin} has a value every {usual:.3g} s, "
                f"too seldom for a control interval of {interval:g} s."
            )
        if steps.max() > GAP * max(usual, interval):
            before, after = self.time[steps.argmax() :][:2]
            raise InputError(
                f"{self.origin} has a gap from t = {before:g} to {after:g}. Split the data there."
            )

    def at(self, times: np.ndarray) -> np.ndarray:
        """Linear interpolation."""
        place = np.interp(times, self.time, np.arange(len(self.time)))
        below = place.astype(int)
        share = (place - below).reshape(-1, *[1] * (self.values.ndim - 1)).astype(self.values.dtype)
        return (1 - share) * self.values[below] + share * self.values[np.ceil(place).astype(int)]

    def held_at(self, times: np.ndarray) -> np.ndarray:
        """The latest value at each time."""
        return self.values[(np.searchsorted(self.time, times + 0.25 * np.diff(self.time).min()) - 1).clip(0)]


def plain_name(name: str) -> str:
    """A column's name without letter case, spaces or a unit such as ` (Pa)` or `[s]`."""
    return re.sub(r"\s+\([^()]*\)$|\s*\[[^\[\]]*\]$|\(s\)$", "", name.strip()).casefold().replace(" ", "")


def matching(pattern: str, names: Collection[str], source: Path) -> list[str]:
    """The columns that a name or a pattern with `*` means. Of a name with slashes, the last parts suffice."""
    if pattern in names:
        return [pattern]
    wanted = plain_name(pattern).replace("[", "[[]")
    found = [
        name for name in names if any(fnmatchcase(plain_name(name), form) for form in (wanted, f"*/{wanted}"))
    ]
    if not found:
        listed = ", ".join([*names][:SHOWN_NAMES]) + (", ..." if len(names) > SHOWN_NAMES else "")
        raise InputError(f"{source} has no column {pattern!r}. It has: {listed}.")
    if len(found) > 1 and "*" not in pattern:
        raise InputError(f"{source}: {pattern!r} could mean {found[0]!r} or {found[1]!r}.")
    # p2 before p10, whatever the order in the file.
    return sorted(found, key=natural_order)


def natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", plain_name(name))]
