"""The layers from which every model is built."""

import math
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
    return tuple(math.ceil(points / 2**times) for points in shape)


def ridge(
    inputs: Tensor, targets: Tensor, penalty: float = 1e-3, weights: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Weight [outputs, inputs] and bias of the least-squares map. `weights` multiply each sample's error."""
    scale = inputs.new_ones(len(inputs), 1).double() if weights is None else weights.double()[:, None]
    middle, level = ((values * scale**2).sum(0) / (scale**2).sum() for values in (inputs, targets))
    x, y = (inputs - middle) * scale, (targets - level) * scale
    # Both forms give the same weights. The smaller Gram matrix is never larger than the inputs.
    wide = len(x) < x.shape[1]
    gram = x @ x.T if wide else x.T @ x
    gram.diagonal().add_(penalty * len(x))
    weight = (x.T @ torch.linalg.solve(gram, y) if wide else torch.linalg.solve(gram, x.T @ y)).T
    return weight.float(), (level - weight @ middle).float()


def products(values: Tensor) -> Tensor:
    """[..., n] -> [..., n * n]"""
    return (values[..., None] * values[..., None, :]).flatten(-2)


def quadratic_ridge(
    inputs: Tensor,
    targets: Tensor,
    paired: int,
    penalty: float,
    weights: Tensor | None = None,
    unpaired: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """As `ridge`, and third the weight on `products` of the `paired` inputs that follow `unpaired`."""
    first, second = torch.triu_indices(paired, paired, device=inputs.device)
    weight, bias = ridge(
        torch.cat([inputs, inputs[:, unpaired + first] * inputs[:, unpaired + second]], 1),
        targets,
        penalty,
        weights,
    )
    pairs = weight.new_zeros(len(weight), paired * paired)
    pairs[:, first * paired + second] = weight[:, inputs.shape[1] :]
    return weight[:, : inputs.shape[1]], bias, pairs


def joined(layers: nn.Sequential, at: int, inputs: Tensor, extra: Tensor) -> Tensor:
    """Apply the layers, with `extra` as more channels of the input of the one with the index `at`."""
    for index, layer in enumerate(layers):
        inputs = layer(torch.cat([inputs, extra], 1) if index == at else inputs)
    return inputs


class Expansion(nn.Sequential):
    """Scalars as maps that can join a convolution's input: an MLP, then a convolution (Figs. 2 and 3)."""

    CHANNELS = 2

    def __init__(self, scalars: int, shape: Sequence[int]) -> None:
        super().__init__(
            mlp([scalars, 16, math.prod(shape)]),
            nn.Unflatten(1, (1, *shape)),
            CONVOLUTION[len(shape)](1, self.CHANNELS, 3, padding=1),
        )


class Regressor(nn.Module):
    """An MLP that corrects a linear map or, if `plain`, the paper's SELU network alone.

    The linear part is solved for before training, so the MLP learns only what is nonlinear, and the
    model extrapolates sensibly towards states that a better controller will reach.
    `side` more inputs join after the first hidden layer.
    The products of `paired` inputs, from the one with the index `unpaired` on, count as linear.
    """

    pairs: Tensor | None

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        side: int = 0,
        plain: bool = False,
        paired: int = 0,
        unpaired: int = 0,
    ) -> None:
        super().__init__()
        self._paired, self._unpaired = paired, unpaired
        self.register_buffer("pairs", torch.zeros(outputs, paired**2) if paired else None)
        self.linear = None if plain else nn.Linear(inputs, outputs)
        self.correction = mlp([inputs, *hidden, outputs], nn.SELU if plain else nn.SiLU)
        self._join = 2 * bool(hidden) if side else None
        if self._join is not None:
            sizes = (inputs, *hidden, outputs)[self._join // 2 :]
            self.correction[self._join] = nn.Linear(sizes[0] + side, sizes[1])
        if not plain:
            for parameter in self.correction[-1].parameters():
                nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor, side: Tensor | None = None) -> Tensor:
        correction = self._correct(inputs, side)
        if self.pairs is not None:
            # With few outputs this order is far cheaper than forming the products.
            first = inputs[..., self._unpaired : self._unpaired + self._paired]
            halves = (first @ self.pairs.view(-1, self._paired).T).unflatten(-1, (-1, self._paired))
            correction = correction + (halves * first[..., None, :]).sum(-1)
        return correction if self.linear is None else self.linear(inputs) + correction

    @torch.no_grad()
    def solve(
        self,
        inputs: Tensor,
        targets: Tensor,
        penalty: float = 1e-3,
        side: Tensor | None = None,
        weights: Tensor | None = None,
    ) -> None:
        """Refit the linear part to what the MLP leaves."""
        assert self.linear is not None
        weight, bias, pairs = quadratic_ridge(
            inputs, targets - self._correct(inputs, side), self._paired, penalty, weights, self._unpaired
        )
        if self.pairs is not None:
            self.pairs.copy_(pairs)
        self.linear.weight.copy_(weight)
        self.linear.bias.copy_(bias)

    def _correct(self, inputs: Tensor, side: Tensor | None) -> Tensor:
        if self._join is None or side is None:
            return self.correction(inputs)
        return joined(self.correction, self._join, inputs, side)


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
