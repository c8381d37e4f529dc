"""The experiment: every setting of a run, validated."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from foamrl.config.cases import BuiltinFlow, OwnFlow
from foamrl.config.cluster import Slurm
from foamrl.config.learning import Agent, Surrogate
from foamrl.config.objective import Objective
from foamrl.config.section import Index, NonNegative, Section, Word
from foamrl.config.system import Environment, Equation, Recordings, System
from foamrl.config.times import Periods, Time

MAX_EPISODE_STEPS = 100_000
MAX_EPISODE_BYTES = 2 * 10**9
# Each kind of system, by the key that marks it.
SYSTEMS: dict[str, type[System]] = {
    "case": BuiltinFlow,
    "folder": OwnFlow,
    "equation": Equation,
    "environment": Environment,
    "sources": Recordings,
}


def kind_of(system: Any) -> str | None:
    keys = dict(system) if isinstance(system, dict | System) else {}
    return next((key for key in SYSTEMS if key in keys), None)


AnySystem = Annotated[
    Annotated[BuiltinFlow, Tag("case")]
    | Annotated[OwnFlow, Tag("folder")]
    | Annotated[Equation, Tag("equation")]
    | Annotated[Environment, Tag("environment")]
    | Annotated[Recordings, Tag("sources")],
    Discriminator(
        kind_of,
        custom_error_type="system",
        custom_error_message=f"it must be a table with one of: {', '.join(SYSTEMS)}",
    ),
]


class Hardware(Section):
    noise: NonNegative = 0.0
    """Gaussian sensor noise, in standard deviations of each sensor in the uncontrolled flow."""
    dead: tuple[Index, ...] = ()
    """Sensors that read zero, counted from 0."""
    delay: int | float = Field(default=0, ge=0, le=100)
    """Control steps by which readings arrive late. Part of a step interpolates between two readings."""
    lag: NonNegative = 0.0
    """Time constant of the actuator, s."""
    rate_limit: NonNegative = 0.0
    """Fastest change of the action, in units of its limit per s. Zero means no limit."""

    @property
    def transit(self) -> int:
        """How many readings are on their way."""
        return math.ceil(self.delay)


class Collect(Section):
    episodes: int = Field(default=2, ge=1, le=100_000)
    """Episodes of excitation."""
    duration: Time = Periods(6)
    """Length of each, s."""
    signal: Literal["bursts", "random"] = "bursts"
    """`bursts` of sinusoids near the system's frequency, or a `random` action at each step."""
    offset: float = Field(default=1.0, ge=0, le=1)
    """The largest steady action under a burst."""


class Rounds(Section):
    budget: Time = Periods(120)
    """Most simulated time to learn from and to choose a controller with, excitation included, s."""
    limit: int = Field(default=100, ge=1)
    """Most rounds. One round is the paper's offline method."""
    episodes: int = Field(default=1, ge=1, le=1000)
    """Real episodes in each round."""
    scouting: tuple[Time, ...] = ()
    """Episode lengths of any first rounds that train briefly, from warm starts, to find better data, s."""
    effort: float = Field(default=0.5, gt=0, le=1)
    """Share of each network's `steps` that a scouting round takes."""
    duration: Time = Periods(4)
    """Episode length of the other rounds, s."""
    keep: Literal["best", "last"] = "best"
    """`best`: the best full round in the real system. `last`: one more training, from warm starts."""
    exploration: NonNegative = 0.2
    """Standard deviation of the action noise at the start of each episode."""
    patience: int = Field(default=6, ge=1)
    """Full rounds with hardly a better controller after which the run stops. Doubled if scores scatter."""
    goal: dict[str, NonNegative] = Field(default={})
    """Stop when a full round's episodes end with these figures, such as `cl_std`, this near zero."""

    def scouts(self, number: int) -> bool:
        return number < len(self.scouting)

    def duration_of(self, number: int) -> float:
        return self.scouting[number] if self.scouts(number) else self.duration


