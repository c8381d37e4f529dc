"""Training for a wake that is known only from logs, where no round can show what the surrogate has wrong.

Control takes the flow where the logs have not been, and there it answers with another gain and phase. A
policy that is tuned to the surrogate's then drives an oscillation of its own.
"""

import math

import torch
from torch import Tensor

from foamrl.config import Experiment
from foamrl.control.latent_system import LatentSystem, Loop, State
from foamrl.surrogate.dataset import Dataset
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.scan import Tensors

# The most by which a rollout's actuators are off: in gain, and early or late in control steps.
GAIN, TIMING = 0.2, 0.4
# The noise that keeps a first controller's gain low, over the spread: for one sensor, and at most.
# More sensors average it away.
NOISE, MOST_NOISE = 0.09, 0.3
# The RMS share of a recorded motion that stirs the flow, and the lift's cost over that of motion.
STIR, SWING = 0.12, 2.0


class DoubtedSystem(LatentSystem):
    """The actuators err. Unless it is `refining`, the sensors are noisy too, and the flow never rests.

    Logs of excitation promise a rest that the real wake does not come to. A first controller has to keep
    the lift small while the wake goes on moving.
    """

    def __init__(self, surrogate: Surrogate, data: Dataset, experiment: Experiment, refining: bool) -> None:
        super().__init__(surrogate, data, experiment, refining)
        self._is_first = not refining
        self._stirs = STIR * self._is_first * self._motions
        if self._is_first:
            noise = min(NOISE * math.sqrt(len(self._observer.probes or self.spec.sensors)), MOST_NOISE)
            self._observer = self._observer.model_copy(update={"noise": max(self._observer.noise, noise)})

    def outside(self, state: State, steps: int) -> Tensors:
        """Then the actuators' errors in gain and timing, and the stir."""
        gain, timing, place = (torch.erf(state.faults.draw_factor() / math.sqrt(2)) for _ in range(3))
        rows = (len(self._stirs) * place[..., 0]).long() + torch.arange(steps).to(state.row)[:, None, None]
        return (
            *super().outside(state, steps),
            *(error.repeat(steps, 1, 1, 1) for error in (GAIN * gain, TIMING * timing)),
            self._stirs[rows % len(self._stirs)] * state.faults.draw_factor(),
        )

    def step(self, loop: Loop, command: Tensor, outside: Tensors) -> Loop:
        return super().step(loop._replace(latent=loop.latent + outside[-1]), command, outside[:-1])

    def _driven(self, loop: Loop, command: Tensor, *outside: Tensor) -> Tensor:
        gain, lateness = outside
        return command + gain * command + lateness * (loop.commands[..., -1, : self._actions] - command)

    def reward(self, recent: Tensor, before: Tensor, latent: Tensor, ramp: Tensor, shaped: bool) -> Tensor:
        value = super().reward(recent, before, latent, ramp, shaped)
        if not (shaped and self._is_first):
            return value
        lift = recent[..., self.spec.quantities.index("cl")]
        return value - SWING * self._guidance.unsteadiness * (lift[-1] - lift.mean(0)).abs()
