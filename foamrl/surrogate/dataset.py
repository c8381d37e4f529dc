"""Episodes as tensors with one row for each state. Snapshots stay on disk if there are many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from foamrl.errors import InputError
from foamrl.systems.episode import STEADY_START, Episode

# Snapshots up to this size in all are held in memory. Statistics of more are taken from as many.
MEMORY_BYTES = 250_000_000


Ranges = dict[str, tuple[float, float]]


def ranges_of(episodes: Sequence[Episode]) -> Ranges:
    """The lowest and highest value of each parameter that all have, and that varies."""
    each = [episode.spec.parameters for episode in episodes]
    values = {name: {of[name] for of in each} for name in each[0] if all(name in of for of in each)}
    return {name: (min(seen), max(seen)) for name, seen in values.items() if len(seen) > 1}


def _within(ranges: Mapping[str, tuple[float, float]], values: dict[str, float]) -> list[float]:
    """One that an episode lacks is taken to be in the middle."""
    return [
        (2 * values[name] - low - high) / (high - low) if name in values else 0.0
        for name, (low, high) in ranges.items()
    ]


class Snapshots:
    """Indexed by rows, gives [rows, channels, *grid]."""

    def __init__(self, episodes: list[np.ndarray], device: torch.device) -> None:
        self._episodes, self._device = episodes, device
        self._firsts = np.cumsum([0, *map(len, episodes)])
        self.row_bytes = 4 * int(np.prod(episodes[0].shape[1:]))
        self._held = None
        if len(self) * self.row_bytes <= MEMORY_BYTES:
            self._held = torch.from_numpy(np.concatenate(episodes, dtype=np.float32)).to(device)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def __getitem__(self, rows: Tensor) -> Tensor:
        if self._held is not None:
            return self._held[rows]
        wanted = rows.cpu().numpy()
        owners = np.searchsorted(self._firsts, wanted, "right") - 1
        fields = np.empty((len(wanted), *self._episodes[0].shape[1:]), np.float32)
        local = wanted - self._firsts[owners]
        for owner in set(owners.tolist()):
            places = (owners == owner).nonzero()[0]
            fields[places] = self._episodes[owner][local[places]]
        return torch.from_numpy(fields).to(self._device)

    def thinned(self, rows: Tensor, most: int | None = None) -> Tensor:
        """A fixed random choice among `rows`, in their order, whose snapshots fit in memory."""
        most = min(most or len(rows), max(MEMORY_BYTES // self.row_bytes, 2))
        chosen = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:most]
        return rows[chosen.sort().values.to(rows.device)]


@dataclass(frozen=True)
class Dataset:
    fields: Snapshots
    time: Tensor
    sensors: Tensor
    quantities: Tensor
    ramp: Tensor
    """[rows, 2 * known]: the action and signals a step ago, then the last action and the present signals."""
    step: Tensor
    """[rows]: how many whole states of its stretch of flow come before. Negative where it is not whole."""
    weights: Tensor
    """[rows]: the factor on each state's error."""
    steady: Tensor
    """[rows]: whether the episode began in the steady flow."""
    parameters: Tensor
    """[rows, parameters]: those that have a range, from -1 to 1 across it."""

    @classmethod
    def of(
        cls,
        episodes: Sequence[Episode],
        device: torch.device,
        embedding: int = 1,
        units: np.ndarray | float = 1.0,
        ranges: Mapping[str, tuple[float, float]] = {},
        informed: bool = False,
    ) -> Self:
        """Without a field, the last `embedding` readings of each sensor stand in for the snapshot, and
        if `informed` those of the quantities and actions too.

        What is known at each step is divided by `units`.
        """

        def rows(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays, dtype=np.float32)).to(device)

        def histories(episode: Episode) -> np.ndarray:
            more = (episode.quantities, episode.known[:, : len(episode.spec.actions)]) if informed else ()
            padded = np.pad(
                np.hstack([episode.sensors, *more], dtype=np.float32), ((past, 0), (0, 0)), "edge"
            )
            return sliding_window_view(padded, embedding, 0)

        past = 0 if episodes[0].spec.field else embedding - 1
        fields = [episode.fields if episode.spec.field else histories(episode) for episode in episodes]
        known = [episode.known / units for episode in episodes]
        ramps, steps = list[np.ndarray](), list[Tensor]()
        for episode, now, earlier in zip(episodes, known, [known[0], *known], strict=False):
            ramps.append(np.hstack([np.vstack([earlier[-1] if episode.joined else now[0], now[:-1]]), now]))
            first = int(steps[-1][-1]) + 1 if episode.joined else -past
            steps.append(first + torch.arange(len(now), device=device))
        return cls(
            fields=Snapshots(fields, device),
            time=rows([episode.time for episode in episodes]),
            sensors=rows([episode.sensors for episode in episodes]),
            quantities=rows([episode.quantities for episode in episodes]),
            ramp=rows(ramps),
            weights=torch.ones(sum(episode.steps + 1 for episode in episodes), device=device),
            step=torch.cat(steps),
            steady=rows([np.full(e.steps + 1, e.start == STEADY_START) for e in episodes]).bool(),
            parameters=rows(
                [np.tile(_within(ranges, e.spec.parameters), (e.steps + 1, 1)) for e in episodes]
            ),
        )

    @property
    def rows(self) -> Tensor:
        return torch.arange(len(self.step), device=self.step.device)

    @property
    def known(self) -> Tensor:
        """[rows, known]: the last action and the present signals."""
        return ramp_end(self.ramp)

    def windows(self, length: int, past: int = 0) -> Tensor:
        """[windows, length]: the rows of every run of `length` states within one stretch of flow.

        Up to `past` of them may come before the start in a steady flow, where they are all alike.
        """
        ends = (self.step + past * self.steady >= length - 1).nonzero()
        if not len(ends):
            raise InputError(f"The episodes are too short: training needs {length} states in a row.")
        return ends + torch.arange(1 - length, 1, device=ends.device).maximum(-self.step[ends])


def ramp_end(ramp: Tensor) -> Tensor:
    return ramp[..., ramp.shape[-1] // 2 :]
