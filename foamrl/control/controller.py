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
    reach: tuple[float, ...] = ()
    """The share of each actuator's range, from its rest, that the controller uses. Empty means all."""
    symmetric: bool = False
    """Whether it answers mirrored readings with the mirrored action."""
    shared: bool = False
    """Whether every segment of the spec's row follows one policy, from its own point of view."""


def policy_input(observer: Observer, readings: Tensor, known: Tensor) -> Tensor:
    """The estimate of the latent state, the last action and the signals."""
    return torch.cat([observer(readings, known), known[..., -1, :]], -1)


class Controller(nn.Module):
    """The observer and the policy. Call `reset` at the start of an episode, and `act` at each step.

    `step` defines it, with the memory as an argument, and every other form is made from that. The memory
    has a row for each step of the history: readings, the action before them, signals, and 1 once filled.
    """

    rest: Tensor
    reach: Tensor
    units: Tensor
    middle: Tensor
    half_range: Tensor
    sensor_image: Tensor
    action_image: Tensor

    def __init__(self, layout: ControllerLayout, seed: int = 0) -> None:
        super().__init__()
        self.layout, self.spec = layout, layout.spec
        buffers = {"rest": self.spec.rest, "reach": layout.reach or 1, "units": self.spec.known_units}
        buffers["middle"], buffers["half_range"] = self.spec.action_scale
        if layout.symmetric and (mirror := self.spec.mirror):
            for name, image in (("sensor_image", mirror.sensors), ("action_image", mirror.actions)):
                buffers[name] = image(np.eye(len(image.signs)))
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)
        self._sensors = len(self.spec.sensors)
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
        if self.layout.shared and (row := self.spec.row):
            views = self._unbounded(
                torch.stack([readings[..., list(order)] for order in row.sensors]),
                torch.stack([known[..., list(order)] for order in row.actions]),
            )
            pairs = zip(views, np.argsort(row.actions).tolist(), strict=True)
            action = torch.stack([view[..., back] for view, back in pairs]).mean(0)
        else:
            action = self._unbounded(readings, known)
        return self.within_reach(action.tanh() if self.layout.squash else action.clamp(-1, 1))

    def _unbounded(self, readings: Tensor, known: Tensor) -> Tensor:
        if not self.layout.symmetric:
            return self.policy(self.observe(readings, known))
        both = (
            torch.stack([readings, readings @ self.sensor_image]),
            torch.stack([known, known @ self.action_image]),
        )
        direct, image = self.policy(self.observe(*both))
        return (direct + image @ self.action_image) / 2

    def within_reach(self, action: Tensor) -> Tensor:
        return self.rest.lerp(action, self.reach) if self.layout.reach else action

    def blank(self) -> Tensor:
        """The memory at the start of an episode."""
        return self.rest.new_zeros(self.layout.observer.history, self._sensors + self.spec.known + 1)

    def note_observation(self, observation: Tensor, memory: Tensor) -> Tensor:
        """The memory with its last row filled. Until then that holds only the last action, if any."""
        sensors, last = self._sensors, memory[-1]
        action = self.rest.lerp(last[sensors : sensors + len(self.rest)], last[-1:])
        now = torch.cat([observation[:sensors], action, observation[sensors:], self.rest.new_ones(1)])
        return torch.cat([memory[:-1], now[None]])

    def note_action(self, action: Tensor, memory: Tensor) -> Tensor:
        before, after = (self.rest.new_zeros(size) for size in (self._sensors, len(self.spec.signals)))
        return torch.cat([memory[1:], torch.cat([before, action, after, self.rest.new_ones(1)])[None]])

    def recall(self, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The arguments of `forward` and `observe`."""
        return memory[:, : self._sensors], memory[:, self._sensors : -1] / self.units

    def step(self, observation: Tensor, memory: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The action and the next memory. The actuators rest until the history is full."""
        memory = self.note_observation(observation, memory)
        wanted = self(*self.recall(memory))
        if noise is not None:
            ends = (self.within_reach(torch.full_like(wanted, end)) for end in (-1, 1))
            wanted = (wanted + self.reach * noise).clamp(*ends)
        action = self.rest.lerp(wanted, memory[0, -1:])
        return action, self.note_action(action, memory)

    def exported_step(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The action, the same in the actuators' units, and the next memory."""
        action, memory = self.step(observation, memory)
        return action, torch.addcmul(self.middle, action, self.half_range), memory

    def reset(self) -> None:
        self.memory = self.blank()

    def remember(self, observations: np.ndarray, actions: np.ndarray) -> None:
        """Take in steps that have passed: each observation, and the action that followed it."""
        for seen, action in zip(*map(self.rest.new_tensor, (observations, actions)), strict=True):
            self.memory = self.note_action(action, self.note_observation(seen, self.memory))

    def act(self, observation: np.ndarray, exploration: np.ndarray | None = None) -> np.ndarray:
        """The action in [-1, 1] for one observation.

        A controller for averaged readings also takes all those of the last interval, [samples, sensors].
        `exploration` is added here, so that the observer knows what was really sent.
        """
        size, seen = self._sensors + len(self.spec.signals), np.array(observation, np.float32)
        if self.spec.averaged and seen.ndim == 2:
            seen = seen.mean(0, np.float64).astype(np.float32)
        if seen.shape != (size,) or not np.isfinite(seen).all():
            raise InputError(f"The controller needs {size} finite readings, not {observation}.")
        noise = None if exploration is None else torch.from_numpy(exploration)
        with torch.inference_mode():
            action, self.memory = self.step(torch.from_numpy(seen), self.memory, noise)
        return action.numpy()

    def save(self, path: Path, origin: object = None) -> None:
        extra = {LEARNER + name: tensor for name, tensor in self.learner_state.items()}
        save_weights(path, self.layout, {**self.state_dict(), **extra}, origin)

    @classmethod
    def load(cls, path: Path) -> Self:
        layout, tensors = load_weights(path, ControllerLayout)
        controller = cls(layout)
        extra = [name for name in tensors if name.startswith(LEARNER)]
        controller.learner_state = {name.removeprefix(LEARNER): tensors.pop(name) for name in extra}
        controller.load_state_dict(tensors)
        return controller
