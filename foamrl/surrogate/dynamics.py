"""The action-conditioned dynamics (eqs. 5 and 6), as an ensemble that is evaluated as one batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from foamrl.config import learning
from foamrl.surrogate.dataset import Dataset
from foamrl.surrogate.networks import products, quadratic_ridge
from foamrl.surrogate.scan import Scan, Tensors, scan
from foamrl.surrogate.training import Lesson

Memory = tuple[Tensor, ...]


class Dynamics(nn.Module, ABC):
    """Anything that can be fitted, start a memory and take a step.

    The ramp is the action and signals at both ends of the control interval. Every tensor is
    [members, batch, size]; sequences have time in front. The last `held` of the latent state never change.
    """

    def __init__(self, latent: int, known: int, config: learning.Dynamics, held: int = 0) -> None:
        super().__init__()
        self.config, self.members, self.warm_up_steps = config, config.members, config.warm_up

    @abstractmethod
    def fit(self, latents: Tensor, data: Dataset, lesson: Lesson, descend: Callable[[], None]) -> None:
        """`latents` has a row for each of the data's. `descend` trains on free rollouts by gradients."""

    @abstractmethod
    def blank(self, latent: Tensor) -> Memory:
        """The memory before anything has been seen."""

    @abstractmethod
    def forward(self, latent: Tensor, ramp: Tensor, memory: Memory) -> tuple[Tensor, Memory]: ...

    def warm_up(self, latents: Tensor, ramps: Tensor) -> Memory:
        """The memory at the last of the states. `ramps[k]` led to `latents[k]`."""
        memory = self.blank(latents[0])
        for latent, ramp in zip(latents[:-1], ramps[1:], strict=True):
            _, memory = self(latent, ramp, memory)
        return memory

    def step(self, state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        """Of a rollout. Where `free` is 0, it starts from the recorded latent state and not from its own."""
        (latent, *memory), (recorded, free, ramp) = state, inputs
        latent, after = self(recorded.lerp(latent, free), ramp, tuple(memory))
        return (latent, *after), (latent,)

    def predict(self, latents: Tensor, ramps: Tensor, run: Scan | None = None) -> Tensor:
        """From the first `warm_up_steps + 1` of `latents`, the free rollout of the rest."""
        free = torch.ones_like(latents[:-1, ..., :1])
        free[: self.warm_up_steps + 1] = 0
        first, run = (latents[0], *self.blank(latents[0])), run or partial(scan, self.step)
        return run(first, (latents[:-1], free, ramps[1:]))[1][0][self.warm_up_steps :]


class Recurrent(Dynamics):
    """z' = z + W [z, ramp, h] + b, where h is a recurrent layer's output for the input [z, ramp]."""

    GATES: int
    bound: Tensor
    pairs: Tensor | None
    moving: Tensor | None

    def __init__(self, latent: int, known: int, config: learning.Dynamics, held: int = 0) -> None:
        super().__init__(latent, known, config, held)
        self.cells = config.cells if self.GATES else 0
        inputs = latent + 2 * known + self.cells
        self.gates = nn.Parameter(torch.randn(self.members, inputs, self.GATES * self.cells) / inputs**0.5)
        self.gate_bias = nn.Parameter(torch.zeros(self.members, 1, self.GATES * self.cells))
        self.increment = nn.Parameter(torch.zeros(self.members, inputs, latent))
        self.increment_bias = nn.Parameter(torch.zeros(self.members, 1, latent))
        self.register_buffer("bound", torch.ones(latent))
        self.register_buffer("pairs", torch.zeros(latent**2, latent) if config.quadratic else None)
        self.register_buffer("moving", (torch.arange(latent) < latent - held).float() if held else None)

    def fit(self, latents: Tensor, data: Dataset, lesson: Lesson, descend: Callable[[], None]) -> None:
        self.bound.copy_(2 * latents.abs().amax(0))
        if not self.cells or not (lesson.warm or lesson.plain):
            now, following = data.windows(2).T
            self._start_from_least_squares(
                latents[now], data.ramp[following], latents[following], data.weights[following]
            )
        if self.cells:
            descend()

    def blank(self, latent: Tensor) -> Memory:
        return (latent.new_zeros(*latent.shape[:-1], self.cells),) * 2

    def remember(self, gates: Tensor, cell: Tensor) -> Memory:
        raise NotImplementedError

    def forward(self, latent: Tensor, ramp: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        output, cell = memory
        if self.cells:
            gates = torch.baddbmm(self.gate_bias, torch.cat([latent, ramp, output], -1), self.gates)
            output, cell = self.remember(gates, cell)
        change = torch.baddbmm(self.increment_bias, torch.cat([latent, ramp, output], -1), self.increment)
        if self.pairs is not None:
            change = change + products(latent) @ self.pairs
        if self.moving is not None:
            change = change * self.moving
        return (latent + change).clamp(-self.bound, self.bound), (output, cell)

    @torch.no_grad()
    def _start_from_least_squares(
        self, latent: Tensor, ramp: Tensor, following: Tensor, weights: Tensor
    ) -> None:
        """Begin as the best linear or quadratic model. Arguments are [samples, size]."""
        paired = 0 if self.pairs is None else latent.shape[1]
        weight, bias, pairs = quadratic_ridge(
            torch.cat([latent, ramp], 1), following - latent, paired, self.config.ridge, weights
        )
        if self.pairs is not None:
            self.pairs.copy_(pairs.T)
        self.increment[:, : weight.shape[1]] = weight.T
        self.increment_bias[:] = bias


class Lstm(Recurrent):
    GATES = 4

    def remember(self, gates: Tensor, cell: Tensor) -> Memory:
        # tanh(x) = 2 sigmoid(2x) - 1, so that one call on contiguous memory serves all four gates.
        admit, keep, emit, candidate = gates.sigmoid().chunk(4, -1)
        cell = torch.addcmul(keep * cell - admit, admit, candidate, value=2)
        return emit * cell.tanh(), cell


class Rnn(Recurrent):
    GATES = 1

    def remember(self, gates: Tensor, cell: Tensor) -> Memory:
        return gates.tanh(), cell


class Dmd(Recurrent):
    """Dynamic mode decomposition with control: no memory, so the least-squares start is the whole model."""

    GATES = 0


DYNAMICS: dict[str, type[Dynamics]] = {"lstm": Lstm, "rnn": Rnn, "dmd": Dmd}
