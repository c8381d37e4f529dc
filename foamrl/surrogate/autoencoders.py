"""The two stages from a snapshot to the latent state, each conditioned on the last action (eq. 6)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from foamrl.config import learning
from foamrl.surrogate.networks import CONVOLUTION, TRANSPOSED, Regressor, halved
from foamrl.systems.spec import Spec


class Cae(nn.Module):
    """The convolutional autoencoder (eq. 2). The action joins at the hidden layer (Fig. 2, mode 3)."""

    def __init__(self, spec: Spec, config: learning.Cae) -> None:
        super().__init__()
        self._shape, axes = spec.field.shape, len(spec.field.shape)
        widths = (len(spec.field.channels), *config.channels)
        inner = (widths[-1], *halved(self._shape, len(config.channels)))

        self.down = nn.Sequential()
        for before, after in pairwise(widths):
            self.down.extend([CONVOLUTION[axes](before, after, 3, stride=2, padding=1), nn.ELU()])
        self.code = nn.Linear(math.prod(inner) + len(spec.actions), config.features)
        self.up = nn.Sequential(nn.Linear(config.features, math.prod(inner)), nn.Unflatten(1, inner))
        for before, after in pairwise(reversed(widths)):
            self.up.extend([nn.ELU(), TRANSPOSED[axes](before, after, 4, stride=2, padding=1)])

    def encode(self, fields: Tensor, action: Tensor) -> Tensor:
        """[batch, channels, *grid], [batch, actions] -> [batch, features]"""
        return self.code(torch.cat([self.down(fields).flatten(1), action], 1))

    def decode(self, features: Tensor) -> Tensor:
        return self.up(features)[(..., *map(slice, self._shape))]


class Fae(nn.Module):
    """The fully connected autoencoder of the CAE's features (eq. 3)."""

    scale: Tensor

    def __init__(self, spec: Spec, features: int, latent: int, config: learning.Fae) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(()))
        self.encoder = Regressor(features + len(spec.actions), config.hidden, latent)
        self.decoder = Regressor(latent, config.hidden, features)

    def encode(self, features: Tensor, action: Tensor) -> Tensor:
        return self.encoder(torch.cat([features / self.scale, action], -1))

    def decode(self, latent: Tensor) -> Tensor:
        return self.decoder(latent) * self.scale

    @torch.no_grad()
    def start_from_pca(self, features: Tensor, action: Tensor, keep_axes: bool) -> None:
        """With `keep_axes`, turn the new latent space to match the old, so that warm starts hold."""
        before = self.encode(features, action)
        self.scale.copy_(features.var(0).mean().sqrt().clamp(min=1e-8))
        scaled = features / self.scale
        variance, axes = torch.linalg.eigh(scaled.T.cov())
        size = self.encoder.linear.out_features
        variance, axes = variance.flip(0)[:size].clamp(min=1e-12), axes.flip(1)[:, :size]
        # Half whitened: weak modes count in the later losses, without noise counting as much as shedding.
        latent = (scaled - scaled.mean(0)) @ axes / (variance * variance[0]) ** 0.25
        if keep_axes:
            left, _, right = torch.linalg.svd(latent.T @ before)
            latent = latent @ left @ right + before.mean(0)
        self.encoder.solve(torch.cat([scaled, action], 1), latent, 1e-6)
        self.decoder.solve(latent, scaled, 1e-6)
