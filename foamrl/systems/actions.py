"""The check that every environment makes of an action."""

from typing import Any

import numpy as np

from foamrl.errors import InputError


def checked_action(action: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`action` as float32, clipped to [-1, 1]."""
    try:
        values = np.asarray(action, np.float32)
    except (TypeError, ValueError):
        raise InputError(f"The action must be an array of numbers, not {action!r}.") from None
    if values.shape != shape:
        raise InputError(f"The action has shape {values.shape}; it must have shape {shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"The action is not finite: {values}.")
    return values.clip(-1, 1)
