"""When a flow's episode has gone on for long enough."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import BaseModel

# The share of the drag by which its mean may still move from one window to the next.
STILL = 1.5e-3


class Settling(BaseModel, frozen=True):
    """In control steps."""

    least: int
    window: int

    def watch(self) -> Callable[[dict[str, Any]], bool]:
        """For `rollout`. It looks after the least steps, and then after each further window."""
        drags: list[float] = []

        def enough(info: dict[str, Any]) -> bool:
            drags.append(info["cd"])
            if len(drags) < self.least or (len(drags) - self.least) % self.window:
                return False
            if len(drags) < 2 * self.window:
                return False
            before, now = np.reshape(drags[-2 * self.window :], (2, -1))
            # A flow that keeps swinging has settled when its mean moves by less than the swing.
            return bool(abs(now.mean() - before.mean()) < max(STILL * abs(now.mean()), _swing(now)))

        return enough


def _swing(values: np.ndarray) -> float:
    steps = np.arange(len(values))
    return float(np.std(values - np.polyval(np.polyfit(steps, values, 1), steps))) if len(values) > 2 else 0.0
