"""Serialisable descriptions of real episodes, and the function that carries one out."""

from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from foamrl.config import Hardware, Objective
from foamrl.config.experiment import AnySystem
from foamrl.data.episodes import save_episode
from foamrl.runs.policies import AnyPolicy, Excite
from foamrl.storage import key_of
from foamrl.systems.live import LiveEnv, LiveSystem
from foamrl.systems.rollout import Tick, rollout


class Job(BaseModel, frozen=True):
    name: str
    """The episode file's path from the run folder, up to the key."""
    system: AnySystem
    system_key: str
    hardware: Hardware
    policy: Excite | AnyPolicy
    steps: int
    start: int | float
    seed: int
    keep_case: str | None = None
    """Where to leave the OpenFOAM case, from the run folder."""

    @cached_property
    def file(self) -> str:
        return f"{self.name}-{key_of(self.model_dump(exclude={'name', 'system', 'keep_case'}))}.h5"

    def is_done(self, folder: Path) -> bool:
        return all((folder / name).exists() for name in (self.file, self.keep_case or self.file))

    def environment(self, live: LiveSystem, folder: Path) -> LiveEnv:
        # Episodes hold quantities, not rewards, so any objective will do.
        return live.environment(Objective(), self.steps, folder / self.keep_case if self.keep_case else None)

    def run(self, env: LiveEnv, folder: Path, tick: Tick) -> None:
        policy = self.policy.make(folder, env.system, self.steps, np.random.default_rng([self.seed, 1]))
        episode = rollout(env, policy, self.hardware, tick, seed=self.seed, options={"start": self.start})
        save_episode(folder / self.file, episode, origin=self.model_dump_json())
