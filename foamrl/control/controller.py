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

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}
LEARNER = "learner."


class ControllerLayout(BaseModel, frozen=True):
    spec: Spec
    observer: learning.Observer
    latent: int | None
    """Size of the observer's output. None gives the policy the history itself, for model-free agents."""
    hidden: tuple[int, ...]
    activation: Literal["relu", "silu", "tanh"]
    squash: bool = True
    """Whether tanh bounds the action. Otherwise it is clipped."""


class Recent:
    """The last readings, actions and signals of a running episode."""

    def __init__(self, layout: ControllerLayout) -> None:
        spec, history = layout.spec, layout.observer.history
        self._sensors, self._actions = len(spec.sensors), len(spec.actions)
        self._readings = np.zeros((history, self._sensors), np.float32)
        self._known = np.zeros((history, spec.known), np.float32)
        self._known[:, : self._actions] = spec.rest
        self.tensors = torch.from_numpy(self._readings), torch.from_numpy(self._known)
        self._size, self._missing = self._sensors + len(spec.signals), history

    @property
    def full(self) -> bool:
        return self._missing <= 0

    def add_reading(self, observation: np.ndarray) -> None:
        if np.shape(observation) != (self._size,) or not np.isfinite(observation).all():
            raise InputError(f"The controller needs {self._size} finite readings, not {observation}.")
        self._readings[:-1], self._readings[-1] = self._readings[1:], observation[: self._sensors]
        self._known[-1, self._actions :] = observation[self._sensors :]
        self._missing -= 1

    def add_action(self, action: np.ndarray) -> None:
        self._known[:-1], self._known[-1, : self._actions] = self._known[1:], action


def policy_input(observer: Observer, readings: Tensor, known: Tensor) -> Tensor:
    """The estimate of the latent state, the last action and the signals."""
    return torch.cat([observer(readings, known), known[..., -1, :]], -1)


class Controller(nn.Module):
    """The observer and the policy. Call `reset` at the start of an episode, and `act` at each step."""

    def __init__(self, layout: ControllerLayout, seed: int = 0) -> None:
        super().__init__()
        self.layout, self.spec, self._rest = layout, layout.spec, layout.spec.rest
        config, actions = layout.observer, len(layout.spec.actions)
        self.observer: Observer | History
        with seeded(seed):
            if layout.latent is None:
                self.observer = History(layout.spec, config)
                self.inputs = self.observer.size
            else:
                self.observer = Observer(layout.spec, layout.latent, config)
                self.inputs = layout.latent + layout.spec.known
            self.policy = mlp([self.inputs, *layout.hidden, actions], ACTIVATIONS[layout.activation])
        self.learner_state: dict[str, Tensor] = {}
        """What else the learner needs for a warm start, such as TD3's critics."""
        self.requires_grad_(False)
        self.reset()

    def observe(self, readings: Tensor, known: Tensor) -> Tensor:
        """The policy's input, from [..., history, sensors] and [..., history, known]."""
        if isinstance(self.observer, History):
            return self.observer(readings, known)
        return policy_input(self.observer, readings, known)

    def forward(self, readings: Tensor, known: Tensor) -> Tensor:
        action = self.policy(self.observe(readings, known))
        return action.tanh() if self.layout.squash else action.clamp(-1, 1)

    def reset(self) -> None:
        self._recent = Recent(self.layout)

    def act(self, observation: np.ndarray, exploration: np.ndarray | float = 0.0) -> np.ndarray:
        """The action in [-1, 1] for one observation. The actuators rest until the history is full.

        `exploration` is added here, so that the observer knows what was really sent.
        """
        self._recent.add_reading(observation)
        action = self._rest.copy()
        if self._recent.full:
            action[:] = (self(*self._recent.tensors).numpy() + exploration).clip(-1, 1)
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
