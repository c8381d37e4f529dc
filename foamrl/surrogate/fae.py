"""The second stage from a snapshot to the latent state, conditioned on the last action (eq. 6)."""

import torch
from torch import Tensor, nn

from foamrl.config import learning
from foamrl.surrogate.networks import Regressor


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
    def start_from_pca(
        self, features: Tensor, action: Tensor, keep_axes: bool, weights: Tensor, step: Tensor
    ) -> None:
        """With `keep_axes`, turn the new latent space to match the old, so that warm starts hold.

        `weights` and `step` are the dataset's.
        """
        before = self.encode(features, action)
        self.fit_scale(features)
        scaled = features / self.scale
        centred = (scaled - scaled.mean(0)).double()
        # Half the weight goes to changes in the quiet stretches, whose modes would otherwise be cut off.
        covariance = centred.T @ centred / len(centred)
        if (weights != 1).any():
            changes = centred.diff(dim=0) * (weights[1:] * (step[1:] > 0))[:, None]
            quiet = changes.T @ changes
            covariance = (covariance + quiet * covariance.trace() / quiet.trace()) / 2
        variance, axes = torch.linalg.eigh(covariance)
        variance, axes = variance.flip(0)[: self._latent].clamp(min=1e-12), axes.flip(1)[:, : self._latent]
        # Half whitened: weak modes count in the later losses, without noise counting as much as shedding.
        latent = (centred @ axes / (variance * variance[0]) ** 0.25).float()
        if keep_axes:
            left, _, right = torch.linalg.svd(latent.T @ before)
            latent = latent @ left @ right + before.mean(0)
        penalty = 1e-6 if keep_axes else 1e-11
        self.encoder.solve(self._with(1, scaled, action), latent, penalty, action, weights)
        self.decoder.solve(self._with(3, latent, action), scaled, penalty, action, weights)

    def _with(self, placement: int, values: Tensor, action: Tensor) -> Tensor:
        return torch.cat([values, action], -1) if placement == self._placement else values
