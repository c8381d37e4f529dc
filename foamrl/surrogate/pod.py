"""The linear first stage."""

import torch
from torch import Tensor, nn

from foamrl.systems.spec import Grid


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
