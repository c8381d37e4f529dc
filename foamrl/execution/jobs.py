"""Serialisable descriptions of real episodes, and the function that carries one out."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from foamrl.config import Hardware, Objective
from foamrl.config.experiment import AnySystem
from foamrl.data.episodes import save_episode
from foamrl.errors import DivergedError
from foamrl.foam.draft import Draft
from foamrl.runs.policies import AnyPolicy, Excite
from foamrl.storage import code_digest, key_of
from foamrl.systems.episode import DIVERGED
from foamrl.systems.live import LiveEnv, LiveSystem
from foamrl.systems.rollout import Tick, rollout
from foamrl.systems.settling import Settling

log = logging.getLogger(__name__)

EPISODE_CODE = (
    "systems/live.py", "systems/rollout.py", "systems/hardware.py", "systems/calibration.py",
    "systems/settling.py", "data/excitation.py", "runs/policies.py", "execution/jobs.py",
)  # fmt: skip
POLICY_CODE = {
    "feedback": ("control/controller.py", "surrogate/observer.py", "surrogate/networks.py"),
    "onnx": ("control/onnx_policy.py",),
    "table": ("data/*.py",),
}


class Job(BaseModel, frozen=True):
    name: str
    """The episode file's path from the run folder, up to the key."""
    system: AnySystem
    draft: Draft | None = None
    system_key: str
    code: str
    """From `code_of`."""
    hardware: Hardware
    policy: Excite | AnyPolicy
    steps: int
    start: int | float | str
    """One of the system's own, `steady`, or the file of an episode that has handed its end on."""
    hands_on: bool = False
    settling: Settling | None = None
    """With this, `steps` is only the most."""
    base: str = ""
    """A digest of the spec's base flow."""
    steady_time: float = 0.0
    """What the search for that was allowed."""
    seed: int
    substeps: int = 1
    """The least factor by which the time step is divided."""
    keep_case: str | None = None
    """Where to leave the OpenFOAM case, from the run folder."""

    @cached_property
    def file(self) -> str:
        """Episodes that differ only in the code that made them differ only in the name's last part."""
        key = key_of(self.model_dump(exclude={"name", "system", "code", "keep_case", "steady_time"}))
        return f"{self.name}-{key}-{self.code[:6]}.h5"

    def changed(self, **changes: object) -> Job:
        return Job.model_validate({**{name: getattr(self, name) for name in Job.model_fields}, **changes})

    def is_done(self, folder: Path) -> bool:
        return (folder / self.file).exists() and (folder / (self.keep_case or ".")).exists()

    def run(
        self, live: LiveSystem, folder: Path, tick: Tick, opened: Callable[[LiveEnv], None] | None = None
    ) -> None:
        """An episode that diverges is repeated with shorter time steps, and at last kept as far as it got."""
        keep_case, divergence, lost = folder / self.keep_case if self.keep_case else None, None, 0
        start = folder / end_of(self.start) if str(self.start).endswith(".h5") else self.start
        for substeps in (factor for factor in live.substeps if factor >= self.substeps):
            if divergence:
                log.warning(
                    "%s is repeated with 1/%d of the time step: %s", self.name, substeps, divergence.cause
                )
            policy = self.policy.make(folder, live.spec, self.steps, np.random.default_rng([self.seed, 1]))
            # Episodes hold quantities, not rewards, so any objective will do.
            with live.environment(Objective(), self.steps, keep_case, substeps) as env:
                env.hands_on = self.hands_on
                if opened:
                    opened(env)
                enough, reset = self.settling.watch() if self.settling else None, {"start": start}
                episode = rollout(
                    env,
                    policy,
                    self.hardware,
                    tick,
                    may_diverge=True,
                    enough=enough,
                    seed=self.seed,
                    options=reset,
                )
                if self.hands_on and episode.ending != DIVERGED:
                    env.save_end(folder / end_of(self.file), episode.actions[-1])
                    episode = replace(episode, handed_on=True)
            divergence, lost = episode.divergence or divergence, lost + episode.spent_steps
            if episode.ending != DIVERGED:
                break
        if divergence:
            if episode.ending == DIVERGED and not divergence.action:
                raise DivergedError(f"Even with the actuators at rest: {divergence.cause}")
            divergence = divergence.model_copy(update={"lost_steps": lost - episode.steps})
        episode = replace(episode, substeps=substeps, divergence=divergence)
        save_episode(folder / self.file, episode, origin=self.model_dump_json())


def end_of(episode: object) -> str:
    """The folder of the state in which the episode of a file ended."""
    return f"states/{Path(str(episode)).stem}"


def code_of(live: LiveSystem, policy: Excite | AnyPolicy) -> str:
    """A digest of the code that an episode of this system and policy comes from."""
    own = POLICY_CODE.get(policy.kind, ())
    return key_of(live.code, code_digest(*EPISODE_CODE, *own))
