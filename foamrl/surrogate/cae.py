"""The first stage from a snapshot to the latent state, conditioned on the last action (eq. 6)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from foamrl.config import learning
from foamrl.surrogate.networks import CONVOLUTION, TRANSPOSED, Expansion, halved, joined, ridge
from foamrl.systems.spec import Grid


class Cae(nn.Module):
    """The convolutional autoencoder (eq. 2). `config.placement` is the action's mode in Fig. 2."""

    readout: Tensor

    def __init__(self, grid: Grid, actions: int, features: int, config: learning.Cae) -> None:
        super().__init__()
        self._shape, axes, depth = grid.shape, len(grid.shape), len(config.channels)
        self._placement = config.placement if actions else 3
        widths = (len(grid.channels), *config.channels)
        inner = (widths[-1], *halved(self._shape, depth))
        # The convolution, of the encoder or of the decoder, that is the first to see the action.
        down = {1: 0, 2: depth // 2}.get(self._placement)
        up = depth // 2 if self._placement == 4 else None

        self.down = nn.Sequential()
        for index, (before, after) in enumerate(pairwise(widths)):
            before += Expansion.CHANNELS * (index == down)
            self.down.extend([CONVOLUTION[axes](before, after, 3, stride=2, padding=1), nn.ELU()])
        self.code = nn.Linear(math.prod(inner) + actions * (self._placement == 3), features)
        self.up = nn.Sequential(nn.Linear(features, math.prod(inner)), nn.Unflatten(1, inner))
        for index, (before, after) in enumerate(pairwise(reversed(widths))):
            before += Expansion.CHANNELS * (index == up)
            self.up.extend([nn.ELU(), TRANSPOSED[axes](before, after, 4, stride=2, padding=1)])
        if down is not None:
            self._join, self.expansion = 2 * down, Expansion(actions, halved(self._shape, down))
        if up is not None:
            self._join, self.expansion = 3 + 2 * up, Expansion(actions, [2**up * n for n in inner[1:]])
        size = (features + 1, len(grid.channels) * math.prod(grid.shape))
        self.register_buffer("readout", torch.zeros(size) if config.readout else None)

    def encode(self, fields: Tensor, action: Tensor) -> Tensor:
        """[batch, channels, *grid], [batch, actions] -> [batch, features]"""
        if self._placement < 3:
            return self.code(joined(self.down, self._join, fields, self.expansion(action)).flatten(1))
        maps = self.down(fields).flatten(1)
        return self.code(torch.cat([maps, action], 1) if self._placement == 3 else maps)

    def decode(self, features: Tensor, action: Tensor, corrected: bool = True) -> Tensor:
        if self._placement == 4:
            fields = joined(self.up, self._join, features, self.expansion(action))
        else:
            fields = self.up(features)
        fields = fields[tuple(map(slice, (None, None, *self._shape)))]
        if self.readout is None or not corrected:
            return fields
        return fields + torch.addmm(self.readout[-1], features, self.readout[:-1]).view(fields.shape)

    def solve_readout(self, features: Tensor, action: Tensor, fields: Tensor) -> None:
        missed = (fields - self.decode(features, action, corrected=False)).flatten(1)
        weight, bias = ridge(features, missed, 1e-9 * float(features.var(0).mean()))
        self.readout.copy_(torch.vstack([weight.T, bias]))
