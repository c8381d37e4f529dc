"""`scan` as one operation of torch's: the step is traced once, and the kernels run it."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  The kernels' BLAS must be loaded for its threads to be found.
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from foamrl.surrogate import kernels
from foamrl.surrogate.scan import Step, Tensors
from foamrl.surrogate.tracing import Program

_pools = cache(ThreadpoolController)


class Fused:
    """For tensors of fixed shapes. Gradients run from the outputs to the trained weights alone.

    Each call overwrites what the last one's gradients are computed from.
    """

    def __init__(self, step: Step) -> None:
        self._step, self._frames = step, np.zeros(0)

    def __call__(self, state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        if not self._frames.size:
            self._trace(state, inputs)
        first, given = _rows(tuple(part[None] for part in state))[0], _rows(inputs)
        self._frames[0, : len(first)] = first
        self._frames[:-1, len(first) : len(first) + given.shape[1]] = given
        matrices = [torch.cat([weight, bias[:, None]], 1).flatten() for weight, bias in self._layers]
        outputs = _Through.apply(torch.cat(matrices), self)
        last = _tensors(torch.tensor(self._frames[-1:, : len(first)]), self._state_shapes)
        return tuple(part[0] for part in last), _tensors(outputs, self._output_shapes)

    def forward(self, weights: np.ndarray) -> np.ndarray:
        with _torchs_threads():
            kernels.forward(self._frames, *self._code, weights, self._state)
        return self._frames[:-1].take(self._outputs, 1)

    def backward(self, weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        with _torchs_threads():
            return kernels.backward(self._frames, *self._code, weights, self._state, self._outputs, wanted)

    def _trace(self, state: Tensors, inputs: Tensors) -> None:
        program, steps, batch = Program(), len(inputs[0]), state[0].shape[1]
        traced = tuple(program.new(part[:, :1].shape) for part in state)
        following, outputs = self._step(traced, tuple(program.new(part[0, :, :1].shape) for part in inputs))
        self._state, self._outputs = program.listed(following), program.listed(outputs)
        self._state_shapes, self._output_shapes = ([part.shape for part in p] for p in (following, outputs))
        self._code = np.array(program.instructions), np.concatenate(program.operands)
        self._layers, self._frames = program.layers, np.zeros((steps + 1, program.size, batch), np.float32)
        self._frames[:, list(program.constants.values())] = np.array(list(program.constants))[:, None]


class _Through(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, fused: Fused) -> Tensor:
        context.fused, context.weights = fused, weights.detach().numpy()
        return torch.from_numpy(fused.forward(context.weights))

    @staticmethod
    def backward(context: Any, wanted: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(context.fused.backward(context.weights, wanted.contiguous().numpy())), None


def _torchs_threads() -> AbstractContextManager:
    return _pools().limit(limits=torch.get_num_threads(), user_api="blas")


def _rows(parts: Tensors) -> np.ndarray:
    """Each [time, members, batch, ...] -> [time, slots, batch]"""
    return torch.cat([part.detach().movedim(2, -1).flatten(1, -2) for part in parts], 1).numpy()


def _tensors(rows: Tensor, shapes: list[torch.Size]) -> Tensors:
    """The reverse of `_rows`. The shapes are those of one step, with a batch of one."""
    steps, _, batch = rows.shape
    parts = zip(rows.split([shape.numel() for shape in shapes], 1), shapes, strict=True)
    return tuple(
        part.reshape(steps, shape[0], *shape[2:], batch).movedim(-1, 2).contiguous() for part, shape in parts
    )
