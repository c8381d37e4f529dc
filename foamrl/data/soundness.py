"""Refuse data that can be read, but would teach a controller the wrong thing."""

import re
from pathlib import Path

import numpy as np

from foamrl.config import Objective
from foamrl.config.system import Recordings
from foamrl.data.sensors import DRAG, words
from foamrl.errors import InputError
from foamrl.systems.episode import Episode
from foamrl.systems.spec import Spec

# An action, which goes from -1 to 1, has not moved if it stays within this span, or is noise of this size.
STILL = 0.02


def check_moved(spec: Spec, actions: list[np.ndarray]) -> None:
    """`actions` has those of every source, since some may well be of the uncontrolled system."""
    together = np.vstack(actions)
    for action, column, values in zip(spec.actions, together.T, spec.physical(together).T, strict=True):
        noise = column.std() < min(STILL, np.diff(column).std()) if len(column) > 1 else False
        if np.ptp(column) < STILL or (noise and np.ptp(column) < 10 * STILL):
            raise InputError(
                f"The actuator {action.name} never moves: in all sources it stays from {values.min():.3g} to "
                f"{values.max():.3g}, in a range of {action.low:g} to {action.high:g}. Its effect cannot be "
                "learned. Add data in which it moves, narrow its range, or take it out of system.actions."
            )


def check_drag(source: Path, episode: Episode, config: Recordings, objective: Objective) -> None:
    """Refuse a drag that is measured against the flow: the objective would raise it."""
    for name, column in config.quantities.items():
        is_drag = any(re.fullmatch(DRAG, words(text.rpartition("/")[2])) for text in (name, column))
        if not is_drag or "thrust" in name.casefold() or objective.linear.get(name, 0) <= 0:
            continue
        values = episode.quantity(name)
        # The first half may be a start-up, and strong control may push the drag below zero for a while.
        if (settled := np.nanmedian(values[len(values) // 2 :])) < 0 and np.nanmedian(values) < 0:
            raise InputError(
                f"{source}: the drag {column!r} is negative, about {settled:.3g}, so it is measured "
                f"against the flow, and objective.linear.{name} would raise the true drag. Reverse its sign. "
                "If the body does make thrust, call the quantity `minus_thrust` in system.quantities."
            )
