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
NOISE, MOST_NOISE = 0.15, 0.5


class DoubtedSystem(LatentSystem):
    """Unless it is `refining` a controller that has been on the rig, faint signals are drowned too."""

    def __init__(self, surrogate: Surrogate, data: Dataset, experiment: Experiment, refining: bool) -> None:
        super().__init__(surrogate, data, experiment, refining)
        if not refining:
            noise = min(NOISE * math.sqrt(len(self._observer.probes or self.spec.sensors)), MOST_NOISE)
            self._observer = self._observer.model_copy(update={"noise": max(self._observer.noise, noise)})

    def outside(self, state: State, steps: int) -> Tensors:
        errors = (size * torch.erf(state.faults.draw_factor() / math.sqrt(2)) for size in (GAIN, TIMING))
        return *super().outside(state, steps), *(error.repeat(steps, 1, 1, 1) for error in errors)

    def _driven(self, loop: Loop, command: Tensor, *outside: Tensor) -> Tensor:
        gain, lateness = outside
        return command + gain * command + lateness * (loop.commands[..., -1, : self._actions] - command)
