"""Run a policy on a system, and record what happens."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, Protocol

import gymnasium
import numpy as np

from foamrl.config import Hardware
from foamrl.errors import DivergedError
from foamrl.systems.episode import DIVERGED, SETTLED, TIME_LIMIT, Divergence, Episode
from foamrl.systems.hardware import Env, with_hardware

Tick = Callable[[], None]
"""Called after each step of long work. It shows progress, and raises to cancel the work."""


def no_tick() -> None:
    """The tick of work that nobody watches."""


class Policy(Protocol):
    def reset(self) -> None: ...

    def act(self, observation: np.ndarray) -> np.ndarray: ...


class Playback:
    """A policy that ignores the sensors and plays `actions`, [steps, actions]."""

    def __init__(self, actions: np.ndarray) -> None:
        self._actions = actions.astype(np.float32)
        self.reset()

    def reset(self) -> None:
        self._rest = iter(self._actions)

    def act(self, observation: np.ndarray) -> np.ndarray:
        return next(self._rest)


class Recorder(gymnasium.Wrapper[np.ndarray, np.ndarray, np.ndarray, np.ndarray]):
    """Hands each finished episode to `keep`, whoever drives the environment."""

    def __init__(self, env: Env, keep: Callable[[Episode], None]) -> None:
        super().__init__(env)
        self._system, self._keep = env.get_wrapper_attr("system"), keep

    def reset(self, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self._states = [(observation, info)]
        self._actions: list[np.ndarray] = []
        return observation, info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except DivergedError as error:
            self._keep(self._up_to(error, action))
            raise
        self._states.append((observation, info))
        self._actions.append(np.array(action, np.float32))
        if terminated or truncated:
            self._keep(self._episode("terminated" if terminated else TIME_LIMIT))
        return observation, float(reward), terminated, truncated, info

    def keep_unfinished(self, fewest: int, ending: str = "stopped") -> None:
        """Hand over an episode that was left in the middle, if it has more steps than these."""
        if len(self._actions) > fewest:
            self._keep(self._episode(ending))

    def _up_to(self, error: DivergedError, action: np.ndarray) -> Episode:
        """The last period before a blow-up is no longer physical, so it is left out."""
        whole = self._episode(DIVERGED)
        kept = max(whole.steps - whole.spec.steps_in(1), 0)
        divergence = Divergence(
            cause=str(error).partition(" Its log")[0],
            action=abs(np.vstack([whole.actions, np.clip(action, -1, 1)]) - whole.spec.rest).max(initial=0),
            lost_steps=whole.steps + 1 - kept,
        )
        return replace(whole.part(0, kept), divergence=divergence)

    def _episode(self, ending: str) -> Episode:
        spec, infos = self._system, [info for _, info in self._states]
        quantities = np.array([[info[name] for name in spec.quantities] for info in infos])
        # A quantity of a step, such as a reward, has no value at the start.
        quantities[0] = np.where(np.isnan(quantities[0]), quantities[:2][-1], quantities[0])
        fields = np.array([info["field"] for info in infos], np.float32)
        return Episode(
            spec=spec,
            time=np.array([info["time"] for info in infos]),
            sensors=np.array(
                [observation[: len(spec.sensors)] for observation, _ in self._states], np.float32
            ),
            fields=fields.reshape(len(infos), -1, *spec.field.shape) if spec.field else fields,
            quantities=quantities,
            actions=np.array(self._actions, np.float32)
            .reshape(len(infos) - 1, len(spec.actions))
            .clip(-1, 1),
            ending=ending,
            start=self.env.get_wrapper_attr("start"),
            held=self.env.get_wrapper_attr("held"),
        )


def rollout(
    env: Env,
    policy: Policy,
    hardware: Hardware = Hardware(),
    tick: Tick = no_tick,
    *,
    may_diverge: bool = False,
    enough: Callable[[dict[str, Any]], bool] | None = None,
    **reset: Any,
) -> Episode:
    """One episode from `env.reset(**reset)`. It records true readings and the actuator's true motion.

    With `may_diverge`, a blow-up is no error: the episode ends there and says so.
    It also ends once `enough`, which is shown each step's `info`, is true.
    """
    finished: list[Episode] = []
    env = with_hardware(recorder := Recorder(env, finished.append), hardware)
    observation, _ = env.reset(**reset)
    policy.reset()
    with suppress(DivergedError) if may_diverge else nullcontext():
        while not finished:
            observation, *_, info = env.step(policy.act(observation))
            tick()
            if enough and enough(info) and not finished:
                recorder.keep_unfinished(0, SETTLED)
    return finished[0]
