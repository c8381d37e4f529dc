"""A cost in terms of named quantities."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import Field

from foamrl.config.section import NonNegative, Section

RewardFunction = Callable[[Mapping[str, Any], Any], Any]
"""Quantities by name, each [...], and the action, [..., actions], to the reward, [...]. All are tensors."""


class Objective(Section):
    linear: dict[str, float] = Field(default={})
    """Cost weights of quantities, by name: for a flow `cd`, `cl` and `power`."""
    absolute: dict[str, float] = Field(default={})
    """Cost weights of their absolute values."""
    square: dict[str, float] = Field(default={})
    """Cost weights of their squares."""
    action: NonNegative = 0.0
    """Cost weight of the squared action."""
    window: int = Field(default=1, ge=1, le=1000)
    """Control steps over which the quantities are averaged first."""
    function: str = ""
    """Marks an objective that was given as a Python function. foamrl sets it."""

    @property
    def quantities(self) -> set[str]:
        return {*self.linear, *self.absolute, *self.square}
