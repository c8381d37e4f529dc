"""The `[system]` section of any flow: its body, actuators and sensors."""

import math
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from foamrl.config.actuators import KINDS, Actuator, KindName
from foamrl.config.section import Direction, Patch, Point, Positive, Section, Word
from foamrl.config.system import Snapshot, System
from foamrl.config.times import Periods, Time

MAX_SENSORS = 3000
DRAFT_CHOICES = ("auto", "off")
# The cosine of 89.4 degrees, which allows for directions that are typed with two digits.
PERPENDICULAR = 0.01


class Body(Section):
    patches: tuple[Patch, ...] = Field(min_length=1)
    """Patches on which `cd` and `cl` are measured."""
    centre: Point
    """The body's centre, m."""
    length: Positive
    """Reference length of the force coefficients and Re, m."""
    velocity: Positive
    """Reference velocity of the force coefficients and Re, m/s."""
    depth: Positive
    """The reference area over `length`: the span, or the thickness of a 2-D mesh, m."""
    drag: Direction = (1.0, 0.0, 0.0)
    """The direction of `cd`: downstream."""
    lift: Direction = (0.0, 1.0, 0.0)
    """The direction of `cl`, perpendicular to `drag`."""
    partial: bool = False
    """Whether `patches` are meant to be only a part of a closed surface."""

    def size_of(self, kind: KindName) -> float:
        """The natural size of an actuator on this body, in its own unit."""
        return KINDS[kind].scale(self.velocity, self.length, self.depth)

    @model_validator(mode="after")
    def _directions_are_perpendicular(self) -> Self:
        if abs(cosine := sum(a * b for a, b in zip(self.drag, self.lift, strict=True))) > PERPENDICULAR:
            angle = math.degrees(math.acos(max(-1, min(cosine, 1))))
            raise ValueError(f"drag and lift must be perpendicular, and are {angle:.3g} degrees apart")
        return self


class Sensors(Section):
    field: Word = "p"
    """Any scalar or vector field of the solver, `vorticity` or `Q`."""
    components: tuple[Literal["x", "y", "z"], ...] = ()
    """Of a vector field. For `U` the default is all three."""
    at: tuple[Point, ...] = Field(min_length=1, max_length=1000)
    """Positions, m."""
    patch: Patch | None = None
    """Read the nearest face of this patch, not the flow."""

    @property
    def parts(self) -> tuple[str, ...]:
        return self.components or (("x", "y", "z") if self.field == "U" else ("",))


