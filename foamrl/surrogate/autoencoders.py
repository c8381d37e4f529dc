"""The two stages from a snapshot to the latent state, each conditioned on the last action (eq. 6)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from foamrl.config import learning
from foamrl.surrogate.networks import CONVOLUTION, TRANSPOSED, Expansion, Regressor, halved, joined, ridge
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


class Pod(nn.Module):
    """Proper orthogonal decomposition, in the place of the CAE. It takes no notice of the action."""

    modes: Tensor

    def __init__(self, grid: Grid, features: int) -> None:
        super().__init__()
        self.register_buffer("modes", torch.zeros(features, len(grid.channels), *grid.shape))

    def encode(self, fields: Tensor, action: Tensor) -> Tensor:
        return fields.flatten(1) @ self.modes.flatten(1).T

    def decode(self, features: Tensor, action: Tensor) -> Tensor:
        return torch.tensordot(features, self.modes, 1)

    def solve(self, fields: Tensor) -> None:
        modes = pod(fields.flatten(1))[1][: len(self.modes)]
        self.modes.zero_().flatten(1)[: len(modes)] = modes


def pod(snapshots: Tensor) -> tuple[Tensor, Tensor]:
    """Singular values and modes, [modes, values], of [snapshots, values], the strongest first."""
    # The tall orientation is several times quicker.
    if len(snapshots) < snapshots.shape[1]:
        modes, values, _ = torch.linalg.svd(snapshots.T, full_matrices=False)
        return values, modes.T
    return torch.linalg.svd(snapshots, full_matrices=False)[1:]


class Fae(nn.Module):
    """The fully connected autoencoder of the CAE's features (eq. 3). Untrained, it is their PCA."""

    scale: Tensor

    def __init__(self, actions: int, features: int, latent: int, config: learning.Fae, plain: bool) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(()))
        self._placement, self._latent = config.placement if actions else 1, latent
        joins = [actions * (self._placement == mode) for mode in (1, 2, 3, 4)]
        self.encoder = Regressor(features + joins[0], config.hidden, latent, joins[1], plain)
        self.decoder = Regressor(latent + joins[2], config.hidden, features, joins[3], plain)

    def encode(self, features: Tensor, action: Tensor) -> Tensor:
        return self.encoder(self._with(1, features / self.scale, action), action)

    def decode(self, latent: Tensor, action: Tensor) -> Tensor:
        return self.decoder(self._with(3, latent, action), action) * self.scale

    def fit_scale(self, features: Tensor) -> None:
        self.scale.copy_(features.var(0).mean().sqrt().clamp(min=1e-8))

    @torch.no_grad()
    def start_from_pca(self, features: Tensor, action: Tensor, keep_axes: bool) -> None:
        """With `keep_axes`, turn the new latent space to match the old, so that warm starts hold."""
        before = self.encode(features, action)
        self.fit_scale(features)
        scaled = features / self.scale
        centred = (scaled - scaled.mean(0)).double()
        variance, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
        variance, axes = variance.flip(0)[: self._latent].clamp(min=1e-12), axes.flip(1)[:, : self._latent]
        # Half whitened: weak modes count in the later losses, without noise counting as much as shedding.
        latent = (centred @ axes / (variance * variance[0]) ** 0.25).float()
        if keep_axes:
            left, _, right = torch.linalg.svd(latent.T @ before)
            latent = latent @ left @ right + before.mean(0)
        penalty = 1e-6 if keep_axes else 1e-11
        self.encoder.solve(self._with(1, scaled, action), latent, penalty, action)
        self.decoder.solve(self._with(3, latent, action), scaled, penalty, action)

    def _with(self, placement: int, values: Tensor, action: Tensor) -> Tensor:
        return torch.cat([values, action], -1) if placement == self._placement else values
