"""stable-baselines3's TD3, trained wholly inside the surrogate."""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3 import TD3
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise, VectorizedActionNoise
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from foamrl.config import learning
from foamrl.control.controller import ACTIVATIONS, Controller, policy_input
from foamrl.control.latent_env import LatentVecEnv
from foamrl.control.latent_system import LatentSystem
from foamrl.surrogate.training import Lesson


class _Standardised(VecEnvWrapper):
    """The critics have to resolve differences of a few hundredths in rewards of about -3."""

    def __init__(self, env: VecEnv, controller: Controller, best: float, spread: float) -> None:
        super().__init__(env)
        self._controller, self._best, self._spread = controller, best, spread

    def step_async(self, actions: np.ndarray) -> None:
        wanted = self._controller.rest.new_tensor(actions)
        self.venv.step_async(self._controller.within_reach(wanted).cpu().numpy())

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, self.standardised(rewards), dones, infos

    def standardised(self, rewards: Any) -> Any:
        return (rewards - self._best) / self._spread


class _BatchNoise(VectorizedActionNoise):
    """One draw for all environments, where the base class loops over them."""

    def __init__(self, sigma: np.ndarray, count: int) -> None:
        super().__init__(NormalActionNoise(0 * sigma, sigma), count)
        self.sigma = sigma

    def __call__(self) -> np.ndarray:
        return np.random.normal(0, self.sigma, (self.n_envs, len(self.sigma)))


class _MixedBuffer(NStepReplayBuffer):
    """A share of each batch is real steps."""

    real: ReplayBufferSamples
    share: float

    def sample(self, batch_size: int, env: Any = None) -> ReplayBufferSamples:
        rows = np.random.randint(len(self.real.rewards), size=int(self.share * batch_size))
        pairs: Any = zip(super().sample(batch_size - len(rows), env), self.real, strict=True)
        return ReplayBufferSamples(*(torch.cat([ours, real[rows]]) for ours, real in pairs))


def _real_steps(
    system: LatentSystem, controller: Controller, env: _Standardised, discount: float, lesson: Lesson
) -> ReplayBufferSamples:
    before, after, rewards = system.recorded_steps(lesson.generator(system.surrogate.device))
    seen, following = (
        policy_input(system.surrogate.observer, *system.seen(loop))[0] for loop in (before, after)
    )
    taken = (after.commands[0, :, -1] * controller.units)[:, : len(controller.rest)]
    actions = (controller.rest + (taken - controller.rest) / controller.reach).clamp(-1, 1)
    rewards = env.standardised(rewards[0, :, None])
    return ReplayBufferSamples(
        seen, actions, following, 0 * rewards, rewards, torch.full_like(rewards, discount)
    )


class _TwoRateTd3(TD3):
    """TD3.train gives actor and critics the same rate. Here each has its own."""

    config: learning.Td3
    pace: float

    def _update_learning_rate(self, optimizers: Any) -> None:
        share = min(1, 2 * max(self._current_progress_remaining, 0)) if self.config.anneal else 1
        for optimiser, rate in zip(optimizers, (self.config.actor_rate, self.config.rate), strict=True):
            update_learning_rate(optimiser, rate * share * self.pace)


def train_by_td3(system: LatentSystem, controller: Controller, agent: learning.Agent, lesson: Lesson) -> None:
    config, spec = agent.td3, system.spec
    env = LatentVecEnv(system, config.environments, spec.steps_in(config.horizon), shaped=True)
    recorded = system.recorded_rewards
    calls = math.ceil(lesson.steps(config) / config.updates)
    view = _Standardised(
        env, controller, float(recorded.quantile(0.9)), float(recorded.std()) / (1 - config.discount)
    )
    mixing: dict[str, Any] = {
        "replay_buffer_class": _MixedBuffer,
        "replay_buffer_kwargs": {"n_steps": config.return_steps, "gamma": config.discount},
    }
    model = _TwoRateTd3(
        "MlpPolicy",
        view,
        **(mixing if config.real else {"n_steps": config.return_steps}),
        buffer_size=min(1_000_000, (calls + env.steps + 1) * env.num_envs),
        learning_starts=0,
        batch_size=config.batch,
        tau=config.polyak,
        gamma=config.discount,
        gradient_steps=0,
        action_noise=_BatchNoise(np.full(len(spec.actions), config.exploration), env.num_envs),
        target_policy_noise=config.smoothing,
        policy_kwargs={
            "net_arch": {"pi": list(config.hidden), "qf": list(config.critic)},
            "activation_fn": ACTIVATIONS[controller.layout.activation],
            "optimizer_kwargs": {"fused": True},
        },
        seed=lesson.seed,
        device=system.surrogate.device,
    )
    model.config, model.pace = config, lesson.pace
    if isinstance(buffer := model.replay_buffer, _MixedBuffer):
        buffer.real, buffer.share = (
            _real_steps(system, controller, view, config.discount, lesson),
            config.real,
        )
    model.set_logger(Logger(None, []))
    for actor, critic in [(model.actor, model.critic), (model.actor_target, model.critic_target)]:
        actor.mu.load_state_dict(controller.policy.state_dict())
        if controller.learner_state:
            critic.load_state_dict(controller.learner_state)

    def tick(*_: object) -> bool:
        for _update in range(config.updates):
            lesson.tick()
        return True

    # One episode of the present policy fills the buffer before the first update.
    model.learn(env.steps * env.num_envs, log_interval=None)  # type: ignore[arg-type]
    model.gradient_steps = config.updates
    model.learn(calls * env.num_envs, tick, log_interval=None)  # type: ignore[arg-type]
    controller.policy.load_state_dict(model.actor.mu.state_dict())
    controller.learner_state = dict(model.critic.state_dict())
