"""Many episodes of an equation as a Gymnasium vector environment, advanced by one call of the solver."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from foamrl.config import Hardware, Objective, Source
from foamrl.config.objective import RewardFunction
from foamrl.errors import InputError
from foamrl.systems.actions import checked_action
from foamrl.systems.environments import open_experiment
from foamrl.systems.equations import EquationSystem
from foamrl.systems.objective import reward

Seeds = int | Sequence[int | None] | None


class EquationBatch(VectorEnv):
    """Answers as Gymnasium's `SyncVectorEnv` does. An option of `reset` may also have a value for each.

    After a `reset_mask` the episodes are out of step, and the solver is called for each time among them.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}  # noqa: RUF012

    def __init__(self, equation: EquationSystem, objective: Objective, steps: int, count: int) -> None:
        self._equation, self._objective, self._steps, self.num_envs = equation, objective, steps, count
        single, spec = equation.environment(objective, steps), equation.spec
        self.single_observation_space = single.observation_space
        self.single_action_space = single.action_space
        self.observation_space = batch_space(single.observation_space, count)
        self.action_space = batch_space(single.action_space, count)
        self._randoms = [seeding.np_random()[0] for _ in range(count)]
        self._states = np.zeros((count, len(equation.x)))
        self._sensors = np.zeros((count, len(spec.sensors)))
        self._recent = np.zeros((objective.window, count, len(spec.quantities)))
        self._taken = np.zeros(count, int)
        self._started = False

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        options = dict(options or {})
        chosen = self._checked_mask(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        seeds, each = self._seed_of_each(seed), self._options_of_each(options)
        if isinstance(seed, Integral):
            super().reset(seed=seeds[0])
        for index in np.flatnonzero(chosen):
            if seeds[index] is not None:
                self._randoms[index] = seeding.np_random(seeds[index])[0]
        self._begin(chosen, each)
        self._started = True
        return self._observe(chosen)

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not self._started:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        spec, ended, rewards = self._equation.spec, self._taken == self._steps, np.zeros(self.num_envs)
        if not ended.all():
            actions = checked_action(actions, (self.num_envs, len(spec.actions)))
            # From the latest, so that an episode that has moved on is not found again.
            for taken in np.unique(self._taken[~ended])[::-1]:
                together = np.flatnonzero(self._taken == taken)
                rewards[together] = self._advance(together, actions[together], int(taken) + 1)
        if ended.any():
            self._begin(ended, [{}] * self.num_envs)
        observations, info = self._observe(np.ones(self.num_envs, bool))
        return observations, rewards, np.zeros(self.num_envs, bool), self._taken == self._steps, info

    def _begin(self, chosen: np.ndarray, options: list[dict[str, Any]]) -> None:
        first = [self._equation.first_state(options[i], self._randoms[i]) for i in np.flatnonzero(chosen)]
        now = self._equation.measure(np.array(first), 0.0, None)
        self._states[chosen], self._sensors[chosen], self._taken[chosen] = now.field, now.sensors, 0
        self._recent[:, chosen] = now.quantities

    def _advance(self, which: np.ndarray, actions: np.ndarray, step: int) -> np.ndarray:
        """The rewards of the episodes that take their `step`th step."""
        spec = self._equation.spec
        now = self._equation.measure(
            self._states[which], step * spec.control_interval, spec.physical(actions)
        )
        self._states[which], self._sensors[which], self._taken[which] = now.field, now.sensors, step
        self._recent[:, which] = recent = np.concatenate([self._recent[1:, which], now.quantities[None]])
        return reward(self._objective, spec.quantities, recent, actions)

    def _observe(self, informed: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """Every episode's observation. In `info`, those that are not `informed` have zeros."""
        spec = self._equation.spec
        time = self._taken * spec.control_interval
        known = {
            "time": time,
            "field": self._states,
            **dict(zip(spec.quantities, self._recent[-1].T, strict=True)),
        }
        info = {}
        for key, values in known.items():
            info[key], info[f"_{key}"] = values.copy(), informed.copy()
            info[key][~informed] = 0
        return np.hstack([self._sensors, spec.signals_at(time)], dtype=np.float32), info

    def _checked_mask(self, mask: Any) -> np.ndarray:
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (self.num_envs,) or not mask.any():
            raise InputError(f"reset_mask must be {self.num_envs} booleans, and one of them true.")
        if not (self._started or mask.all()):
            raise gymnasium.error.ResetNeeded("Reset all episodes before resetting some.")
        return mask

    def _seed_of_each(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        seeds = range(int(seed), int(seed) + self.num_envs) if isinstance(seed, Integral) else seed
        if np.shape(seeds) != (self.num_envs,):
            raise InputError(f"The seed must be a whole number, or a list of {self.num_envs}.")
        return [int(one) if isinstance(one, Integral) else one for one in seeds]

    def _options_of_each(self, options: dict[str, Any]) -> list[dict[str, Any]]:
        each: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for key, values in options.items():
            shared = np.asarray(values, object).ndim == (1 if key == "state" else 0)
            if not shared and np.asarray(values, object).shape[:1] != (self.num_envs,):
                raise InputError(
                    f"An option of reset needs one value, or one for each of the {self.num_envs} episodes."
                )
            for index, own in enumerate(each):
                own[key] = values if shared else values[index]
        return each


def make_batch(
    experiment: Source,
    num_envs: int = 1,
    overrides: Mapping[str, Any] | None = None,
    render_mode: None = None,
    objective: RewardFunction | None = None,
    max_episode_steps: int | None = None,
    disable_env_checker: bool | None = None,
    **system: Any,
) -> VectorEnv:
    """What `gymnasium.make_vec` gives for an equation. It takes all that `gymnasium.make` takes."""
    if render_mode is not None:
        raise TypeError("make_batch() got an unexpected keyword argument 'render_mode'")
    loaded, (live,), steps = open_experiment(experiment, overrides, objective, system)
    if not isinstance(live, EquationSystem) or loaded.hardware != Hardware():
        raise InputError('Only equations with perfect hardware are batched. Use vectorization_mode="sync".')
    # As in `gymnasium.make`, -1 is no limit, and a limit can only shorten an episode.
    if max_episode_steps is not None and max_episode_steps != -1:
        steps = min(steps, _checked_count("max_episode_steps", max_episode_steps))
    return EquationBatch(live, loaded.objective, steps, _checked_count("num_envs", num_envs))


def _checked_count(name: str, count: Any) -> int:
    if not isinstance(count, Integral) or int(count) < 1:
        raise InputError(f"{name} must be a positive whole number, not {count!r}.")
    return int(count)
