"""Many episodes of an equation as a Gymnasium vector environment, advanced by one call of the solver."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from foamrl.config import Hardware, Objective, Source
from foamrl.errors import InputError
from foamrl.systems.actions import checked_action
from foamrl.systems.environments import open_experiment
from foamrl.systems.equations import EquationSystem
from foamrl.systems.live import Measurement
from foamrl.systems.objective import reward


class EquationBatch(VectorEnv):
    """All episodes end together, and the next step starts new ones. Options have a value for each."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, equation: EquationSystem, objective: Objective, steps: int, count: int) -> None:
        self._equation, self._objective, self._steps, self.num_envs = equation, objective, steps, count
        single = equation.environment(objective, steps)
        self.single_observation_space = single.observation_space
        self.single_action_space = single.action_space
        self.observation_space = batch_space(single.observation_space, count)
        self.action_space = batch_space(single.action_space, count)
        self._taken: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        if any(np.shape(values)[:1] != (self.num_envs,) for values in options.values()):
            raise InputError(f"An option of reset needs a value for each of the {self.num_envs} episodes.")
        each = [{key: values[index] for key, values in options.items()} for index in range(self.num_envs)]
        self._states = np.array([self._equation.first_state(chosen, self.np_random) for chosen in each])
        now, self._taken = self._equation.measure(self._states, 0.0, None), 0
        self._recent = np.repeat(now.quantities[None], self._objective.window, 0)
        return self._observe(now)

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._taken is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        spec, never = self._equation.spec, np.zeros(self.num_envs, bool)
        if self._taken == self._steps:
            observations, info = self.reset()
            return observations, np.zeros(self.num_envs), never, never.copy(), info
        actions = checked_action(actions, (self.num_envs, len(spec.actions)))
        self._taken += 1
        now = self._equation.measure(
            self._states, self._taken * spec.control_interval, spec.physical(actions)
        )
        self._recent = np.concatenate([self._recent[1:], now.quantities[None]])
        observations, info = self._observe(now)
        rewards = reward(self._objective, spec.quantities, self._recent, actions)
        return observations, rewards, never, np.full(self.num_envs, self._taken == self._steps), info

    def _observe(self, now: Measurement) -> tuple[np.ndarray, dict[str, Any]]:
        spec, time = self._equation.spec, np.full(self.num_envs, now.time)
        info = {"time": time, "field": now.field, **dict(zip(spec.quantities, now.quantities.T, strict=True))}
        masks = {f"_{key}": np.ones(self.num_envs, bool) for key in info}
        return np.hstack([now.sensors, spec.signals_at(time)], dtype=np.float32), info | masks


def make_batch(
    experiment: Source, num_envs: int = 1, overrides: Mapping[str, Any] | None = None, **system: Any
) -> VectorEnv:
    """What `gymnasium.make_vec` gives for an equation."""
    loaded, live, steps = open_experiment(experiment, overrides, None, system)
    if not isinstance(live, EquationSystem) or loaded.hardware != Hardware():
        raise InputError('Only equations with perfect hardware are batched. Use vectorization_mode="sync".')
    return EquationBatch(live, loaded.objective, steps, num_envs)
