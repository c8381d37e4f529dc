"""The CNN-MLP that estimates the reward's quantities from a snapshot (eq. 7, Table 4)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from foamrl.config import learning
from foamrl.surrogate.networks import CONVOLUTION, POOLING, Expansion, halved, joined
from foamrl.systems.spec import Grid


class Estimator(nn.Module):
    """`config.placement` is the mode of the scalar inputs in Fig. 3."""

    def __init__(self, grid: Grid, scalars: int, outputs: int, config: learning.Estimator) -> None:
        super().__init__()
        axes, depth = len(grid.shape), len(config.channels)
        placement = config.placement if scalars else 3
        # The convolution or the dense layer that is the first to see the scalars.
        self._convolution = {1: 0, 2: depth // 2}.get(placement)
        self._dense = {3: 0, 4: (len(config.hidden) + 1) // 2}.get(placement)

        self.cnn = nn.Sequential()
        for index, (before, after) in enumerate(pairwise((len(grid.channels), *config.channels))):
            before += Expansion.CHANNELS * (index == self._convolution)
            convolution = CONVOLUTION[axes](before, after, 3, padding=1)
            self.cnn.extend([convolution, POOLING[axes](2, ceil_mode=True), nn.ReLU()])
        features = config.channels[-1] * math.prod(halved(grid.shape, depth))
        layers: list[nn.Module] = []
        for index, (before, after) in enumerate(pairwise((features, *config.hidden, outputs))):
            layers += [nn.Linear(before + scalars * (index == self._dense), after), nn.ReLU()]
        self.mlp = nn.Sequential(*layers[:-1])
        if self._convolution is not None:
            self.expansion = Expansion(scalars, halved(grid.shape, self._convolution))

    def forward(self, fields: Tensor, scalars: Tensor) -> Tensor:
        """[batch, channels, *grid], [batch, scalars] -> [batch, outputs], all scaled."""
        if fields.dim() == 4:
            # Pooling is several times quicker in this layout.
            fields = fields.contiguous(memory_format=torch.channels_last)
        if self._dense is not None:
            return joined(self.mlp, 2 * self._dense, self.cnn(fields).flatten(1), scalars)
        assert self._convolution is not None
        return self.mlp(joined(self.cnn, 3 * self._convolution, fields, self.expansion(scalars)).flatten(1))
