"""What a run folder knows of its contents. Paths are from the run folder. docs/formats.md has the files."""

from typing import Any

from pydantic import BaseModel

from foamrl.config import Experiment, load_experiment
from foamrl.config.upgrades import without_removed
from foamrl.runs.policies import AnyPolicy
from foamrl.storage import key_of

LEDGER, LEDGER_VERSION = "run.json", 2
Settings = dict[str, Any]
"""Sections of an experiment as plain JSON, so that a record still reads when the schema has moved on."""
CONDITIONS = ("system", "objective", "hardware", "validation", "seed")
LEARNING = ("collect", "rounds", "surrogate", "agent")


def settings_of(experiment: Experiment, *sections: str) -> Settings:
    """All of them, if none is named."""
    return experiment.model_dump(mode="json", include=set(sections) or None, exclude_none=True)


def changes(before: Settings, after: Settings, prefix: str = "") -> Settings:
    """The dotted keys that differ, with their values in `after`."""
    found: Settings = {}
    for key in before | after:
        old, new = before.get(key), after.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            found |= changes(old, new, f"{prefix}{key}.")
        # A draft is only learned on.
        elif old != new and prefix + key != "system.draft":
            found[prefix + key] = new
    return found


class Round(BaseModel, frozen=True):
    number: int
    real_time: float
    """Simulated time used up to and with this round's episodes."""
    predicted_return: float
    real_return: float
    steps: int
    """How many both returns are summed over."""
    score: float
    """How the controller was judged in the real system: higher is better."""
    errors: dict[str, float]
    """Of this round's surrogate on this round's episodes, which it had not seen."""
    scouting: bool = False
    diverged: bool = False
    chosen: bool = False


class Data(BaseModel, frozen=True):
    """Episodes that belong together. Each file's `origin` says what made it."""

    excitation: tuple[str, ...] = ()
    on_policy: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    """Those that showed that a draft's controller needed correcting. They count, but are not fitted to."""
    system: str = ""
    """The key of the live system that they are to give a controller for, where it is known."""
    settings: Settings = {}
    """`collect` and `rounds`, as they were when episodes were last made by each."""
    rounds: tuple[Round, ...] = ()

    @property
    def episodes(self) -> tuple[str, ...]:
        return (*self.excitation, *self.on_policy)

    @property
    def spent(self) -> tuple[str, ...]:
        """Every episode that counts as flow used."""
        return (*self.episodes, *self.checks)


class SurrogateRecord(BaseModel, frozen=True):
    file: str
    """Its header's `origin` has the inputs and the code."""
    episodes: tuple[str, ...]
    settings: Settings
    errors: dict[str, float]


class ControllerRecord(BaseModel, frozen=True):
    """A finished controller, with all that its results say of how it was made."""

    policy: AnyPolicy | None
    """None only while a run is described that has no controller."""
    method: str
    """A learner, a baseline, or the name of a policy."""
    given: bool = False
    """Whether it was made elsewhere."""
    experiment: Settings
    """The settings that made it, and the conditions that it is for."""
    data: Data
    surrogate: SurrogateRecord | None
    stopped: str = ""
    """Why the rounds ended."""
    usage: dict[str, Any]
    """The keys of `results.json` that describe the data."""

    @property
    def conditions(self) -> Settings:
        return {name: self.experiment[name] for name in CONDITIONS}

    def restored(self, changed: Settings | None = None) -> Experiment:
        return load_experiment(without_removed(self.experiment) | (changed or {}))

    @property
    def key(self) -> str:
        made_by = [self.experiment.get(name) for name in LEARNING]
        return key_of(
            self.policy, self.method, self.data.system, self.data.episodes, self.conditions, made_by
        )


class ValidationRecord(BaseModel, frozen=True):
    controller: int
    folder: str
    """It holds the `results.json`."""
    changes: Settings
    """How the conditions differ from the controller's own."""


class Ledger(BaseModel, frozen=True):
    """`run.json`. The lists only grow, and the rest points to what the next command starts from."""

    format_version: int = LEDGER_VERSION
    controllers: tuple[str, ...] = ()
    """The keys of their records. A controller's number is its place here, from 1."""
    validations: tuple[ValidationRecord, ...] = ()
    current: int | None = None
    data: Data = Data()
    surrogate: SurrogateRecord | None = None
    settings: str = ""
    """A digest of `experiment.toml` as foamrl wrote it, which tells whether it has been edited."""
    seconds: dict[str, float] = {}
    """Wall time by stage, summed over every command run in this folder."""
