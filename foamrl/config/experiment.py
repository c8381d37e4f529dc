"""The experiment: every setting of a run, validated."""

from typing import Literal, Self

from pydantic import Field, model_validator

from foamrl.config.flow import Flow
from foamrl.config.learning import Agent, Surrogate
from foamrl.config.objective import Objective
from foamrl.config.section import Index, NonNegative, Positive, Section, Word

FLOW_QUANTITIES = ("cd", "cl", "power")
MAX_EPISODE_STEPS = 100_000
MAX_EPISODE_BYTES = 2 * 10**9


class Hardware(Section):
    noise: NonNegative = 0.0
    """Gaussian sensor noise, in standard deviations of each sensor in the uncontrolled flow."""
    dead: tuple[Index, ...] = ()
    """Sensors that read zero, counted from 0."""
    delay: int = Field(default=0, ge=0, le=100)
    """Control steps by which readings arrive late."""
    lag: NonNegative = 0.0
    """Time constant of the actuator, s."""
    rate_limit: NonNegative = 0.0
    """Fastest change of the action, in units of its limit per s. Zero means no limit."""


class Collect(Section):
    episodes: int = Field(ge=1, le=100_000)
    """Episodes of excitation."""
    duration: Positive
    """Length of each, s."""


class Rounds(Section):
    budget: Positive
    """Most simulated time to learn from and to choose a controller with, excitation included, s."""
    limit: int = Field(default=100, ge=1)
    """Most rounds. One round is the paper's offline method."""
    episodes: int = Field(default=1, ge=1, le=1000)
    """Real episodes in each round."""
    scouting: tuple[Positive, ...] = ()
    """Episode lengths of the first rounds, s. They train briefly, from warm starts, to find better data."""
    effort: float = Field(default=0.5, gt=0, le=1)
    """Share of each network's `steps` that a scouting round takes."""
    duration: Positive
    """Episode length of the later rounds, s. They train in full, from scratch."""
    exploration: NonNegative = 0.2
    """Standard deviation of the action noise at the start of each episode."""
    patience: int = Field(default=4, ge=1)
    """Rounds without a better controller after which the run stops."""
    goal: dict[str, NonNegative] = Field(default={})
    """Stop when a full round's episodes end with these figures, such as `cl_std`, this near zero."""

    def scouts(self, number: int) -> bool:
        return number < len(self.scouting)

    def duration_of(self, number: int) -> float:
        return self.scouting[number] if self.scouts(number) else self.duration


class Validation(Section):
    episodes: int = Field(ge=1, le=8)
    """Episodes with the controller, and as many without: at most 8."""
    duration: Positive
    """Length of each, s."""
    window: Positive
    """The final stretch that statistics cover, s."""


class Experiment(Section):
    name: Word
    """Names the run folder. The default is the file's name."""
    seed: Index = 0
    """Every random choice derives from it."""
    workers: int = Field(default=0, ge=0, le=1024)
    """Solvers that run at once. Zero means one for each core."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where networks are trained. `auto` takes CUDA where there is any."""
    threads: int = Field(default=1, ge=1, le=1024)
    """CPU threads for training. The default networks are too small to gain from more."""
    system: Flow
    objective: Objective
    hardware: Hardware = Hardware()
    collect: Collect
    surrogate: Surrogate = Surrogate()
    agent: Agent = Agent()
    rounds: Rounds
    validation: Validation

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        flow, sensors = self.system, len(self.system.sensors)
        figures = [f"{name}_{kind}" for name in FLOW_QUANTITIES for kind in ("mean", "std")]
        for key, names, known in [
            ("objective", self.objective.quantities, FLOW_QUANTITIES),
            ("agent.shaping", self.agent.shaping.quantities, FLOW_QUANTITIES),
            ("rounds.goal", set(self.rounds.goal), [*figures, "action_rms"]),
        ]:
            if unknown := names - set(known):
                raise ValueError(f"{key}: {min(unknown)!r} is not one of {', '.join(known)}")
        if not self.objective.quantities:
            raise ValueError("objective: it must weigh at least one quantity")
        chosen = {
            "hardware.dead": self.hardware.dead,
            "surrogate.observer.probes": self.surrogate.observer.probes,
        }
        for key, indices in chosen.items():
            if max(indices, default=0) >= sensors:
                raise ValueError(f"{key}: there are {sensors} sensors, counted from 0")
        if self.surrogate.latent > self.surrogate.cae.features:
            raise ValueError("surrogate.latent: it cannot exceed surrogate.cae.features")
        if self.validation.window > self.validation.duration:
            raise ValueError("validation.window: it cannot exceed validation.duration")

        durations = {
            "collect.duration": self.collect.duration,
            "rounds.duration": self.rounds.duration,
            **{f"rounds.scouting.{index}": value for index, value in enumerate(self.rounds.scouting)},
            "validation.duration": self.validation.duration,
            "validation.window": self.validation.window,
        }
        for key, duration in durations.items():
            steps = flow.steps_in(duration)
            if not 1 <= steps <= MAX_EPISODE_STEPS:
                raise ValueError(
                    f"{key}: {duration:g} s is {steps:,} control steps of {flow.control_interval:g} s; "
                    f"it must be from 1 to {MAX_EPISODE_STEPS:,}"
                )
            if steps * flow.snapshot.size > MAX_EPISODE_BYTES:
                raise ValueError(f"{key}: an episode's snapshots would exceed 2 GB; see system.snapshot")
        return self
