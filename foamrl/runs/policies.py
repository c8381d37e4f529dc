"""Serialisable descriptions of what chooses the actions in a real episode. `make` gives the policy."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from foamrl.data.episodes import open_episode
from foamrl.data.excitation import Sinusoid, correlated_noise, excitation
from foamrl.errors import InputError
from foamrl.systems.interface import check_fits
from foamrl.systems.live import STEADY
from foamrl.systems.rollout import Playback, Policy
from foamrl.systems.spec import Spec

if TYPE_CHECKING:
    from foamrl.control.controller import Controller

# The Python policies of this process, by label.
CALLABLES: dict[str, Any] = {}
GROWTH = (0.2, 1.0)


def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


class Excite(BaseModel, frozen=True):
    kind: Literal["excitation"] = "excitation"
    signal: Literal["bursts", "random"]
    offset: float
    reach: float = 1.0
    """The share of each actuator's range, from its rest, that is used."""
    growing: bool = False
    """Whether it starts small, as suits an episode from the steady flow."""

    def make(self, folder: Path, spec: Spec, steps: int, random: np.random.Generator) -> Policy:
        if self.signal == "random":
            signal = random.uniform(-1, 1, (steps, len(spec.actions)))
        else:
            signal = excitation(random, spec, steps, self.offset)
        first, last = GROWTH if self.growing else (1.0, 1.0)
        size = np.minimum(self.reach, spec.authority) * np.geomspace(first, last, steps)[:, None]
        return Playback(spec.rest + size * (signal - spec.rest))


class OpenLoop(BaseModel, frozen=True):
    """An open-loop sinusoid. The default is no control."""

    kind: Literal["sinusoid"] = "sinusoid"
    amplitude: float = 0.0
    frequency: float = 0.0

    def make(self, folder: Path, spec: Spec, steps: int, random: np.random.Generator) -> Policy:
        return Sinusoid(spec, self.amplitude, self.frequency)


class Feedback(BaseModel, frozen=True):
    kind: Literal["feedback"] = "feedback"
    file: str
    """The controller, from the run folder."""
    digest: str
    exploration: float = 0.0
    explored: float = 0.0
    """The share of the episode, at its start, that has action noise."""
    past: str = ""
    """What it remembers at the start: nothing, the `steady` flow, or the end of the episode in this file."""

    @classmethod
    def of(cls, folder: Path, file: str) -> Self:
        return cls(file=file, digest=digest_of(folder / file))

    def make(self, folder: Path, spec: Spec, steps: int, random: np.random.Generator) -> Policy:
        # Only here is torch needed, so collection starts without it.
        from foamrl.control.controller import Controller

        noise = self.exploration * correlated_noise(random, spec, steps)
        noise[round(self.explored * steps) :] = 0
        controller = Controller.load(folder / self.file)
        if self.past:
            return _Resuming(controller, Playback(noise), None if self.past == STEADY else folder / self.past)
        return _Exploring(controller, Playback(noise)) if self.exploration else controller


class Given(BaseModel, frozen=True):
    """A user's policy: an action table or an ONNX file, copied into the run folder, or a Python object."""

    kind: Literal["table", "onnx", "python"]
    file: str
    digest: str

    def make(self, folder: Path, spec: Spec, steps: int, random: np.random.Generator) -> Policy:
        if self.kind == "table":
            from foamrl.data.importing import read_action_table

            return Playback(read_action_table(folder / self.file, spec, steps))
        if self.kind == "onnx":
            from foamrl.control.onnx_policy import OnnxPolicy

            return OnnxPolicy(folder / self.file, spec)
        if self.digest not in CALLABLES:
            raise InputError(
                f"This run's policy is the Python object {self.file}. Give it again as the policy."
            )
        given = CALLABLES[self.digest]
        return _Calling(getattr(given, "act", given), getattr(given, "reset", lambda: None))


AnyPolicy = Feedback | OpenLoop | Given


def trained_for(path: Path) -> Spec | None:
    """The spec that the policy in a file was made for, where the file says."""
    if path.suffix == ".safetensors":
        from foamrl.control.controller import Controller

        return Controller.load(path).spec
    if path.suffix.lower() == ".onnx":
        from foamrl.control import onnx_policy

        return onnx_policy.trained_for(path)
    return None


def check_policy(policy: AnyPolicy, folder: Path, spec: Spec, steps: int, source: object) -> None:
    """Refuse a policy that cannot drive the system. `source` names it in the message."""
    policy.make(folder, spec, steps, np.random.default_rng(0))
    if isinstance(policy, OpenLoop) or policy.kind == "python":
        return
    if trained := trained_for(folder / policy.file):
        check_fits(trained, spec, source)


@dataclass
class _Calling:
    act: Callable[..., np.ndarray]
    reset: Callable[[], None]


@dataclass
class _Exploring:
    controller: Controller
    noise: Playback

    def reset(self) -> None:
        self.controller.reset()
        self.noise.reset()

    def act(self, observation: np.ndarray) -> np.ndarray:
        return self.controller.act(observation, self.noise.act(observation))


@dataclass
class _Resuming(_Exploring):
    """Starts with a full memory. While it rested to fill one, the wake would grow back."""

    earlier: Path | None
    """The episode that this one goes on from. Without one, the flow has been steady."""

    def act(self, observation: np.ndarray) -> np.ndarray:
        if not self.controller.memory.any():
            rest, steps = self.controller.spec.rest, len(self.controller.memory)
            if self.earlier:
                end = open_episode(self.earlier).part(-steps)
                self.controller.remember(end.sensors[:-1], end.actions)
            else:
                self.controller.remember(np.tile(observation, (steps, 1)), np.tile(rest, (steps, 1)))
        return super().act(observation)
