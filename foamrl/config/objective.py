"""A cost in terms of named quantities."""

from pydantic import Field

from foamrl.config.section import NonNegative, Section


class Objective(Section):
    linear: dict[str, float] = Field(default={})
    """Cost weights of quantities, by name: `cd`, `cl`, `power`."""
    absolute: dict[str, float] = Field(default={})
    """Cost weights of their absolute values."""
    square: dict[str, float] = Field(default={})
    """Cost weights of their squares."""
    action: NonNegative = 0.0
    """Cost weight of the squared action."""
    window: int = Field(default=1, ge=1, le=1000)
    """Control steps over which the quantities are averaged first."""

    @property
    def quantities(self) -> set[str]:
        return {*self.linear, *self.absolute, *self.square}
