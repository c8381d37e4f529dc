"""All that sets one kind of actuator apart from the others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

KindName = Literal["rotation", "jet", "normal"]


@dataclass(frozen=True)
class Kind:
    unit: str
    condition: str
    """Entries of a stock condition for U. The last lacks its value, which is the action as a Function1."""
    power: Literal["shear", "flux"]
    """Whether it works on the fluid through the wall's stress, or through a flux of total pressure."""
    scale: Callable[[float, float, float], float]
    """Its natural size, from the body's velocity, length and depth. The next two are in this unit."""
    kick: float
    """The swing that starts the shedding."""
    limit: float
    """The limit that `init` proposes."""
    speed: float
    """How fast it drives the fluid at its natural size, over the body's velocity."""


KINDS: dict[KindName, Kind] = {
    "rotation": Kind(
        unit="rad/s",
        condition="type rotatingWallVelocity; origin {centre}; axis {axis}; omega",
        power="shear",
        scale=lambda velocity, length, depth: velocity / length,
        kick=1,
        limit=1,
        speed=0.5,
    ),
    "jet": Kind(
        unit="m³/s",
        condition="type flowRateInletVelocity; volumetricFlowRate",
        power="flux",
        scale=lambda velocity, length, depth: velocity * length * depth,
        kick=0.03,
        limit=0.1,
        # The slot is taken to be a hundredth of the body's length.
        speed=100,
    ),
    "normal": Kind(
        unit="m/s",
        condition="type surfaceNormalFixedValue; refValue uniform -1; ramp",
        power="flux",
        scale=lambda velocity, length, depth: velocity,
        kick=0.05,
        limit=0.02,
        speed=1,
    ),
}
