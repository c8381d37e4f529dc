"""When a flow's episode has gone on for long enough."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import BaseModel

# The share of the drag by which its mean may move between the halves of a window.
STILL = 6e-4
# The factor by which the lift's swing may change between them, unless it is below these shares of the drag.
EVEN, NEGLIGIBLE_FALL, NEGLIGIBLE_RISE = 1.1, 2e-3, 2e-4


class Settling(BaseModel, frozen=True):
    """In control steps."""

    least: int
    usual: int
    """From here on, a flow that never repeats itself may end too."""
    window: int
    period: int

    def watch(self) -> Callable[[dict[str, Any]], bool]:
        """For `rollout`. It looks once in each period."""
        forces: list[tuple[float, float]] = []

        def enough(info: dict[str, Any]) -> bool:
            forces.append((info["cd"], info["cl"]))
            if len(forces) < max(self.least, 4) or (len(forces) - self.least) % self.period:
                return False
            window = max(self.window, 4)
            # Once may be chance.
            ends = (len(forces), max(len(forces) - self.period, window))
            holds = all(_holds(np.array(forces[end - window : end])) for end in ends)
            return holds or (
                len(forces) >= self.usual and _only_wanders(np.array(forces[-2 * window :])[:, 0])
            )

        return enough


def _holds(forces: np.ndarray) -> bool:
    """Whether the second half of [steps, (cd, cl)] is like the first: the flow is steady or periodic."""
    halves = forces[len(forces) % 2 :].reshape(2, -1, 2)
    # With these weights it does not matter that a half is no whole number of periods.
    weights = np.hanning(halves.shape[1] + 2)[1:-1]
    means = np.average(halves, 1, weights)
    before, now = np.sqrt(np.average((halves[..., 1] - means[:, 1:]) ** 2, 1, weights))
    drag = abs(means[1, 0])
    rises = now > max(EVEN * before, NEGLIGIBLE_RISE * drag)
    falls = before > EVEN * now and now > NEGLIGIBLE_FALL * drag
    return bool(abs(means[1, 0] - means[0, 0]) < STILL * drag and not (rises or falls))


def _only_wanders(drags: np.ndarray) -> bool:
    """Whether the mean moves less between the halves than the drag swings about its trend."""
    before, now = np.array_split(drags, 2)
    steps = np.arange(len(now))
    return bool(abs(now.mean() - before.mean()) < np.std(now - np.polyval(np.polyfit(steps, now, 1), steps)))
