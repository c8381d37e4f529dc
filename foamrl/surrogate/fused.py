"""`scan` as one operation of torch's: the step is traced once, and the kernels run it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from foamrl.surrogate import kernels
from foamrl.surrogate.lanes import LANES
from foamrl.surrogate.scan import Step, Tensors
from foamrl.surrogate.tracing import Program


class Fused:
    """For tensors of fixed shapes. Gradients run from the outputs to the trained weights alone.

    Each call overwrites what the last one's gradients are computed from.
    """

    def __init__(self, step: Step) -> None:
        self._step, self._frames = step, np.zeros(0)

    def __call__(self, state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        if not self._frames.size:
            self._trace(state, inputs)
        first, given = self._rows(tuple(part[None] for part in state))[:, 0], self._rows(inputs)
        size = first.shape[1]
        self._frames[:, 0, :size], self._frames[:, :-1, size : size + given.shape[2]] = first, given
        matrices = [torch.cat([weight, bias[:, None]], 1).flatten() for weight, bias in self._layers]
        outputs = _Through.apply(torch.cat(matrices), self)
        last = self._tensors(torch.tensor(self._frames[:, -1:, :size]), self._state_shapes)
        return tuple(part[0] for part in last), self._tensors(outputs, self._output_shapes)

    def forward(self, weights: np.ndarray) -> np.ndarray:
        for frames in _flat(self._frames):
            kernels.forward(frames, *self._code, weights, LANES * self._state)
        return self._frames.take(self._outputs, 2)[:, :-1]

    def backward(self, weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        rest = *self._code, weights, LANES * self._state, LANES * self._outputs
        blocks = zip(_flat(self._frames), _flat(wanted), strict=True)
        return np.sum([kernels.backward(frames, *rest, part) for frames, part in blocks], 0)

    def _trace(self, state: Tensors, inputs: Tensors) -> None:
        program, steps, self._batch = Program(), len(inputs[0]), state[0].shape[1]
        traced = tuple(program.new(part[:, :1].shape) for part in state)
        following, outputs = self._step(traced, tuple(program.new(part[0, :, :1].shape) for part in inputs))
        self._state, self._outputs = program.listed(following), program.listed(outputs)
        self._state_shapes, self._output_shapes = ([part.shape for part in p] for p in (following, outputs))
        self._code = np.array(program.instructions), LANES * np.concatenate(program.operands)
        shape = -(-self._batch // LANES), steps + 1, max(program.size, LANES), LANES
        # Torch's memory begins at a cache line, so that no slot spans two.
        self._layers, self._frames = program.layers, torch.zeros(shape).numpy()
        self._frames[..., list(program.constants.values()), :] = np.array(list(program.constants))[:, None]

    def _rows(self, parts: Tensors) -> np.ndarray:
        """Each [time, members, batch, ...] -> [blocks, time, slots, LANES]. The batch repeats to fit."""
        rows = torch.cat([part.detach().movedim(2, -1).flatten(1, -2) for part in parts], 1)
        if self._batch % LANES:
            rows = rows[..., torch.arange(len(self._frames) * LANES) % self._batch]
        return rows.unflatten(-1, (-1, LANES)).movedim(-2, 0).numpy()

    def _tensors(self, blocks: Tensor, shapes: list[torch.Size]) -> Tensors:
        """The reverse of `_rows`. The shapes are those of one step, with a batch of one."""
        rows = blocks.movedim(0, -2).flatten(-2)
        rows = rows[..., : self._batch] if self._batch % LANES else rows
        parts = zip(rows.split([shape.numel() for shape in shapes], 1), shapes, strict=True)
        return tuple(
            part.unflatten(1, (shape[0], *shape[2:])).movedim(-1, 2).contiguous() for part, shape in parts
        )


class _Through(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weights: Tensor, fused: Fused) -> Tensor:
        context.fused, context.weights = fused, weights.detach().numpy()
        return torch.from_numpy(fused.forward(context.weights))

    @staticmethod
    def backward(context: Any, wanted: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(context.fused.backward(context.weights, wanted.contiguous().numpy())), None


def _flat(blocks: np.ndarray) -> np.ndarray:
    return blocks.reshape(*blocks.shape[:2], -1)
