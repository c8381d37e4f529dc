"""The costs that lead a learner to the steady flow, sized by what that flow gains on the objective."""

from dataclasses import dataclass

import numpy as np

from foamrl.config import Experiment, Objective
from foamrl.systems.objective import reward, trailing
from foamrl.systems.spec import Spec

# For each unit of that gain: the cost of the latent state's speed, of a lift that lasts, and of rough action.
UNSTEADINESS, MEAN_LIFT, ROUGHNESS = 2.0, 1.0, 0.7
LIFT_PERIODS = 3


def end_rewards(objective: Objective, spec: Spec) -> tuple[float, float] | None:
    """The mean reward of the shedding flow and of the steady flow, if the second is known and higher."""
    if not (spec.base and spec.base.steady):
        return None

    def mean(quantities: np.ndarray) -> float:
        recent = trailing(quantities, objective.window)
        return float(
            reward(objective, spec.quantities, recent, np.tile(spec.rest, (recent.shape[1], 1))).mean()
        )

    shedding, steady = mean(np.array(spec.base.shedding)), mean(np.array([spec.base.steady] * 2))
    return (shedding, steady) if steady > shedding else None


@dataclass(frozen=True)
class Guidance:
    """Costs that training adds to the objective."""

    shaping: Objective
    unsteadiness: float
    roughness: float = 0.0
    """On the square of an action's change in a step, in units of its authority."""


def guided(experiment: Experiment, spec: Spec) -> Guidance:
    """The objective barely prefers the steady flow to its neighbours, so model errors would choose."""
    agent, objective = experiment.agent, experiment.objective
    if agent.unsteadiness != "auto":
        return Guidance(agent.shaping, agent.unsteadiness)
    shedding, steady = end_rewards(objective, spec) or (0, 0)
    gain, shaping = steady - shedding, agent.shaping
    if gain and shaping == Objective() and not objective.linear.get("cl"):
        shaping = Objective(absolute={"cl": MEAN_LIFT * gain}, window=spec.steps_in(LIFT_PERIODS))
    return Guidance(shaping, UNSTEADINESS * gain, ROUGHNESS * gain)
