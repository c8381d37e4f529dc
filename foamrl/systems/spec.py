"""What a system's data looks like. Episodes and models carry it, and models are built from it alone."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from foamrl.config.system import Snapshot

FLOW_CHANNELS = ("u", "v", "p")


class Action(BaseModel, frozen=True):
    name: str
    unit: str
    low: float
    """The actuator's value at action -1."""
    high: float
    """The actuator's value at action 1."""


class Signal(BaseModel, frozen=True):
    """sin(2 pi t / period + phase): what a controller knows without measuring it."""

    name: str
    period: float
    phase: float = 0.0


class Grid(BaseModel, frozen=True):
    channels: tuple[str, ...]
    shape: tuple[int, ...]
    """(points,) or (ny, nx)."""
    extent: tuple[tuple[float, float], ...]
    """First and last coordinate along each axis of `shape`."""
    plane: str = "xy"

    @classmethod
    def of(cls, window: Snapshot) -> Self:
        """Of a flow's snapshots."""
        shape, extent = window.points[::-1], (window.y, window.x)
        channels = tuple(f"{name}{plane or ''}" for plane in range(window.planes) for name in FLOW_CHANNELS)
        return cls(channels=channels, shape=shape, extent=extent, plane=window.plane)

    @property
    def coordinates(self) -> list[np.ndarray]:
        return [np.linspace(*ends, points) for ends, points in zip(self.extent, self.shape, strict=True)]


class Reflection(BaseModel, frozen=True):
    """Value k of a mirror image is `signs[k]` times value `sources[k]` of the original."""

    sources: tuple[int, ...]
    signs: tuple[float, ...]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values[..., list(self.sources)] * np.array(self.signs, values.dtype)


class Mirror(BaseModel, frozen=True):
    """The symmetry of a flow about the middle of its snapshots' second axis."""

    sensors: Reflection
    actions: Reflection
    quantities: Reflection


class Row(BaseModel, frozen=True):
    """Alike segments of a span. Each order lists the values as they are seen from one of the segments."""

    sensors: tuple[tuple[int, ...], ...]
    actions: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, segments: int, groups: list[int], actions: int) -> Self:
        """`groups` has the length of each run of sensors that goes along the span."""

        def orders(sizes: list[int]) -> tuple[tuple[int, ...], ...]:
            runs = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
            return tuple(
                tuple(np.concatenate([np.roll(run, -k * len(run) // segments) for run in runs]).tolist())
                for k in range(segments)
            )

        return cls(sensors=orders(groups), actions=orders([actions]))


class BaseFlow(BaseModel, frozen=True):
    """What the steady flow, and pulses of the actuators on it, have shown."""

    time: float
    """The flow that this took, with an iteration of the steady solver as a time step."""
    shedding: tuple[tuple[float, ...], ...] = ()
    """The quantities over a few periods without control."""
    steady: tuple[float, ...] = ()
    """The quantities of the steady flow. Empty if it was not found, and then the rest is too."""
    authority: tuple[float, ...] = ()
    """For each action, the amplitude that moves the flow about as much as it moves by itself; at most 1."""
    mirror: Mirror | None = None


class Spec(BaseModel, frozen=True):
    sensors: tuple[str, ...]
    actions: tuple[Action, ...]
    field: Grid | None
    quantities: tuple[str, ...]
    parameters: dict[str, float]
    control_interval: float
    time_scale: float
    """The period of the uncontrolled system's main oscillation."""
    signals: tuple[Signal, ...] = ()
    positions: tuple[tuple[float, ...], ...] = ()
    """Of the sensors on the field's axes, x first, where they are known."""
    time_unit: str = "s"
    averaged: bool = False
    """Whether a reading is the sensor's mean over the last control interval, not its value at the end."""
    spread: tuple[float, ...] = ()
    """Each sensor's standard deviation without control, where it has been measured."""
    base: BaseFlow | None = None
    row: Row | None = None
    draft: str = ""
    """What a flow was simulated on, if not on the case's own mesh and settings."""

    @property
    def authority(self) -> np.ndarray:
        """[actions]: the unit of excitation and exploration, and of the actions that networks are given."""
        return np.array((self.base and self.base.authority) or [1] * len(self.actions), np.float32)

    @property
    def known_units(self) -> np.ndarray:
        return np.concatenate([self.authority, np.ones(len(self.signals), np.float32)])

    @property
    def mirror(self) -> Mirror | None:
        return self.base.mirror if self.base else None

    @property
    def known(self) -> int:
        """How many values are known at each step without being measured: the actions, then the signals."""
        return len(self.actions) + len(self.signals)

    def steps_in(self, periods: float) -> int:
        """Control steps in a number of the system's periods, at least one."""
        return max(1, round(periods * self.time_scale / self.control_interval))

    def signals_at(self, time: np.ndarray | float) -> np.ndarray:
        """[..., signals]"""
        rates = [2 * np.pi / signal.period for signal in self.signals]
        return np.sin(np.multiply.outer(time, rates) + [signal.phase for signal in self.signals])

    @property
    def action_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """An actuator's value is the first of these, plus the second times its action."""
        low, high = np.array([(action.low, action.high) for action in self.actions]).reshape(-1, 2).T
        return (high + low) / 2, (high - low) / 2

    @property
    def rest(self) -> np.ndarray:
        """[actions]: no control, which is each actuator at zero, or as near as it goes."""
        return self.normalised(np.zeros(len(self.actions))).clip(-1, 1).astype(np.float32)

    def physical(self, action: np.ndarray) -> np.ndarray:
        """[..., actions] from [-1, 1] to the actuators' units."""
        middle, reach = self.action_scale
        return middle + reach * action

    def normalised(self, values: np.ndarray) -> np.ndarray:
        middle, reach = self.action_scale
        return (values - middle) / reach
