"""The costs that lead a learner to the steady flow, sized by what that flow gains on the objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from foamrl.config import Experiment, Objective
from foamrl.systems.objective import mean_reward, reward
from foamrl.systems.spec import Spec

# For each unit of that gain: the cost of the latent state's speed, of a lift that lasts, and of rough action.
UNSTEADINESS, MEAN_LIFT, ROUGHNESS = 0.75, 1.0, 1.5
LIFT_PERIODS = 3
# Above this share of the shedding's speed, the cost is that of the speed's logarithm.
QUIET = 0.05
# Where no steady flow is known, it is taken to gain this share of the drag's cost.
USUAL_GAIN = 0.1


def end_rewards(objective: Objective, spec: Spec) -> tuple[float, float] | None:
    """The mean reward of the shedding flow and of the steady flow, if the second is known and higher."""
    if not (spec.base and spec.base.steady):
        return None
    shedding = mean_reward(objective, spec, np.array(spec.base.shedding))
    steady = mean_reward(objective, spec, np.array([spec.base.steady] * 2))
    return (shedding, steady) if steady > shedding else None


@dataclass(frozen=True)
class Guidance:
    """Costs that training adds to the objective."""

    shaping: Objective
    unsteadiness: float
    logarithmic: bool = False
    """Whether halving a small motion pays as much as halving a large one, so that none is left to grow."""
    roughness: float = 0.0
    """On the square of an action's change in a step, in units of its authority."""
    level: np.ndarray | None = None
    """The quantities from which `shaping` measures them."""

    @property
    def window(self) -> int:
        return self.shaping.window

    def reward(self, names: tuple[str, ...], recent: Any, action: Any) -> Any:
        """Of `shaping`, on arrays or tensors."""
        if self.level is not None:
            recent = recent - (recent.new_tensor(self.level) if isinstance(recent, Tensor) else self.level)
        return reward(self.shaping, names, recent, action)

    def cost_of_motion(self, speed: Tensor) -> Tensor:
        return self.unsteadiness * ((speed / QUIET).log1p() if self.logarithmic else speed)


def guided(experiment: Experiment, spec: Spec) -> Guidance:
    """The objective barely prefers the steady flow to its neighbours, so model errors would choose."""
    agent, objective, base = experiment.agent, experiment.objective, spec.base
    if agent.unsteadiness != "auto" or not base:
        return Guidance(agent.shaping, 0 if agent.unsteadiness == "auto" else agent.unsteadiness)
    level = np.array(base.steady or np.average(base.shedding, 0, np.hanning(len(base.shedding))))
    shedding, steady = end_rewards(objective, spec) or (0, 0)
    gain = steady - shedding if base.steady else USUAL_GAIN * abs(objective.linear.get("cd", 0) * level[0])
    if agent.shaping != Objective() or objective.linear.get("cl"):
        return Guidance(agent.shaping, UNSTEADINESS * gain, True, ROUGHNESS * gain)
    shaping = Objective(absolute={"cl": MEAN_LIFT * gain}, window=spec.steps_in(LIFT_PERIODS))
    return Guidance(shaping, UNSTEADINESS * gain, True, ROUGHNESS * gain, level)