class Validation(Section):
    episodes: int = Field(default=3, ge=1)
    """Episodes with the controller, and as many without: at most 8 of a flow, or 200 of another system."""
    duration: Time | Literal["auto"] = "auto"
    """Length of each, s. `auto` is four windows, but a flow's ends when it has settled, or after twelve."""
    window: Time = Periods(6)
    """The final stretch that statistics cover, s."""

    @property
    def span(self) -> float:
        """The time that a return covers."""
        return type(self.window)(4 * self.window) if self.duration == "auto" else self.duration


class Experiment(Section):
    name: Word
    """Names the run folder. The default is the file's name."""
    seed: Index = 0
    """Every random choice derives from it."""
    executor: Literal["local", "slurm"] = "local"
    """Where episodes run: `local` or `slurm`."""
    workers: int = Field(default=0, ge=0, le=1024)
    """Local solvers that run at once. Zero means as many as fill the cores."""
    retries: int = Field(default=2, ge=0, le=10)
    """How often an episode is tried again after its solver or job has died."""
    device: Literal["auto", "cpu", "cuda"] = "cpu"
    """Where networks are trained. Only the CPU has fused rollouts. `auto` takes CUDA where there is any."""
    threads: int = Field(default=1, ge=1, le=1024)
    """CPU threads for training. The default networks are too small to gain from more."""
    system: AnySystem
    objective: Objective
    hardware: Hardware = Hardware()
    collect: Collect = Collect()
    surrogate: Surrogate = Surrogate()
    agent: Agent = Agent()
    rounds: Rounds = Rounds()
    validation: Validation = Validation()
    slurm: Slurm = Slurm()

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        quantities = self.system.quantity_names
        figures = [f"{name}_{kind}" for name in quantities for kind in ("mean", "std")]
        for key, names, known in [
            ("objective", self.objective.quantities, quantities),
            ("agent.shaping", self.agent.shaping.quantities, quantities),
            ("rounds.goal", set(self.rounds.goal), [*figures, "action_rms"]),
        ]:
            if unknown := names - set(known):
                raise ValueError(f"{key}: {min(unknown)!r} is not one of {', '.join(known)}")
        if not self.objective.quantities and not self.objective.function:
            raise ValueError("objective: it must weigh at least one quantity")
        if (sensors := self.system.sensor_count) and (problem := self.missing_sensor(sensors)):
            raise ValueError(problem)
        if self.validation.episodes > (most := self.system.MOST_VALIDATION_EPISODES):
            raise ValueError(f"validation.episodes: this system allows at most {most}")
        self._check_durations()
        return self

    def missing_sensor(self, sensors: int) -> str | None:
        """What is wrong, if a setting names a sensor that the system lacks."""
        chosen = {
            "hardware.dead": self.hardware.dead,
            "surrogate.observer.probes": self.surrogate.observer.probes,
        }
        wrong = (key for key, indices in chosen.items() if max(indices, default=0) >= sensors)
        return next((f"{key}: there are {sensors} sensors, counted from 0" for key in wrong), None)

    def _check_durations(self) -> None:
        """Those in periods are checked once they have been put in seconds."""
        window, whole = self.validation.window, self.validation.span
        if isinstance(window, Periods) == isinstance(whole, Periods) and window > whole:
            raise ValueError("validation.window: it cannot exceed validation.duration")
        durations = {
            "collect.duration": self.collect.duration,
            "rounds.duration": self.rounds.duration,
            **{f"rounds.scouting.{index}": value for index, value in enumerate(self.rounds.scouting)},
            "validation.duration": self.validation.span,
            "validation.window": self.validation.window,
        }
        for key, duration in durations.items():
            if isinstance(duration, Periods) or isinstance(self.system.interval, Periods):
                continue
            steps = self.system.steps_in(duration)
            if not 1 <= steps <= MAX_EPISODE_STEPS:
                raise ValueError(
                    f"{key}: {duration:g} s is {steps:,} control steps of {self.system.interval:g} s; "
                    f"it must be from 1 to {MAX_EPISODE_STEPS:,}"
                )
            if steps * self.system.snapshot_bytes > MAX_EPISODE_BYTES:
                raise ValueError(f"{key}: an episode's snapshots would exceed 2 GB; see system.snapshot")
