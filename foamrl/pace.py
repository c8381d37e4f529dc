"""The time that long work has left, in words."""

import time
from collections.abc import Callable

QUIET_SECONDS = 60


def in_words(seconds: float) -> str:
    units = {"days": 86400, "h": 3600, "min": 60}
    unit = next((name for name, size in units.items() if seconds >= 1.5 * size), "s")
    return f"{seconds:.1g} s" if seconds < 1 else f"{seconds / units.get(unit, 1):.0f} {unit}"


class Reminder:
    """Passes `say` a line at most once a minute. The work may end before all of it is done."""

    def __init__(self, work: str, say: Callable[[str], None]) -> None:
        self._work, self._say = work, say
        self._began = self._said = time.monotonic()

    def __call__(self, share: float) -> None:
        if (now := time.monotonic()) - self._said >= QUIET_SECONDS and share > 0:
            self._said, left = now, (now - self._began) * max(1 - share, 0) / share
            self._say(f"{self._work}: {share:.0%} done, up to {in_words(left)} left")
