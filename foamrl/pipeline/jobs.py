"""Serialisable descriptions of real episodes, and the function that carries one out."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import BaseModel

from foamrl.config import Flow, Hardware, Objective
from foamrl.data.episodes import save_episode
from foamrl.data.excitation import Playback, Sinusoid, correlated_noise, excitation
from foamrl.storage import key_of
from foamrl.systems.flow import FlowEnv, flow_key
from foamrl.systems.rollout import Policy, Tick, rollout
from foamrl.systems.spec import Spec

if TYPE_CHECKING:
    from foamrl.control.controller import Controller


class Excite(BaseModel, frozen=True):
    kind: Literal["excitation"] = "excitation"


class Swing(BaseModel, frozen=True):
    """An open-loop sinusoid. The default is no control."""

    kind: Literal["sinusoid"] = "sinusoid"
    amplitude: float = 0.0
    frequency: float = 0.0


class Feedback(BaseModel, frozen=True):
    kind: Literal["feedback"] = "feedback"
    file: str
    """The controller, from the run folder."""
    digest: str
    exploration: float = 0.0
    explored: float = 0.0
    """The share of the episode, at its start, that has action noise."""


class Job(BaseModel, frozen=True):
    name: str
    """The episode file's path from the run folder, up to the key."""
    flow: Flow
    hardware: Hardware
    policy: Excite | Swing | Feedback
    steps: int
    start: int
    seed: int
    keep_case: str | None = None
    """Where to leave the OpenFOAM case, from the run folder."""

    @property
    def file(self) -> str:
        inputs = self.model_dump(exclude={"name", "flow", "keep_case"})
        return f"{self.name}-{key_of(flow_key(self.flow), inputs)}.h5"

    def environment(self, folder: Path) -> FlowEnv:
        # Episodes hold quantities, not rewards, so any objective will do.
        return FlowEnv(
            self.flow, Objective(), self.steps, folder / self.keep_case if self.keep_case else None
        )


@dataclass
class _Exploring:
    controller: "Controller"
    noise: Playback

    def reset(self) -> None:
        self.controller.reset()
        self.noise.reset()

    def act(self, observation: np.ndarray) -> np.ndarray:
        return self.controller.act(observation, self.noise.act(observation))


def _policy(job: Job, folder: Path, spec: Spec) -> Policy:
    random = np.random.default_rng([job.seed, 1])
    if isinstance(job.policy, Excite):
        return Playback(excitation(random, spec, job.steps))
    if isinstance(job.policy, Swing):
        return Sinusoid(spec, job.policy.amplitude, job.policy.frequency)

    # Only here is torch needed, so collection starts without it.
    from foamrl.control.controller import Controller

    noise = job.policy.exploration * correlated_noise(random, spec, job.steps)
    noise[round(job.policy.explored * job.steps) :] = 0
    return _Exploring(Controller.load(folder / job.policy.file), Playback(noise))


def run_job(job: Job, folder: Path, env: FlowEnv, tick: Tick) -> None:
    policy = _policy(job, folder, env.system)
    episode = rollout(env, policy, job.hardware, tick, seed=job.seed, options={"start": job.start})
    save_episode(folder / job.file, episode, origin=job.model_dump_json())
