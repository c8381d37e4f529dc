"""A step that is repeated through time."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]
Step = Callable[[Tensors, Tensors], tuple[Tensors, Tensors]]
"""From the state and that step's inputs to the next state and outputs. Each begins [members, batch]."""
Scan = Callable[[Tensors, Tensors], tuple[Tensors, Tensors]]
"""From the first state and all inputs, with time in front, to the last state and all outputs."""


def scan(step: Step, state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
    outputs = []
    for now in zip(*inputs, strict=True):
        state, output = step(state, now)
        outputs.append(output)
    return state, tuple(map(torch.stack, zip(*outputs, strict=True)))


def for_training(step: Step, device: torch.device) -> Scan:
    """The networks are so small that, on a CPU, torch's time would go into calling each operation."""
    if device.type != "cpu":
        return partial(scan, step)
    # numba takes half a second to import, which running a controller is spared.
    from foamrl.surrogate.fused import Fused

    return Fused(step)
