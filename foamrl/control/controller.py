"""The controller: sensor readings in, action out."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from foamrl.config import learning
from foamrl.errors import InputError
from foamrl.surrogate.networks import mlp, seeded
from foamrl.surrogate.observer import History, Observer
from foamrl.surrogate.weights import load_weights, save_weights
from foamrl.systems.spec import Spec

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "tanh": nn.Tanh}
LEARNER = "learner."


class ControllerLayout(BaseModel, frozen=True):
    spec: Spec
    observer: learning.Observer
    latent: int | None
    """Size of the observer's output. None gives the policy the history itself, for model-free agents."""
    hidden: tuple[int, ...]
    activation: Literal["relu", "tanh"]
    squash: bool = True
    """Whether tanh bounds the action. Otherwise it is clipped."""


class Recent:
    """The last readings and actions of a running episode."""

    def __init__(self, layout: ControllerLayout) -> None:
        self._readings = np.zeros((layout.observer.history, len(layout.spec.sensors)), np.float32)
        self._actions = np.zeros((layout.observer.history, len(layout.spec.actions)), np.float32)
        self.tensors = torch.from_numpy(self._readings), torch.from_numpy(self._actions)
        self._missing = layout.observer.history

    @property
    def full(self) -> bool:
        return self._missing <= 0

    def add_reading(self, reading: np.ndarray) -> None:
        sensors = self._readings.shape[1]
        if np.shape(reading) != (sensors,) or not np.isfinite(reading).all():
            raise InputError(f"The controller needs {sensors} finite readings, not {reading}.")
        self._readings[:-1], self._readings[-1] = self._readings[1:], reading
        self._missing -= 1

    def add_action(self, action: np.ndarray) -> None:
        self._actions[:-1], self._actions[-1] = self._actions[1:], action


class Controller(nn.Module):
    """The observer and the policy. Call `reset` at the start of an episode, and `act` at each step."""

    def __init__(self, layout: ControllerLayout, seed: int = 0) -> None:
        super().__init__()
        self.layout, self.spec = layout, layout.spec
        config, actions = layout.observer, len(layout.spec.actions)
        self.observer: Observer | History
        with seeded(seed):
            if layout.latent is None:
                self.observer = History(layout.spec, config)
                self.inputs = self.observer.size
            else:
                self.observer = Observer(layout.spec, layout.latent, config)
                self.inputs = layout.latent + actions
            self.policy = mlp([self.inputs, *layout.hidden, actions], ACTIVATIONS[layout.activation])
        self.learner_state: dict[str, Tensor] = {}
        """What else the learner needs for a warm start, such as TD3's critics."""
        self.requires_grad_(False)
        self.reset()

    def observe(self, readings: Tensor, actions: Tensor) -> Tensor:
        """The policy's input, from [..., history, sensors] and [..., history, actions]."""
        seen = self.observer(readings, actions)
        return seen if self.layout.latent is None else torch.cat([seen, actions[..., -1, :]], -1)

    def forward(self, readings: Tensor, actions: Tensor) -> Tensor:
        action = self.policy(self.observe(readings, actions))
        return action.tanh() if self.layout.squash else action.clamp(-1, 1)

    def reset(self) -> None:
        self._recent = Recent(self.layout)

    def act(self, observation: np.ndarray, exploration: np.ndarray | float = 0.0) -> np.ndarray:
        """The action in [-1, 1] for one reading of every sensor. It is zero until the history is full.

        `exploration` is added here, so that the observer knows what was really sent.
        """
        self._recent.add_reading(observation)
        action = np.zeros(len(self.spec.actions), np.float32)
        if self._recent.full:
            action[:] = np.clip(self(*self._recent.tensors).numpy() + exploration, -1, 1)
        self._recent.add_action(action)
        return action

    def save(self, path: Path) -> None:
        extra = {LEARNER + name: tensor for name, tensor in self.learner_state.items()}
        save_weights(path, self.layout, {**self.state_dict(), **extra})

    @classmethod
    def load(cls, path: Path) -> Self:
        layout, tensors = load_weights(path, ControllerLayout)
        controller = cls(layout)
        extra = [name for name in tensors if name.startswith(LEARNER)]
        controller.learner_state = {name.removeprefix(LEARNER): tensors.pop(name) for name in extra}
        controller.load_state_dict(tensors)
        return controller
