"""What every real system offers: a description of itself, and Gymnasium environments."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from foamrl.config import Objective
from foamrl.foam.draft import Draft
from foamrl.systems.actions import checked_action
from foamrl.systems.objective import reward
from foamrl.systems.spec import Spec

NO_FIELD = np.zeros(0, np.float32)
STEADY = "steady"
"""As the start of an episode: the steady flow."""


@dataclass(frozen=True)
class Measurement:
    time: float
    sensors: np.ndarray
    field: np.ndarray
    quantities: np.ndarray
    terminated: bool = False
    truncated: bool = False


class LiveEnv(gymnasium.Env[np.ndarray, np.ndarray], ABC):
    """The observation is the sensors, then the signals. `info` has `time`, `field` and each quantity."""

    start: str
    """Where the episode started, in words. `begin` sets it."""
    hands_on = False
    """Whether `save_end` will follow the last step."""

    def __init__(self, spec: Spec, objective: Objective, steps: int) -> None:
        self.system, self.objective, self.steps = spec, objective, steps
        self.observation_space = gymnasium.spaces.Box(
            -np.inf, np.inf, (len(spec.sensors) + len(spec.signals),)
        )
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (len(spec.actions),))
        self._middle, self._reach = spec.action_scale
        self._taken: int | None = None
        self.held = spec.rest
        """The action in force at the start of the episode."""

    @abstractmethod
    def begin(self, options: dict[str, Any]) -> Measurement:
        """Start an episode."""

    @abstractmethod
    def advance(self, values: np.ndarray) -> Measurement:
        """One control interval, with the action in the actuators' units."""

    def save_end(self, folder: Path, action: np.ndarray) -> None:
        """Write the state and the last action as a start. Only where the system `goes_on`."""
        raise NotImplementedError

    def abort(self) -> None:
        """From another thread, make a long step fail at once."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        now = self.begin(dict(options or {}))
        self._recent = deque([now.quantities] * self.objective.window, self.objective.window)
        self._taken = 0
        return self._observe(now)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._taken is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        action = checked_action(action, self._middle.shape)
        now = self.advance(self._middle + self._reach * action)
        self._taken += 1
        # Where a reset has no quantities, a sliding mean starts from the first step's.
        unknown = np.isnan(self._recent[-1]).all()
        self._recent.extend([now.quantities] * (self.objective.window if unknown else 1))
        value = float(reward(self.objective, self.system.quantities, np.array(self._recent), action))
        observation, info = self._observe(now)
        return observation, value, now.terminated, now.truncated or self._taken >= self.steps, info

    def close(self) -> None:
        self._taken = None

    def _observe(self, now: Measurement) -> tuple[np.ndarray, dict[str, Any]]:
        spec = self.system
        seen = np.concatenate([now.sensors, spec.signals_at(now.time)]) if spec.signals else now.sensors
        quantities = dict(zip(spec.quantities, now.quantities.tolist(), strict=True))
        return seen.astype(np.float32), {"time": now.time, "field": now.field, **quantities}


class LiveSystem(ABC):
    """A system that has been set up."""

    spec: Spec
    key: str
    """A digest of its settings and input files, as far as they affect an episode."""
    code: str
    """A digest of the code that simulates it."""
    solver: str
    """What controllers are validated in, as in "Validated in pimpleFoam"."""
    spin_up_time = 0.0
    draft: Draft | None = None
    """What makes it cheaper than the experiment's system, if anything."""
    goes_on = False
    """Whether an episode can start where another ended."""
    substeps: tuple[int, ...] = (1,)
    """The factors by which its time step can be divided, to be tried in turn if an episode diverges."""

    @property
    def versions(self) -> dict[str, str]:
        return {}

    @abstractmethod
    def environment(
        self, objective: Objective, steps: int, keep_case: Path | None = None, substeps: int = 1
    ) -> LiveEnv: ...

    @abstractmethod
    def training_start(self, random: np.random.Generator) -> float:
        """A value for the option `start` of `reset`."""

    @abstractmethod
    def validation_starts(self, count: int) -> list[float]:
        """Values for that option which training never has."""
