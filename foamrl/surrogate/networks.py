"""The layers from which every model is built."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from threading import RLock

import torch
from torch import Tensor, nn

# By the number of grid axes.
CONVOLUTION = {1: nn.Conv1d, 2: nn.Conv2d}
TRANSPOSED = {1: nn.ConvTranspose1d, 2: nn.ConvTranspose2d}
POOLING = {1: nn.MaxPool1d, 2: nn.MaxPool2d}

_GLOBAL_GENERATOR = RLock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make layers with repeatable weights: torch draws them from its one global generator."""
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def mlp(sizes: Sequence[int], activation: type[nn.Module] = nn.SiLU) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def halved(shape: Sequence[int], times: int) -> tuple[int, ...]:
    return tuple(-(-points // 2**times) for points in shape)


def ridge(inputs: Tensor, targets: Tensor, penalty: float = 1e-3) -> tuple[Tensor, Tensor]:
    """Weight [outputs, inputs] and bias of the least-squares map from inputs to targets."""
    x, y = inputs - inputs.mean(0), targets - targets.mean(0)
    gram = (x.T @ x).double() + penalty * len(x) * torch.eye(x.shape[1], device=x.device)
    weight = torch.linalg.solve(gram, (x.T @ y).double()).T.float()
    return weight, targets.mean(0) - weight @ inputs.mean(0)


class Regressor(nn.Module):
    """An MLP that corrects a linear map.

    The linear part is solved for before training, so the MLP learns only what is nonlinear, and the
    model extrapolates sensibly towards states that a better controller will reach.
    """

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.correction = mlp([inputs, *hidden, outputs])
        for parameter in self.correction[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.linear(inputs) + self.correction(inputs)

    @torch.no_grad()
    def solve(self, inputs: Tensor, targets: Tensor, penalty: float = 1e-3) -> None:
        """Refit the linear part to what the MLP leaves."""
        weight, bias = ridge(inputs, targets - self.correction(inputs), penalty)
        self.linear.weight.copy_(weight)
        self.linear.bias.copy_(bias)


class Scaling(nn.Module):
    """Maps physical values to ones of zero mean and about unit spread."""

    mean: Tensor
    spread: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(*shape))
        self.register_buffer("spread", torch.ones(*shape))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread

    def undo(self, scaled: Tensor) -> Tensor:
        return torch.addcmul(self.mean, scaled, self.spread)

    def fit(self, values: Tensor) -> None:
        """`values` is [samples, channels, *grid]. A channel has one spread for its whole grid."""
        self.mean.copy_(values.mean(0))
        spread = values.var(0).reshape(len(self.mean), -1).mean(1).sqrt()
        self.spread.movedim(0, -1).copy_(torch.where(spread > 1e-8, spread, 1))
