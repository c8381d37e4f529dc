"""The CNN-MLP that estimates the reward's quantities from a snapshot (eq. 7, Table 4)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from foamrl.config import learning
from foamrl.surrogate.networks import CONVOLUTION, POOLING, halved, mlp
from foamrl.systems.spec import Spec


class Estimator(nn.Module):
    """The scalar inputs, the two ends of the action's ramp, join at the MLP (Fig. 3, mode 3)."""

    def __init__(self, spec: Spec, config: learning.Estimator) -> None:
        super().__init__()
        axes = len(spec.field.shape)
        self.cnn = nn.Sequential()
        for before, after in pairwise((len(spec.field.channels), *config.channels)):
            convolution = CONVOLUTION[axes](before, after, 3, padding=1)
            self.cnn.extend([convolution, POOLING[axes](2, ceil_mode=True), nn.ReLU()])
        features = config.channels[-1] * math.prod(halved(spec.field.shape, len(config.channels)))
        self.mlp = mlp([features + 2 * len(spec.actions), *config.hidden, len(spec.quantities)], nn.ReLU)

    def forward(self, fields: Tensor, ramp: Tensor) -> Tensor:
        """[batch, channels, *grid], [batch, 2 * actions] -> [batch, quantities], all scaled."""
        return self.mlp(torch.cat([self.cnn(fields).flatten(1), ramp], 1))
