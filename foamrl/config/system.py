"""The `[system]` section of what is not a flow: an equation, a Gymnasium environment, or recorded data."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from foamrl.config.section import Index, Positive, Section
from foamrl.config.times import Periods

_PACKAGE = Path(__file__).parents[1]
# A wheel has the cases inside the package, a checkout beside it.
CASES = _PACKAGE / "cases" if (_PACKAGE / "cases").is_dir() else _PACKAGE.parent / "cases"

Location = Annotated[str, Field(min_length=1), AfterValidator(lambda p: str(Path(p).expanduser().absolute()))]
GridPoints = Annotated[int, Field(ge=4, le=512)]


class Snapshot(Section):
    x: tuple[float, float]
    """First and last coordinate of the window along the plane's first axis, m."""
    y: tuple[float, float]
    """The same along its second axis, m."""
    points: tuple[GridPoints, GridPoints] = (64, 32)
    """Grid points along each, at most 512."""
    plane: Literal["xy", "xz", "yz"] = "xy"
    """The plane of the window, and of positions that have two coordinates."""
    at: float | None = None
    """The plane's third coordinate, m. The default is the middle of the mesh."""
    planes: int = Field(default=1, ge=1, le=64)
    """With more than one, a live flow is sampled in the middle of as many equal slabs of the mesh."""

    @property
    def axes(self) -> tuple[int, int]:
        return "xyz".index(self.plane[0]), "xyz".index(self.plane[1])

    @property
    def size(self) -> int:
        """Bytes of one snapshot: three channels of float32 for each plane."""
        return 3 * 4 * self.planes * self.points[0] * self.points[1]

    @model_validator(mode="after")
    def _edges_rise(self) -> Self:
        if self.x[0] >= self.x[1] or self.y[0] >= self.y[1]:
            raise ValueError("x and y must each go from low to high")
        return self


class System(Section):
    """What every kind of system can say of itself before it is set up."""

    MOST_VALIDATION_EPISODES: ClassVar[int] = 200

    @property
    def interval(self) -> float:
        """The control interval."""
        raise NotImplementedError

    @property
    def quantity_names(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def sensor_count(self) -> int | None:
        """None where only the system itself can tell."""
        return None

    @property
    def snapshot_bytes(self) -> int:
        return 0

    @property
    def members(self) -> tuple[Self, ...]:
        """One system for each value of a parameter's range, or else this one."""
        return (self,)

    def steps_in(self, duration: float) -> int:
        """The whole number of control steps nearest to `duration` seconds."""
        assert not isinstance(duration, Periods) and not isinstance(self.interval, Periods)
        return round(duration / self.interval)


class Equation(System):
    # Grid points, control interval and quantities.
    FACTS: ClassVar[dict[str, tuple[int, float, tuple[str, ...]]]] = {
        "burgers": (150, 0.5, ("error",)),
        "ks": (64, 0.25, ("cost", "cost_eq14")),
    }

    equation: Literal["burgers", "ks"]
    """`burgers`, or `ks` for Kuramoto-Sivashinsky."""
    sensors: Annotated[int, Field(ge=0)] | tuple[Index, ...] = 0
    """A number of evenly spaced sensors, or a list of grid points counted from 0. Zero means every point."""

    @property
    def points(self) -> int:
        return self.FACTS[self.equation][0]

    @property
    def interval(self) -> float:
        return self.FACTS[self.equation][1]

    @property
    def quantity_names(self) -> tuple[str, ...]:
        return self.FACTS[self.equation][2]

    @property
    def sensor_points(self) -> list[int]:
        if isinstance(self.sensors, tuple):
            return list(self.sensors)
        count = self.sensors or self.points
        return [index * self.points // count for index in range(count)]

    @property
    def sensor_count(self) -> int:
        return len(self.sensor_points)

    @model_validator(mode="after")
    def _sensors_are_on_the_grid(self) -> Self:
        highest = (
            max(self.sensors, default=self.points) if isinstance(self.sensors, tuple) else self.sensors - 1
        )
        if highest >= self.points:
            raise ValueError(f"sensors: the grid has {self.points} points, counted from 0")
        return self


class Environment(System):
    environment: str
    """The id of a Gymnasium environment with Box spaces. `module:id` imports the module first."""
    arguments: dict[str, Any] = Field(default={})
    """Keywords for `gymnasium.make`."""
    period: Positive = 10
    """The time scale of its dynamics, in steps. Every time of such an experiment is in steps."""

    @property
    def interval(self) -> float:
        return 1.0

    @property
    def quantity_names(self) -> tuple[str, ...]:
        return ("reward",)


class Recordings(System):
    sources: tuple[Location, ...] = Field(min_length=1, max_length=10_000)
    """CSV logs, arrays, episodes or OpenFOAM cases, from the experiment's folder. `*` matches many."""
    control_interval: Positive
    """Time between actions, s. The data are resampled to it."""
    time: str = "time"
    """The column of times."""
    sensors: tuple[str, ...] = Field(default=(), max_length=1000)
    """The columns of sensor readings; `*` matches many. The default is chosen from the other columns."""
    actions: dict[str, tuple[float, float]] = Field(default={})
    """Each actuator's column, with its lowest and highest value."""
    quantities: dict[str, str] = Field(min_length=1)
    """Each quantity's name, such as `cd` or `cl`, with its column."""
    held: bool = False
    """Whether a row's action is the command given at that time, not the value reached by then."""
    readings: Literal["auto", "mean", "instant"] = "auto"
    """The `mean` over the last control interval, or the `instant` value. `auto` averages faster logs."""
    period: Positive | None = None
    """The period of the uncontrolled system, s. The default is that of the sensors' strongest frequency."""
    snapshot: Snapshot | None = None
    """The window to sample from OpenFOAM fields, or that the arrays of an `.npz` file cover."""

    @property
    def interval(self) -> float:
        return self.control_interval

    @property
    def quantity_names(self) -> tuple[str, ...]:
        return tuple(self.quantities)

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        if wrong := [name for name, (low, high) in self.actions.items() if low >= high]:
            raise ValueError(f"actions: the range of {wrong[0]!r} must go from low to high")
        if self.snapshot and self.snapshot.planes > 1:
            raise ValueError("snapshot.planes: recorded data are read on one plane")
        return self