class Flow(System):
    MOST_VALIDATION_EPISODES: ClassVar[int] = 8

    control_interval: Time = Periods(0.12)
    """Time between actions, s."""
    action_limit: Positive | None = None
    """The value at action 1 of each actuator that has no `limit`."""
    actuators: tuple[Actuator, ...] = Field(default=(Actuator(name="omega"),), max_length=100)
    """A list of tables. The default turns the body."""
    probes: tuple[Point, ...] = Field(default=(), max_length=1000)
    """Sensor positions in the flow, [x, y] or [x, y, z] in m, at most 1000."""
    probe_field: Word = "p"
    """The field that the probes read. `U` gives three sensors a probe."""
    sensors: tuple[Sensors, ...] = ()
    """A list of tables: more sensors, which come after the probes."""
    averaged: bool = False
    """Whether each sensor reads its mean over the last control interval, as through an averaging filter."""
    segments: int = Field(default=1, ge=1, le=64)
    """Alike parts of the span that share one policy. Sensors and actuators are listed part by part."""
    forces: dict[Word, tuple[Patch, ...]] = Field(default={})
    """More sets of patches by name. Each gives the quantities `NAME_cd` and `NAME_cl`."""
    spin_up: Positive = 300
    """Most time that the flow gets to become steady or periodic, in body lengths over the velocity."""
    period: Positive | None = None
    """Replaces the period measured from the lift, s. A steady flow has 3.3 lengths over the velocity."""
    draft: str | float = "auto"
    """What `run` learns on: `auto`, `off`, a cheaper case's folder, or a built-in flow's `mesh` factor."""
    ranks: int = Field(default=1, ge=1, le=4096)
    """MPI ranks of each episode's solver."""
    stall_seconds: Positive = 600
    """Wall time after which a solver that has not answered is ended."""
    body: Body
    snapshot: Snapshot

    @field_validator("draft")
    @classmethod
    def _known_draft(cls, draft: str | float) -> str | float:
        if isinstance(draft, str):
            return (
                draft.lower() if draft.lower() in DRAFT_CHOICES else str(Path(draft).expanduser().absolute())
            )
        if "mesh" not in cls.model_fields or not 0.5 <= draft <= 4:
            raise ValueError("a number must be from 0.5 to 4, and is only for a built-in flow")
        return draft

    @property
    def interval(self) -> float:
        return self.control_interval

    @property
    def parameter_values(self) -> dict[str, float]:
        """Of one member."""
        return {}

    @property
    def quantity_names(self) -> tuple[str, ...]:
        return ("cd", "cl", "power", *(f"{name}_{part}" for name in self.forces for part in ("cd", "cl")))

    @property
    def sensor_groups(self) -> tuple[Sensors, ...]:
        return (
            (Sensors(field=self.probe_field, at=self.probes), *self.sensors) if self.probes else self.sensors
        )

    @property
    def sensor_places(self) -> list[tuple[str, tuple[float, ...]]]:
        """What each sensor reads and where: group by group, then component by component."""
        groups = self.sensor_groups
        return [(group.field + part, at) for group in groups for part in group.parts for at in group.at]

    @property
    def sensor_count(self) -> int:
        return len(self.sensor_places)

    @property
    def snapshot_bytes(self) -> int:
        return self.snapshot.size

    def patch_of(self, actuator: Actuator) -> str:
        return actuator.patch or self.body.patches[0]

    def name_of(self, actuator: Actuator) -> str:
        """Those without a name that share a patch are numbered."""
        place = "force" if actuator.kind == "force" else self.patch_of(actuator)
        alike = [a for a in self.actuators if not a.name and self._site(a) == self._site(actuator)]
        return actuator.name or (f"{place}{alike.index(actuator)}" if len(alike) > 1 else place)

    def _site(self, actuator: Actuator) -> str | None:
        return None if actuator.kind == "force" else self.patch_of(actuator)

    def has_patch_to_itself(self, actuator: Actuator) -> bool:
        """Whether it drives all of a patch, alone and as a stock condition does."""
        sites = list(map(self._site, self.actuators))
        return not actuator.is_shaped and sites.count(self._site(actuator)) == 1

    @property
    def leaders(self) -> dict[str, Actuator]:
        """The actuators that have an action of their own, by name."""
        return {self.name_of(actuator): actuator for actuator in self.actuators if not actuator.follows}

    def limit_of(self, actuator: Actuator) -> float:
        return actuator.limit or self.action_limit or 0.0

    @property
    def linkage(self) -> list[list[float]]:
        """[actuators, actions]: each actuator's value per unit of each leader's."""
        balanced = [name for name, actuator in self.leaders.items() if actuator.balanced]
        return [
            [
                (actuator.gain if actuator.follows else 1.0)
                * (name == (actuator.follows or self.name_of(actuator)))
                - (1 / len(balanced) if actuator.balanced and name in balanced else 0)
                for name in self.leaders
            ]
            for actuator in self.actuators
        ]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if not 1 <= self.sensor_count <= MAX_SENSORS:
            raise ValueError(f"system.probes and system.sensors must give from 1 to {MAX_SENSORS} sensors")
        names = list(map(self.name_of, self.actuators))
        places = [repr((self.patch_of(a), a.kind, a.where, a.axis, a.direction)) for a in self.actuators]
        for marks in (names, places):
            if twice := [name for name, mark in zip(names, marks, strict=True) if marks.count(mark) > 1]:
                raise ValueError(
                    f"actuators: two of them have the name, or the kind and place, of {twice[0]!r}"
                )
        if sum(actuator.balanced for actuator in self.actuators) == 1:
            raise ValueError("actuators: one jet alone cannot be balanced")
        for actuator in self.actuators:
            name = self.name_of(actuator)
            if not actuator.follows:
                if not self.limit_of(actuator) or actuator.gain != 1:
                    raise ValueError(f"actuators: {name!r} follows no other, so it needs a limit and no gain")
            elif actuator.follows not in self.leaders:
                raise ValueError(f"actuators: {name!r} can follow only one of: {', '.join(self.leaders)}")
            elif actuator.balanced or self.leaders[actuator.follows].balanced:
                raise ValueError(f"actuators: {name!r} follows another, so neither can be balanced")
            elif actuator.limit:
                raise ValueError(f"actuators: {name!r} follows another, so it takes a gain and no limit")
        return self

    @model_validator(mode="after")
    def _segments_are_alike(self) -> Self:
        def flat(at: tuple[float, ...]) -> list[float]:
            return [at[axis] for axis in self.snapshot.axes] if len(at) == 3 else list(at)

        rows: list[list[object]] = [[flat(at) for at in group.at] for group in self.sensor_groups]
        rows.append([(a.kind, self.limit_of(a), a.profile) for a in self.leaders.values()])
        if any(row != row[: len(row) // self.segments] * self.segments for row in rows):
            raise ValueError(
                f"segments: each list of sensors, and that of the actuators, must be {self.segments} runs "
                "that differ only along the span"
            )
        return self
