"""The `[system]` section: a templated pimpleFoam case."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from foamrl.config.section import Positive, Section, Word

MESH_LEVELS = {"coarse": 0.7, "default": 1.0, "fine": 1.5}
PAPER_TIME_STEP = 5e-4

GridPoints = Annotated[int, Field(ge=4, le=512)]


class Body(Section):
    patches: tuple[Word, ...] = Field(min_length=1)
    """Patches on which forces are measured."""
    centre: tuple[float, float]
    """Centre of rotation, m."""
    length: Positive
    """Reference length of the force coefficients and Re, m."""
    velocity: Positive
    """Reference velocity of the force coefficients and Re, m/s."""
    depth: Positive
    """Thickness of the one-cell mesh, m."""


class Snapshot(Section):
    x: tuple[float, float]
    """Left and right edge of the window, m."""
    y: tuple[float, float]
    """Bottom and top edge of the window, m."""
    points: tuple[GridPoints, GridPoints]
    """Grid points along x and y, at most 512 each."""

    @property
    def size(self) -> int:
        """Bytes in one snapshot of three channels."""
        return 3 * 4 * self.points[0] * self.points[1]

    @model_validator(mode="after")
    def _edges_rise(self) -> Self:
        if self.x[0] >= self.x[1] or self.y[0] >= self.y[1]:
            raise ValueError("x and y must each go from low to high")
        return self


class Flow(Section):
    case: Word
    """The built-in case whose templates are used."""
    reynolds: float = Field(ge=1, le=2000)
    """Reynolds number, from 1 to 2000. It sets the viscosity."""
    mesh: Literal["coarse", "default", "fine"] | float = "default"
    """`coarse`, `default`, `fine`, or a factor from 0.5 to 4 on the cells in each direction."""
    solver: Literal["fast", "paper"] = "fast"
    """Solver settings: `fast` or `paper`."""
    max_time_step: Positive
    """Longest `fast` time step on the default mesh up to Re = 100, s."""
    probes: tuple[tuple[float, float], ...] = Field(min_length=1, max_length=1000)
    """Sensor positions [x, y] in m, at most 1000."""
    probe_field: Word = "p"
    """The field that the probes read. `U` gives three sensors a probe."""
    control_interval: Positive
    """Time between actions, s."""
    action_limit: Positive
    """Rotation rate at action 1, rad/s."""
    stall_seconds: Positive = 600
    """Wall time after which a solver that has not answered is ended."""
    body: Body
    snapshot: Snapshot

    @field_validator("mesh", mode="before")
    @classmethod
    def _known_mesh(cls, mesh: Any) -> Any:
        if mesh not in list(MESH_LEVELS) and not (isinstance(mesh, int | float) and 0.5 <= mesh <= 4):
            raise ValueError("must be 'coarse', 'default', 'fine' or a factor from 0.5 to 4")
        return mesh

    @property
    def sensors(self) -> tuple[str, ...]:
        components = ("Ux", "Uy", "Uz") if self.probe_field == "U" else (self.probe_field,)
        return tuple(f"{name}({x:g}, {y:g})" for name in components for x, y in self.probes)

    @property
    def refinement(self) -> float:
        return MESH_LEVELS[self.mesh] if isinstance(self.mesh, str) else self.mesh

    @property
    def time_step(self) -> float:
        """The longest step that suits Re, mesh and solver settings, and divides the control interval."""
        fast = self.max_time_step * min(1.0, (100 / self.reynolds) ** 0.3)
        longest = (PAPER_TIME_STEP if self.solver == "paper" else fast) / self.refinement
        return self.control_interval / math.ceil(self.control_interval / longest - 1e-9)

    def steps_in(self, duration: float) -> int:
        """The whole number of control steps nearest to `duration` seconds."""
        return round(duration / self.control_interval)
