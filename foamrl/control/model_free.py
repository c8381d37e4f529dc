"""Baselines: stable-baselines3's agents, trained straight on the real system."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import nn

from foamrl.config import Objective, learning
from foamrl.control.controller import Controller, ControllerLayout
from foamrl.errors import DivergedError
from foamrl.surrogate.observer import History
from foamrl.surrogate.training import Lesson
from foamrl.systems.episode import Episode
from foamrl.systems.hardware import Env

ALGORITHMS = ("ppo", "sac", "td3")
HIDDEN = (128, 128)
DISCOUNT = 0.97
# Steps of random actions before the off-policy agents' first update, and between PPO's updates.
BATCH_STEPS = 200


class _AgentView(gymnasium.Wrapper[np.ndarray, np.ndarray, np.ndarray, np.ndarray]):
    """What the controller's policy will see, and rewards as a gain over no control."""

    def __init__(self, env: Env, controller: Controller, usual_reward: float) -> None:
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (controller.inputs,))
        self._controller, self._usual_reward, self._worst = controller, usual_reward, 0.0

    def reset(self, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self._memory = self._controller.note_observation(torch.tensor(observation), self._controller.blank())
        for _ in self._memory[1:]:
            self.step(self._controller.spec.rest)
        return self._view(), info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except DivergedError:
            # As bad as the worst step so far, for ever.
            return self._view(), self._worst / (1 - DISCOUNT), True, False, {}
        memory = self._controller.note_action(torch.tensor(action, dtype=torch.float32), self._memory)
        self._memory = self._controller.note_observation(torch.tensor(observation), memory)
        gain = 5 * (float(reward) - self._usual_reward)
        self._worst = min(self._worst, gain)
        return self._view(), gain, terminated, truncated, info

    def _view(self) -> np.ndarray:
        return self._controller.observe(*self._controller.recall(self._memory)).numpy()


class _Together(DummyVecEnv):
    """Each environment steps in a thread of its own, which only waits for its solver."""

    def __init__(self, views: list[_AgentView]) -> None:
        super().__init__([iter(views).__next__] * len(views))

    def step_wait(self) -> VecEnvStepReturn:
        def step(env: Env, action: np.ndarray) -> tuple[np.ndarray, float, bool, dict[str, Any]]:
            seen, reward, terminated, truncated, _ = env.step(action)
            if not (terminated or truncated):
                return seen, float(reward), False, {}
            info = {"terminal_observation": seen, "TimeLimit.truncated": not terminated}
            return env.reset()[0], float(reward), True, info

        with ThreadPoolExecutor(self.num_envs) as pool:
            each = (pool.map if self.num_envs > 1 else map)(step, self.envs, self.actions)
            seen, rewards, ends, infos = zip(*each, strict=True)
        return np.array(seen), np.array(rewards, np.float32), np.array(ends), list(infos)


def train_model_free(
    envs: list[Env],
    algorithm: str,
    history: int,
    steps: int,
    still: Episode,
    objective: Objective,
    lesson: Lesson,
) -> Controller:
    """Learn from `steps` decisions. `still` is an uncontrolled episode, which scales inputs and rewards."""
    layout = ControllerLayout(
        spec=still.spec,
        observer=learning.Observer(history=history, relative=False),
        latent=None,
        hidden=HIDDEN,
        activation="tanh" if algorithm == "ppo" else "relu",
        squash=algorithm != "ppo",
    )
    controller = Controller(layout)
    assert isinstance(controller.observer, History)
    controller.observer.scaling.fit(torch.from_numpy(still.sensors))
    view = _Together([_AgentView(env, controller, float(still.rewards(objective).mean())) for env in envs])

    shared: dict[str, Any] = {"gamma": DISCOUNT, "seed": lesson.seed, "device": "cpu"}
    off_policy: dict[str, Any] = {
        **shared,
        "learning_rate": 1e-3,
        "learning_starts": BATCH_STEPS,
        "n_steps": 3,
        "buffer_size": steps + len(envs),
        "gradient_steps": len(envs),
        "policy_kwargs": {"net_arch": list(HIDDEN)},
    }
    model: BaseAlgorithm
    if algorithm == "ppo":
        networks = {"net_arch": list(HIDDEN), "log_std_init": -0.7}
        model = PPO(
            "MlpPolicy", view, 5e-4, math.ceil(BATCH_STEPS / len(envs)), 50, policy_kwargs=networks, **shared
        )
        actor = [model.policy.mlp_extractor.policy_net, model.policy.action_net]
    elif algorithm == "sac":
        model = SAC("MlpPolicy", view, ent_coef="auto_0.1", **off_policy)
        actor = [model.actor.latent_pi, model.actor.mu]
    else:
        zeros = np.zeros(len(still.spec.actions))
        model = TD3("MlpPolicy", view, action_noise=NormalActionNoise(zeros, zeros + 0.2), **off_policy)
        actor = [model.actor.mu]

    def tick(*_: object) -> bool:
        lesson.tick()
        # PPO would otherwise run on to the end of its batch.
        return model.num_timesteps <= steps

    model.set_logger(Logger(None, []))
    model.learn(steps, tick)
    for ours, theirs in zip(
        _linear_layers(controller.policy), _linear_layers(nn.ModuleList(actor)), strict=True
    ):
        ours.load_state_dict(theirs.state_dict())
    return controller


def _linear_layers(network: nn.Module) -> list[nn.Linear]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
