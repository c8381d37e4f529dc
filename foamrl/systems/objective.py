"""The reward: one differentiable function for real and latent steps, on NumPy arrays or tensors."""

from typing import Any

import numpy as np

from foamrl.config import Experiment, Objective
from foamrl.config.objective import RewardFunction
from foamrl.errors import InputError
from foamrl.storage import key_of
from foamrl.systems.spec import Spec

# The Python objectives of this process, by the label that experiments know them by.
_FUNCTIONS: dict[str, RewardFunction] = {}


def reward(objective: Objective, names: tuple[str, ...], recent: Any, action: Any) -> Any:
    """r = -sum(linear * q) - sum(absolute * |q|) - sum(square * q^2) - action * |a|^2 (eq. 1).

    `recent` is [steps, ..., len(names)]; q is its mean over the last `objective.window` steps.
    `action` is [..., actions].
    """
    mean = recent[-1] if objective.window == 1 else recent[-objective.window :].mean(0)
    if objective.function:
        return _call(function_of(objective), names, mean, action)
    cost = objective.action * (action**2).sum(-1)
    for name, weight in objective.linear.items():
        cost = cost + weight * mean[..., names.index(name)]
    for name, weight in objective.absolute.items():
        cost = cost + weight * abs(mean[..., names.index(name)])
    for name, weight in objective.square.items():
        cost = cost + weight * mean[..., names.index(name)] ** 2
    return -cost


def trailing(quantities: Any, window: int) -> Any:
    """[steps + 1, ...] -> [window, steps, ...]: what each step's reward looks back on."""
    return quantities[(np.arange(1, len(quantities)) + np.arange(1 - window, 1)[:, None]).clip(0)]


def function_of(objective: Objective) -> RewardFunction:
    if objective.function not in _FUNCTIONS:
        raise InputError(
            f"This run's objective is the Python function {objective.function.rpartition('-')[0]}. "
            "Pass it again, as in foamrl.run(folder, objective=...)."
        )
    return _FUNCTIONS[objective.function]


def with_objective(experiment: Experiment, spec: Spec, function: RewardFunction | None) -> Experiment:
    """The experiment with `function`, if any, in place of the objective's weights."""
    if function is None:
        if experiment.objective.function:
            function_of(experiment.objective)
        return experiment
    label = f"{getattr(function, '__name__', type(function).__name__)}-{_digest(function, spec)}"
    _FUNCTIONS[label] = function
    objective = Objective(function=label, window=experiment.objective.window)
    return experiment.model_copy(update={"objective": objective})


def _digest(function: RewardFunction, spec: Spec) -> str:
    """Of its values on fixed inputs, which follow any change in it or in what it refers to."""
    names, actions, random = spec.quantities, len(spec.actions), np.random.default_rng(0)
    quantities = random.normal(size=(8, 64, len(names))) * np.logspace(-3, 3, 64)[:, None]
    action = random.uniform(-1, 1, (8, 64, actions))
    try:
        values = _call(function, names, quantities, action)
    except Exception as error:
        raise InputError(f"The objective failed on tensors of {', '.join(names)}: {error!r}") from error
    if values.shape != (8, 64):
        raise InputError(f"For quantities of shape (8, 64), the objective gave the shape {values.shape}.")
    return key_of([f"{value:.6g}" for value in values.ravel()])


def _call(function: RewardFunction, names: tuple[str, ...], quantities: Any, action: Any) -> Any:
    import torch

    value = function(
        dict(zip(names, torch.as_tensor(quantities).unbind(-1), strict=True)), torch.as_tensor(action)
    )
    return value.numpy() if isinstance(quantities, np.ndarray) else value


def mean_reward(objective: Objective, spec: Spec, quantities: np.ndarray) -> float:
    """Of a stretch without control, [steps, quantities]."""
    recent = trailing(quantities, objective.window)
    return float(reward(objective, spec.quantities, recent, np.tile(spec.rest, (recent.shape[1], 1))).mean())
