"""Adam, and Adam in the principal axes of each matrix's gradients (SOAP: Vyas et al., arXiv 2409.11321)."""

from functools import partial

import torch
from torch import Tensor
from torch.optim.adam import adam

MOMENTUM, MEMORY, AXES_MEMORY = 0.9, 0.99, 0.95
# The longest side of a matrix whose axes are worth finding, and the steps between finding them.
LONGEST, INTERVAL = 256, 10
# The function, since the class `Adam` imports torch's compiler, which takes as long as importing torch.
_adam = partial(
    adam, fused=True, amsgrad=False, beta1=MOMENTUM, beta2=MEMORY, weight_decay=0, eps=1e-8, maximize=False
)


def _axes(moment: Tensor) -> Tensor:
    """The weakest first. The shift lets the solver converge where gradients are zero."""
    shift = (1e-6 * moment.amax() + 1e-20) * torch.eye(moment.shape[-1], device=moment.device)
    return torch.linalg.eigh(moment + shift)[1]


class Turned:
    """One matrix, or one for each ensemble member, whose steps are taken along its own axes.

    Readings and latent states are strongly correlated, so along the plain axes the weak directions,
    which matter most near a steady flow, would take thousands of steps to learn.
    """

    def __init__(self, matrix: Tensor) -> None:
        self.matrix, self.gradient, self.change = matrix, torch.zeros_like(matrix), torch.zeros_like(matrix)
        sides = [side if side <= LONGEST else 0 for side in matrix.shape[-2:]]
        self._moments = [matrix.new_zeros(*matrix.shape[:-2], side, side) for side in sides]
        self._axes: list[Tensor | None] = [None, None]

    def turn_gradient(self, mean: Tensor, refresh: bool) -> None:
        """`mean` is Adam's, which has to follow the axes."""
        plain = self.matrix.grad
        assert plain is not None
        for moment, side in zip(self._moments, (plain, plain.mT), strict=True):
            if moment.numel():
                moment.lerp_(side @ side.mT, 1 - AXES_MEMORY)
        if refresh:
            before = self._turn(mean, back=True)
            self._axes = [_axes(moment) if moment.numel() else None for moment in self._moments]
            mean.copy_(self._turn(before))
        self.gradient.copy_(self._turn(plain))

    def apply_change(self) -> None:
        self.matrix += self._turn(self.change, back=True)
        self.change.zero_()

    def _turn(self, values: Tensor, back: bool = False) -> Tensor:
        left, right = self._axes
        if left is not None:
            values = (left if back else left.mT) @ values
        return values if right is None else values @ (right.mT if back else right)


class Optimiser:
    def __init__(self, parameters: list[Tensor], turned: bool) -> None:
        self._all, self._steps = [torch.zeros_like(parameter) for parameter in parameters], 0
        for parameter, gradient in zip(parameters, self._all, strict=True):
            parameter.grad = gradient
        matrices = [p for p in parameters if turned and p.dim() in (2, 3) and min(p.shape[-2:]) > 1]
        plain = [p for p in parameters if not any(p is matrix for matrix in matrices)]
        self._turned = list(map(Turned, matrices))
        self._moved = [t.change for t in self._turned] + plain
        self._gradients = [t.gradient for t in self._turned] + [p.grad for p in plain if p.grad is not None]
        self._means, self._squares = ([torch.zeros_like(p) for p in self._moved] for _ in range(2))
        self._counts = [p.new_zeros(()) for p in self._moved]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Use the gradients, and clear them."""
        for turned, mean in zip(self._turned, self._means, strict=False):
            turned.turn_gradient(mean, self._steps % INTERVAL == 0)
        _adam(self._moved, self._gradients, self._means, self._squares, [], self._counts, lr=rate)
        for turned in self._turned:
            turned.apply_change()
        torch._foreach_zero_(self._all)
        self._steps += 1
