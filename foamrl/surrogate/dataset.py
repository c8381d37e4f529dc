"""Episodes as tensors with one row for each state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from foamrl.errors import InputError
from foamrl.systems.episode import Episode


@dataclass(frozen=True)
class Dataset:
    fields: Tensor
    sensors: Tensor
    quantities: Tensor
    ramp: Tensor
    """[rows, 2 * actions]: the action before last, and the last action."""
    step: Tensor
    """[rows]: how many states of the same episode come before."""

    @classmethod
    def of(cls, episodes: Sequence[Episode], device: torch.device) -> Self:
        def rows(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays, dtype=np.float32)).to(device)

        actions = [np.pad(episode.actions, ((2, 0), (0, 0))) for episode in episodes]
        return cls(
            fields=rows([episode.fields for episode in episodes]),
            sensors=rows([episode.sensors for episode in episodes]),
            quantities=rows([episode.quantities for episode in episodes]),
            ramp=rows([np.hstack([padded[:-1], padded[1:]]) for padded in actions]),
            step=torch.cat([torch.arange(episode.steps + 1, device=device) for episode in episodes]),
        )

    @property
    def action(self) -> Tensor:
        """[rows, actions]: the last action."""
        return self.ramp.chunk(2, -1)[1]

    def windows(self, length: int) -> Tensor:
        """[windows, length]: the rows of every run of `length` states within one episode."""
        ends = (self.step >= length - 1).nonzero()
        if not len(ends):
            raise InputError(f"The episodes are too short: training needs {length} states in a row.")
        return ends + torch.arange(1 - length, 1, device=ends.device)
