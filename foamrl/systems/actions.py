"""The check that every environment makes of what it is given."""

from typing import Any

import numpy as np

from foamrl.errors import InputError


def checked_array(name: str, given: Any, shape: tuple[int, ...], kind: type) -> np.ndarray:
    try:
        values: np.ndarray = np.asarray(given, kind)
    except TypeError, ValueError:
        raise InputError(f"The {name} must be an array of numbers, not {given!r}.") from None
    if values.shape != shape:
        raise InputError(f"The {name} has shape {values.shape}; it must have shape {shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"The {name} is not finite: {values}.")
    return values


def checked_action(action: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`action` as float32, clipped to [-1, 1]."""
    return np.minimum(np.maximum(checked_array("action", action, shape, np.float32), -1), 1)
