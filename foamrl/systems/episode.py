"""One episode: aligned arrays under a spec."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import BaseModel

from foamrl.config import Objective
from foamrl.systems.objective import reward, trailing
from foamrl.systems.spec import Spec

TIME_LIMIT, DIVERGED, SETTLED = "time limit", "diverged", "settled"
STEADY_START, END_OF = "the steady flow", "the end of "


class Divergence(BaseModel, frozen=True):
    """The last time that the solver blew up while an episode was made."""

    cause: str
    action: float
    """The largest departure from rest that an actuator had been given by then."""
    lost_steps: int
    """Control steps that were simulated and are not in the episode, over all attempts."""


@dataclass(frozen=True)
class Episode:
    """`actions[k]` takes the system from state k to state k + 1."""

    spec: Spec
    time: np.ndarray
    """[steps + 1]"""
    sensors: np.ndarray
    """[steps + 1, sensors]"""
    fields: np.ndarray
    """[steps + 1, channels, *grid], or [steps + 1, 0] where the system has no field."""
    quantities: np.ndarray
    """[steps + 1, quantities]"""
    actions: np.ndarray
    """[steps, actions], in [-1, 1]."""
    ending: str = TIME_LIMIT
    """Why the episode ended."""
    start: str = ""
    """Where it started, such as a phase of the developed flow."""
    substeps: int = 1
    """The factor by which the system's time step was divided."""
    divergence: Divergence | None = None
    handed_on: bool = False
    """Whether its last state is kept for another episode to start from."""
    held: np.ndarray | None = None
    """[actions]: the action in force in the first state. None is rest."""
    joined: bool = False
    """Whether it goes on from the one before it in a list. This is not stored."""

    @property
    def steps(self) -> int:
        return len(self.actions)

    @property
    def duration(self) -> float:
        return self.steps * self.spec.control_interval

    @property
    def spent_steps(self) -> int:
        """All that were simulated to make it."""
        return self.steps + (self.divergence.lost_steps if self.divergence else 0)

    @property
    def known(self) -> np.ndarray:
        """[steps + 1, known]: the last action and the signals, at each state."""
        held = self.spec.rest if self.held is None else self.held
        return np.hstack([np.vstack([held, self.actions]), self.spec.signals_at(self.time)])

    def quantity(self, name: str) -> np.ndarray:
        """[steps]: the quantity after each action."""
        return self.quantities[1:, self.spec.quantities.index(name)]

    def rewards(self, objective: Objective) -> np.ndarray:
        """[steps]. They are not stored, so that another objective needs no new episodes."""
        return reward(
            objective, self.spec.quantities, trailing(self.quantities, objective.window), self.actions
        )

    def part(self, start: int = 0, stop: int | None = None) -> Self:
        """The steps `start:stop`, with the states on both sides of them."""
        start, stop, _ = slice(start, stop).indices(self.steps)
        states = {name: getattr(self, name)[start : stop + 1] for name in STATES}
        held = self.actions[start - 1] if start else self.held
        return replace(self, actions=self.actions[start:stop], held=held, **states)


STATES = ("time", "sensors", "fields", "quantities")
ARRAYS = (*STATES, "actions")
