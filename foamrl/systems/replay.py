"""An environment that plays back the episodes that are already stored, and simulates only the rest."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from foamrl.systems.episode import TIME_LIMIT, Episode
from foamrl.systems.live import LiveEnv, Measurement


class Replaying(LiveEnv):
    """An agent that is seeded alike takes the same actions again, so its training resumes with no solver.

    `following` gives the next episode's seed, and the episode if it is stored.
    """

    def __init__(self, env: LiveEnv, following: Callable[[], tuple[int, Episode | None]]) -> None:
        super().__init__(env.system, env.objective, env.steps)
        self._env, self._following = env, following

    def begin(self, options: dict[str, Any]) -> Measurement:
        seed, stored = self._following()
        # One that diverged or was stopped lacks its last steps.
        self._stored = stored if stored and stored.ending in (TIME_LIMIT, "terminated") else None
        self._row = 0
        if self._stored:
            self.start = self._stored.start
            return self._recalled(self._stored)
        gymnasium.Env.reset(self._env, seed=seed)
        first = self._env.begin(options)
        self.start = self._env.start
        return first

    def advance(self, values: np.ndarray) -> Measurement:
        self._row += 1
        return self._recalled(self._stored) if self._stored else self._env.advance(values)

    def close(self) -> None:
        super().close()
        self._env.close()

    def _recalled(self, episode: Episode) -> Measurement:
        row, last = self._row, self._row == episode.steps
        ends = last and episode.ending != TIME_LIMIT, last and episode.ending == TIME_LIMIT
        return Measurement(
            episode.time[row], episode.sensors[row], episode.fields[row], episode.quantities[row], *ends
        )
