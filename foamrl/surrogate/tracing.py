"""Turns one step of a rollout, written in torch, into the instructions of `kernels`.

The step is called once, on tensors that hold slot numbers in place of values. What only rearranges a
tensor rearranges those numbers and costs nothing later. Arithmetic adds instructions.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from foamrl.surrogate.kernels import MATRIX, MAXIMUM, MULTIPLY_ADD, SIGMOID

REARRANGING = {
    "__get__", "__getitem__", "dim", "chunk", "unbind", "unflatten", "flatten", "unsqueeze",
}  # fmt: skip


class Slots(Tensor):
    program: Program

    @classmethod
    def __torch_function__(cls, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__, kwargs or {}
        given = [*args[0]] if name in ("cat", "stack") else [*args, *kwargs.values()]
        program = next(value.program for value in given if isinstance(value, Slots))
        with torch._C.DisableTorchFunctionSubclass():
            if name in ("cat", "stack"):
                return program.traced(function([program.slots(part) for part in given], *args[1:], **kwargs))
            if name in REARRANGING:
                return program.traced(function(*args, **kwargs))
            operation = getattr(Arithmetic(program), name.strip("_"), None)
            if operation is None:
                raise NotImplementedError(f"A fused rollout cannot use torch's {name}.")
            return program.traced(operation(*args, **kwargs))


class Program:
    def __init__(self) -> None:
        self.size = 0
        """Slots in use."""
        self.constants: dict[float, int] = {}
        """The slot of each."""
        self.instructions: list[tuple[int, ...]] = []
        self.operands: list[np.ndarray] = []
        self.layers: list[tuple[Tensor, Tensor]] = []
        """The weight and bias of each matrix, which holds the bias as its last column."""

    def new(self, shape: Sequence[int]) -> Tensor:
        first, self.size = self.size, self.size + torch.Size(shape).numel()
        return self.traced(torch.arange(first, self.size).view(tuple(shape)))

    def traced(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            value = value.as_subclass(Slots)
            value.program = self
        return tuple(map(self.traced, value)) if type(value) is tuple else value

    def slots(self, value: Tensor | float) -> Tensor:
        """Anything that is not traced is taken to be constant."""
        if isinstance(value, Slots):
            return value
        numbers = torch.as_tensor(value)
        if numbers.requires_grad:
            raise NotImplementedError("A fused rollout trains only the weights of linear layers.")
        for number in dict.fromkeys(numbers.flatten().tolist()):
            if number not in self.constants:
                self.constants[number], self.size = self.size, self.size + 1
        places = [self.constants[number] for number in numbers.flatten().tolist()]
        return self.traced(torch.tensor(places, dtype=torch.int64).view(numbers.shape))

    def listed(self, parts: Sequence[Tensor]) -> np.ndarray:
        with torch._C.DisableTorchFunctionSubclass():
            return torch.cat([part.flatten() for part in parts]).numpy().astype(np.uint32)

    def pointwise(self, kind: int, *values: Tensor | float) -> Tensor:
        operands = torch.stack(torch.broadcast_tensors(*map(self.slots, values)))
        return self._add(kind, operands[0].shape, operands)

    def affine(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        first = sum(len(w) * (w.shape[1] + 1) for w, _ in self.layers)
        self.layers.append((weight, bias))
        one, trained = self.slots(torch.ones(1)), int(weight.requires_grad)
        rows = [
            self._add(MATRIX, [len(weight)], torch.cat([row, one]), first, trained)
            for row in inputs.reshape(-1, inputs.shape[-1])
        ]
        return self.traced(torch.stack(rows).view(*inputs.shape[:-1], -1))

    def _add(
        self, kind: int, shape: Sequence[int], operands: Tensor, weight: int = 0, trained: int = 0
    ) -> Tensor:
        first, result, listed = self.size, self.new(shape), sum(map(len, self.operands))
        self.operands.append(self.listed([operands]))
        self.instructions.append((kind, first, self.size - first, listed, operands.numel(), weight, trained))
        return result


class Arithmetic:
    """The torch functions of the same names, in terms of the kernels."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def addcmul(self, base: Any, a: Any, b: Any, value: float = 1) -> Tensor:
        return self._program.pointwise(MULTIPLY_ADD, a if value == 1 else self.mul(a, value), b, base)

    def add(self, a: Any, b: Any, alpha: float = 1) -> Tensor:
        return self.addcmul(a, b, alpha)

    def sub(self, a: Any, b: Any) -> Tensor:
        return self.add(a, b, -1)

    def mul(self, a: Any, b: Any) -> Tensor:
        return self.addcmul(0, a, b)

    def div(self, a: Any, constant: Any) -> Tensor:
        if isinstance(constant, Slots):
            raise NotImplementedError("A fused rollout divides only by constants.")
        return self.mul(a, 1 / constant)

    def lerp(self, start: Any, end: Any, share: Any) -> Tensor:
        return self.addcmul(start, self.sub(end, start), share)

    def sigmoid(self, a: Tensor) -> Tensor:
        return self._program.pointwise(SIGMOID, a)

    def tanh(self, a: Tensor) -> Tensor:
        return self.addcmul(-1, self.sigmoid(self.mul(a, 2)), 2)

    def silu(self, a: Tensor, inplace: bool = False) -> Tensor:
        return self.mul(a, self.sigmoid(a))

    def relu(self, a: Tensor, inplace: bool = False) -> Tensor:
        return self._program.pointwise(MAXIMUM, a, 0)

    def clamp(self, a: Tensor, low: Any, high: Any) -> Tensor:
        flipped = self.mul(self._program.pointwise(MAXIMUM, a, low), -1)
        return self.mul(self._program.pointwise(MAXIMUM, flipped, -high), -1)

    clip = clamp

    def sum(self, a: Tensor, axis: int, keepdim: bool = False) -> Tensor:
        total = reduce(self.add, self._program.traced(a.split(1, axis)))
        return total if keepdim else self._program.traced(total.squeeze(axis))

    def mean(self, a: Tensor, axis: int, keepdim: bool = False) -> Tensor:
        return self.div(self.sum(a, axis, keepdim), a.shape[axis])

    def linear(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return self._program.affine(inputs, weight, bias)

    def matmul(self, inputs: Tensor, matrix: Tensor) -> Tensor:
        return self.linear(inputs, matrix.T, matrix.new_zeros(matrix.shape[1]))

    def baddbmm(self, bias: Tensor, inputs: Tensor, matrices: Tensor) -> Tensor:
        return torch.stack([self.linear(x, matrices[k].T, bias[k, 0]) for k, x in enumerate(inputs)])
