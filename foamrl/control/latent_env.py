"""The surrogate as environments: a batched stable-baselines3 VecEnv, and a plain Gymnasium one."""

import math
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn
from torch import Tensor

from foamrl.control.controller import policy_input
from foamrl.control.latent_system import LatentSystem
from foamrl.errors import InputError
from foamrl.systems.actions import checked_action


class LatentVecEnv(VecEnv):
    """`count` episodes of `steps` steps, all advanced by one call of each network.

    An observation is what the policy gets when deployed: the observer's estimate of the latent state
    from simulated sensors, then the last action and the signals.
    `shaped` adds the learner's own costs.
    """

    def __init__(self, system: LatentSystem, count: int, steps: int, shaped: bool = False) -> None:
        if count < 1 or steps < 1:
            raise InputError("A latent environment needs at least one environment and one step.")
        self.system, self.steps, self._shaped = system, steps, shaped
        self._starts = math.ceil(count / system.members)
        self._random = torch.Generator(system.surrogate.device)
        self._random.seed()
        actions = len(system.spec.actions)
        observations = gymnasium.spaces.Box(
            -np.inf, np.inf, (system.surrogate.latent_size + system.spec.known,)
        )
        self.render_mode = None
        super().__init__(count, observations, gymnasium.spaces.Box(-1.0, 1.0, (actions,)))

    def reset(self) -> np.ndarray:
        if self._seeds[0] is not None:
            self._random.manual_seed(self._seeds[0])
        self._reset_seeds()
        self.state, self._step = self.system.reset(self._starts, self._random), 0
        self._recent = self._quantities().expand(self.system.window, -1, -1, -1)
        return self._observe()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = checked_action(actions, (self.num_envs, len(self.system.spec.actions)))

    def step_wait(self) -> VecEnvStepReturn:
        # Every member runs the same number of loops, so a few beyond `count` may idle along.
        padded = np.resize(self._actions, (self._starts, self.system.members, self._actions.shape[1]))
        before = self.state.loop.latent
        commands = torch.from_numpy(padded).to(self._recent).transpose(0, 1)
        self.state = self.system.advance(self.state, commands)
        self._recent = torch.cat([self._recent[1:], self._quantities()[None]])
        rewards = self.system.reward(
            self._recent, before, self.state.loop.latent, self.state.loop.ramp, self._shaped
        )
        observations, self._step = self._observe(), self._step + 1

        done = self._step >= self.steps
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": done} for _ in range(self.num_envs)]
        if done:
            for info, last in zip(infos, observations, strict=True):
                info["terminal_observation"] = last
            observations = self.reset()
        return observations, self._flat(rewards), np.full(self.num_envs, done), infos

    def _quantities(self) -> Tensor:
        return self.system.surrogate.quantities(self.state.loop.latent, self.state.loop.ramp)

    def _observe(self) -> np.ndarray:
        return self._flat(policy_input(self.system.surrogate.observer, *self.system.seen(self.state.loop)))

    def _flat(self, values: Tensor) -> np.ndarray:
        return values.transpose(0, 1).flatten(0, 1)[: self.num_envs].cpu().numpy()

    def close(self) -> None:
        """There is no process or file to release."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        raise AttributeError(f"The batch has no separate environments on which to call {method_name}.")

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


class LatentEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """One episode of `LatentVecEnv`, in the ensemble's first member."""

    def __init__(self, system: LatentSystem, steps: int) -> None:
        self._batch = LatentVecEnv(system, 1, steps)
        self.observation_space, self.action_space = self._batch.observation_space, self._batch.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.seed(int(self.np_random.integers(2**31)))
        return self._batch.reset()[0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._batch.step_async(checked_action(action, self.action_space.shape or ())[None])
        observations, rewards, dones, (info,) = self._batch.step_wait()
        observation = info["terminal_observation"] if dones[0] else np.asarray(observations)[0]
        return observation, float(rewards[0]), False, bool(dones[0]), {}
