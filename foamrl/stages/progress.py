"""How near a flow has come to its steady state, and whether it is one of those that are hard to calm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from foamrl.config import Flow, Objective
from foamrl.control.guidance import end_rewards
from foamrl.runs.records import Round
from foamrl.stages.simulator import Simulator
from foamrl.systems.episode import DIVERGED, Episode
from foamrl.systems.spec import Spec

# How far an episode may end below and above the steady flow's reward, over what that flow gains. The wake
# goes on lengthening long after it is still, and a controller that does better may have more to find.
BELOW, ABOVE = 0.08, 0.03
# Shares of the uncontrolled swing: none to speak of, and those of a faded, still, calming and lively flow.
NOTHING, FADED, STILL, CALM, LIVELY = 0.02, 0.05, 0.08, 0.15, 0.3
# The share of the gain that an episode of a still flow adds, if its wake is still lengthening.
RISING = 0.01
# The periods of flow that are enough for an easy problem. Sensors on walls alone seldom make one: the
# mode that grows on a steady wake lies far downstream, and they barely see it.
ENOUGH, ENOUGH_FROM_WALLS = 52, 35


def refines(simulator: Simulator, rounds: Sequence[Round]) -> bool:
    """Whether these rounds have shown that the flow needs patient ones."""
    flow = simulator.experiment.system
    if not (rounds and isinstance(flow, Flow)):
        return False
    periods = ENOUGH_FROM_WALLS if all(group.patch for group in flow.sensor_groups) else ENOUGH
    return rounds[-1].real_time > periods * sum(live.spec.time_scale for live in simulator.lives)


@dataclass(frozen=True)
class Progress:
    way: float
    """The share of the steady flow's gain in reward that the last period has."""
    rise: float
    """How much more that is than in the first period."""
    motion: np.ndarray
    """[periods]: the swing of the sensors or of the lift, whichever is larger, over that without control."""

    @property
    def near(self) -> bool:
        return 1 - BELOW < self.way < 1 + ABOVE

    @property
    def lively(self) -> bool:
        return bool(self.motion[-1] > LIVELY)

    @property
    def calming(self) -> bool:
        last = self.motion[-1]
        return bool(last < NOTHING or last < min(CALM, 0.7 * self.motion[-3:].max())) and self.way < 1 + ABOVE

    @property
    def finishing(self) -> bool:
        """Whether the controller is doing well enough to be left to go on."""
        return self.calming and bool(self.motion[-1] > NOTHING or self.rise > RISING)

    def arrived(self, refining: bool) -> bool:
        """A flow that needs `refining` calms down now and then under a poor controller too."""
        recent = self.motion[-3:]
        if refining:
            return self.near and bool(recent.max() < STILL / 2)
        fading = recent[-1] == recent.min() and recent[-1] < FADED
        return self.near and bool(fading or (self.calming and recent[-1] < STILL))


def lift_swing(spec: Spec) -> float:
    """Its standard deviation without control."""
    assert spec.base is not None
    return float(np.std(spec.base.shedding, 0)[spec.quantities.index("cl")])


def progress_of(objective: Objective, episodes: list[Episode]) -> Progress | None:
    """Of the worst of the episodes, where the steady flow is known and is a gain."""
    spec, period = episodes[0].spec, episodes[0].spec.steps_in(1)
    periods, rewards = min(episode.steps for episode in episodes) // period, end_rewards(objective, spec)
    if not (spec.base and rewards and periods) or any(episode.ending == DIVERGED for episode in episodes):
        return None

    def swing(values: np.ndarray, uncontrolled: ArrayLike) -> np.ndarray:
        """From the changes in each step, since the wake's slow drift is no motion."""
        changes = np.diff(values[-periods * period - 1 :], axis=0).reshape(periods, -1)
        size = (
            2
            * np.sin(np.pi * spec.control_interval / spec.time_scale)
            * np.linalg.norm(np.ravel(uncontrolled))
        )
        return np.linalg.norm(changes, axis=1) / period**0.5 / size

    lift = spec.quantities.index("cl")
    motions = [swing(episode.sensors, spec.spread) for episode in episodes]
    motions += [swing(episode.quantities[:, lift], lift_swing(spec)) for episode in episodes]
    shares = [(episode.rewards(objective) - rewards[0]) / (rewards[1] - rewards[0]) for episode in episodes]
    first, last = (
        min(share[part].mean() for share in shares) for part in (slice(period), slice(-period, None))
    )
    return Progress(last, last - first, np.max(motions, 0))
