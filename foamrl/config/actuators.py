"""An actuator's settings, and all that sets one kind apart from the others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import model_validator

from foamrl.config.section import Direction, Patch, Point, Positive, Section, Word

KindName = Literal["rotation", "jet", "normal", "tangential", "force"]


@dataclass(frozen=True)
class Kind:
    unit: str
    condition: str
    """Entries of a stock condition for U, or of a stock source. `action` is a Function1."""
    power: Literal["force", "flux"]
    """Whether it works on the fluid by a force, such as the wall's, or by a flux of total pressure."""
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
        condition="type rotatingWallVelocity; origin {centre}; axis {axis}; omega {action}",
        power="force",
        scale=lambda velocity, length, depth: velocity / length,
        kick=1,
        limit=1,
        speed=0.5,
    ),
    "jet": Kind(
        unit="m³/s",
        condition="type flowRateInletVelocity; volumetricFlowRate {action}",
        power="flux",
        scale=lambda velocity, length, depth: velocity * length * depth,
        kick=0.03,
        limit=0.1,
        # The slot is taken to be a hundredth of the body's length.
        speed=100,
    ),
    "normal": Kind(
        unit="m/s",
        condition="type surfaceNormalFixedValue; refValue uniform -1; ramp {action}",
        power="flux",
        scale=lambda velocity, length, depth: velocity,
        kick=0.05,
        limit=0.02,
        speed=1,
    ),
    "tangential": Kind(
        unit="m/s",
        condition="type uniformFixedValue; uniformValue {{ type scale; value {direction}; scale {action} }}",
        power="force",
        scale=lambda velocity, length, depth: velocity,
        kick=0.5,
        limit=1,
        speed=1,
    ),
    "force": Kind(
        unit="m/s²",
        condition="type vectorSemiImplicitSource; volumeMode specific; selectionMode geometric; "
        "selection {{ region {{ action use; source box; box {box}; }} }} "
        "sources {{ U {{ explicit {{ type scale; value {direction}; scale {action} }} implicit none; }} }}",
        power="force",
        scale=lambda velocity, length, depth: velocity**2 / length,
        kick=0.5,
        limit=1,
        speed=1,
    ),
}
Range = tuple[float, float]


class Where(Section):
    angles: Range | None = None
    """Of face centres about `centre`, in degrees from the drag direction towards the lift direction."""
    x: Range | None = None
    """Of face or cell centres, m."""
    y: Range | None = None
    """The same along y."""
    z: Range | None = None
    """The same along z."""

    @property
    def box(self) -> tuple[Range, ...]:
        return tuple(limits or (-1e15, 1e15) for limits in (self.x, self.y, self.z))

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        for name, limits in self:
            if limits and limits[0] >= limits[1]:
                raise ValueError(f"{name} must go from low to high, as in [-10, 10]")
        return self


class Actuator(Section):
    kind: KindName = "rotation"
    """`rotation` (rad/s), `jet` (m³/s), a `normal` or `tangential` velocity (m/s), or a `force` (m/s²)."""
    patch: Patch | None = None
    """The default is the body's first patch."""
    name: Word | None = None
    """Names the action. The default is the patch's name, numbered if it is shared."""
    limit: Positive | None = None
    """Its value at action 1. The default is `system.action_limit`."""
    centre: Point | None = None
    """A point on the axis of rotation, and the origin of `where.angles`, m. The default is the body's."""
    axis: Direction = (0.0, 0.0, 1.0)
    """The axis of rotation."""
    follows: Patch | None = None
    """The name of another actuator. This one then has no action of its own, and takes that one's value."""
    gain: float = 1.0
    """The factor on the value that it follows: -1 gives a pair of jets no net flow."""
    where: Where | None = None
    """The part of the patch that it drives, or the region of a `force`. The default is the whole patch."""
    profile: Literal["uniform", "parabolic"] = "uniform"
    """Across that part. The value of `normal` or `tangential` is the mean speed."""
    direction: Direction | None = None
    """Of a `force`, or of a `tangential` velocity as far as the wall allows. The default is the drag's."""
    balanced: bool = False
    """Whether the mean of all such jets is taken off each, so that they add no fluid."""

    @property
    def is_shaped(self) -> bool:
        """Whether its effect is a stock one times a weight for each face or cell."""
        return bool(self.where) or self.profile != "uniform" or self.kind == "tangential"

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        if self.kind == "force" and (
            not self.where or self.where == Where() or self.where.angles or self.patch
        ):
            raise ValueError("a force needs `where` with ranges of x, y or z, and has no patch or angles")
        for key, given, kinds in [
            ("profile", self.profile != "uniform", ("jet", "normal", "tangential")),
            ("direction", self.direction, ("tangential", "force")),
            ("balanced", self.balanced, ("jet",)),
        ]:
            if given and self.kind not in kinds:
                raise ValueError(f"{key} is only for the kind {' or '.join(kinds)}")
        return self
