"""The reward: one differentiable function for real and latent steps, on NumPy arrays or tensors."""

from typing import Any

import numpy as np

from foamrl.config import Objective


def reward(objective: Objective, names: tuple[str, ...], recent: Any, action: Any) -> Any:
    """r = -sum(linear * q) - sum(absolute * |q|) - sum(square * q^2) - action * |a|^2 (eq. 1).

    `recent` is [steps, ..., len(names)]; q is its mean over the last `objective.window` steps.
    `action` is [..., actions].
    """
    mean = recent[-objective.window :].mean(0)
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
