"""Any Gymnasium environment with Box spaces as a system. It has no field, and its reward is its quantity."""

import hashlib
import inspect
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from foamrl.config import Objective
from foamrl.config.system import Environment
from foamrl.errors import DivergedError, InputError
from foamrl.storage import code_digest, key_of
from foamrl.systems.live import NO_FIELD, LiveEnv, LiveSystem, Measurement
from foamrl.systems.spec import Action, Spec


def _make(config: Environment) -> gymnasium.Env:
    try:
        return gymnasium.make(config.environment, **config.arguments)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise InputError(f"system.environment: {error}") from None


def _source_digest(env: gymnasium.Env) -> str | None:
    """So that episodes of an environment whose code has since been edited are not reused."""
    with suppress(OSError, TypeError):
        source = inspect.getsource(sys.modules[type(env.unwrapped).__module__])
        return hashlib.sha256(source.encode()).hexdigest()
    return None


class ForeignSystem(LiveSystem):
    """A start is the seed of the environment's `reset`."""

    def __init__(self, config: Environment) -> None:
        self._config, self.solver = config, config.environment
        self.code = code_digest("systems/foreign.py")
        with closing(_make(config)) as env:
            seen, driven = env.observation_space, env.action_space
            self.key = key_of(config, _source_digest(env))
        if not (isinstance(seen, gymnasium.spaces.Box) and isinstance(driven, gymnasium.spaces.Box)):
            raise InputError(f"{config.environment} must have Box spaces, not {seen} and {driven}.")
        if not driven.is_bounded() or (driven.low >= driven.high).any():
            raise InputError(f"{config.environment}: each action needs a finite range, not {driven}.")
        ranges = zip(driven.low.ravel().tolist(), driven.high.ravel().tolist(), strict=True)
        self.spec = Spec(
            sensors=tuple(f"observation{index}" for index in range(seen.low.size)),
            actions=tuple(
                Action(name=f"action{index}", unit="", low=low, high=high)
                for index, (low, high) in enumerate(ranges)
            ),
            field=None,
            quantities=config.quantity_names,
            parameters={},
            control_interval=config.interval,
            time_scale=config.period,
            time_unit="steps",
        )

    def environment(
        self, objective: Objective, steps: int, keep_case: Path | None = None, substeps: int = 1
    ) -> LiveEnv:
        return ForeignEnv(_make(self._config), self, objective, steps)

    def training_start(self, random: np.random.Generator) -> float:
        return int(random.integers(Environment.MOST_VALIDATION_EPISODES, 2**31))

    def validation_starts(self, count: int) -> list[float]:
        return list(range(count))


class ForeignEnv(LiveEnv):
    def __init__(self, inner: gymnasium.Env, live: ForeignSystem, objective: Objective, steps: int) -> None:
        super().__init__(live.spec, objective, steps)
        self._inner, self._live = inner, live

    def begin(self, options: dict[str, Any]) -> Measurement:
        seed = int(options.pop("start", self._live.training_start(self.np_random)))
        observation, _ = self._inner.reset(seed=seed, options=options or None)
        self._time, self.start = 0.0, f"seed {seed}"
        return Measurement(self._time, np.ravel(observation), NO_FIELD, np.full(1, np.nan))

    def advance(self, values: np.ndarray) -> Measurement:
        space: Any = self._inner.action_space
        action = values.reshape(space.shape).astype(space.dtype).clip(space.low, space.high)
        observation, reward, terminated, truncated, _ = self._inner.step(action)
        quantities = np.array([float(reward)])
        if not (np.isfinite(observation).all() and np.isfinite(quantities).all()):
            raise DivergedError(
                f"The environment gave values that are not finite at step {self._time + 1:g}."
            )
        self._time += 1
        return Measurement(self._time, np.ravel(observation), NO_FIELD, quantities, terminated, truncated)

    def close(self) -> None:
        super().close()
        self._inner.close()
