"""Where a flow's case comes from: the built-in templates, or the user's own folder."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from foamrl.config.flow import Flow
from foamrl.config.section import Patch, Positive, Word
from foamrl.config.system import CASES, Location
from foamrl.config.times import Periods

MESH_LEVELS = {"coarse": 0.7, "default": 1.0, "fine": 1.5}
# Up to this Re a named level is its own factor.
LEVEL_REYNOLDS = 150
PAPER_TIME_STEP = 5e-4
# How many values of a range are simulated.
VALUES = 4
MOST_LAMINAR_REYNOLDS = 2000

# Other characters would end a quoted string, or be expanded in it.
Text = Annotated[str, Field(pattern=r'^[^"\\$#\n]*$', max_length=2000)]
Conditions = dict[Patch, dict[Word, dict[Word, bool | float | tuple[float, float, float] | Text]]]


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("a range must go from low to high")
    return ends


def _values(ends: tuple[float, float]) -> list[float]:
    return [float(f"{ends[0] + (ends[1] - ends[0]) * k / (VALUES - 1):.6g}") for k in range(VALUES)]


Reynolds = Annotated[float, Field(ge=1, le=100_000)]
# A file of the case, and the path of an entry in it.
Entry = Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*:\w[\w/]*$", max_length=200)]


class BuiltinFlow(Flow):
    case: Word
    """The built-in case whose templates are used."""
    reynolds: Reynolds | Annotated[tuple[Reynolds, Reynolds], AfterValidator(_rising)]
    """It sets the viscosity, and is at most 2000 in a laminar case. `[low, high]` is a range."""
    mesh: Literal["coarse", "default", "fine"] | float = "default"
    """`coarse`, `default` or `fine`, which follow Re, or a factor from 0.5 to 4 on the cells each way."""
    solver: Literal["fast", "paper"] = "fast"
    """Solver settings: `fast` or `paper`."""
    max_time_step: Positive
    """Longest `fast` time step on the default mesh up to Re = 100, s."""

    @field_validator("mesh", mode="before")
    @classmethod
    def _known_mesh(cls, mesh: Any) -> Any:
        mesh = mesh.lower() if isinstance(mesh, str) else mesh
        if mesh not in list(MESH_LEVELS) and not (isinstance(mesh, int | float) and 0.5 <= mesh <= 4):
            raise ValueError("must be 'coarse', 'default', 'fine' or a factor from 0.5 to 4")
        return mesh

    @model_validator(mode="after")
    def _is_laminar(self) -> Self:
        if self.highest_reynolds > MOST_LAMINAR_REYNOLDS and not self.turbulent:
            raise ValueError(
                f"reynolds: the case {self.case} is laminar, and takes at most {MOST_LAMINAR_REYNOLDS}"
            )
        return self

    @property
    def turbulent(self) -> bool:
        """Whether the case has a turbulence model, whose wall functions take one mesh at any Re."""
        return (CASES / self.case / "0" / "nut").exists()

    @property
    def highest_reynolds(self) -> float:
        return max(self.reynolds) if isinstance(self.reynolds, tuple) else self.reynolds

    @property
    def members(self) -> tuple[Self, ...]:
        if not isinstance(self.reynolds, tuple):
            return (self,)
        return tuple(self.model_copy(update={"reynolds": value}) for value in _values(self.reynolds))

    @property
    def parameter_values(self) -> dict[str, float]:
        return {"reynolds": self.highest_reynolds}

    @property
    def _resolved_reynolds(self) -> float:
        return 0 if self.turbulent else self.highest_reynolds

    @property
    def refinement(self) -> float:
        """A named level keeps its cells across the boundary layer, whose thickness goes as Re^-1/2."""
        if not isinstance(self.mesh, str):
            return self.mesh
        return round(MESH_LEVELS[self.mesh] * math.sqrt(max(1, self._resolved_reynolds / LEVEL_REYNOLDS)), 2)

    @property
    def time_step(self) -> float:
        """The longest step that suits Re, mesh and solver settings, and divides the control interval."""
        fast = self.max_time_step * (100 / max(self._resolved_reynolds, 100)) ** 0.3
        step = (PAPER_TIME_STEP if self.solver == "paper" else fast) / self.refinement
        if isinstance(self.control_interval, Periods):
            # Few digits, so that the interval made from it gives the very same step again.
            grain = 10.0 ** (math.floor(math.log10(step)) - 2)
            step = math.floor(step / grain + 1e-9) * grain
        else:
            step = self.control_interval / math.ceil(self.control_interval / step - 1e-9)
        return float(f"{step:.13g}")


class OwnFlow(Flow):
    folder: Location
    """An OpenFOAM case, from the experiment's folder. It is only read."""
    start: float | None = None
    """The time folder to start from. The default is the latest."""
    functions: tuple[Word, ...] = ()
    """The case's function objects to keep running, such as one that transports a scalar."""
    conditions: Conditions = Field(default={})
    """By patch and field, entries that replace those of the case's boundary conditions."""
    parameters: dict[Entry, float | Annotated[tuple[float, float], AfterValidator(_rising)]] = Field(
        default={}
    )
    """Numbers to set in the copy, as `"constant/transportProperties:nu" = 0.01`. One may be `[low, high]`."""

    @model_validator(mode="after")
    def _one_range(self) -> Self:
        if sum(isinstance(value, tuple) for value in self.parameters.values()) > 1:
            raise ValueError("parameters: only one can be a range")
        return self

    @property
    def members(self) -> tuple[Self, ...]:
        for name, ends in self.parameters.items():
            if isinstance(ends, tuple):
                each = (self.parameters | {name: value} for value in _values(ends))
                return tuple(self.model_copy(update={"parameters": values}) for values in each)
        return (self,)

    @property
    def parameter_values(self) -> dict[str, float]:
        return {name: value for name, value in self.parameters.items() if not isinstance(value, tuple)}
