"""What a system's data looks like. Episodes and models carry it, and models are built from it alone."""

from pydantic import BaseModel


class Action(BaseModel, frozen=True):
    name: str
    unit: str
    low: float
    """The actuator's value at action -1."""
    high: float
    """The actuator's value at action 1."""


class Grid(BaseModel, frozen=True):
    channels: tuple[str, ...]
    shape: tuple[int, ...]
    """(points,) or (ny, nx)."""
    extent: tuple[tuple[float, float], ...]
    """First and last coordinate along each axis of `shape`."""


class Spec(BaseModel, frozen=True):
    sensors: tuple[str, ...]
    actions: tuple[Action, ...]
    field: Grid
    quantities: tuple[str, ...]
    parameters: dict[str, float]
    control_interval: float
    time_scale: float
    """The period of the uncontrolled system's main oscillation."""

    def steps_in(self, periods: float) -> int:
        """Control steps in a number of the system's periods, at least one."""
        return max(1, round(periods * self.time_scale / self.control_interval))
