"""The surrogate: all its blocks in one module."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from foamrl.config import learning
from foamrl.errors import InputError
from foamrl.surrogate.cae import Cae
from foamrl.surrogate.dataset import Dataset, Ranges, ramp_end
from foamrl.surrogate.dynamics import DYNAMICS
from foamrl.surrogate.estimator import Estimator
from foamrl.surrogate.fae import Fae
from foamrl.surrogate.networks import Regressor, Scaling, seeded
from foamrl.surrogate.observer import Observer
from foamrl.surrogate.pod import Pod
from foamrl.surrogate.weights import load_weights, save_weights
from foamrl.systems.episode import Episode
from foamrl.systems.spec import Grid, Spec

# Values of snapshots that go through a convolutional network at once.
CHUNK_VALUES = 400_000
MOMENTS = 3


class SurrogateLayout(BaseModel, frozen=True):
    spec: Spec
    config: learning.Surrogate
    estimator: bool
    """Whether there is a CNN-MLP."""
    ranges: Ranges = {}
    """The parameters that vary in the data. The latent state ends with them, and the dynamics hold them."""
    informed: bool = False
    """Whether the history that stands in for a snapshot has the quantities and actions too.

    What an actuator has done takes some steps to reach the sensors, so those alone do not give the state.
    """

    @property
    def grid(self) -> Grid:
        """Of the snapshots, or of the sensor history that stands in for them."""
        spec, steps = self.spec, self.config.embedding
        more = (*spec.quantities, *(each.name for each in spec.actions)) if self.informed else ()
        return spec.field or Grid(channels=(*spec.sensors, *more), shape=(steps,), extent=((1 - steps, 0),))

    @property
    def values(self) -> int:
        """How many a snapshot has."""
        return len(self.grid.channels) * math.prod(self.grid.shape)


class Surrogate(nn.Module):
    def __init__(self, layout: SurrogateLayout, seed: int = 0) -> None:
        super().__init__()
        self.layout, self.spec, self.config = layout, layout.spec, layout.config
        spec, config, grid, known = layout.spec, layout.config, layout.grid, layout.spec.known
        convolutional = spec.field is not None and "cae" in config.encoder
        features = config.features if convolutional else min(config.features, layout.values)
        self._coded = min(config.latent, features)
        self.latent_size = latent = self._coded + len(layout.ranges)
        self._chunk = max(1, CHUNK_VALUES // layout.values)
        self.field_scaling = Scaling([len(grid.channels), *grid.shape])
        self.sensor_scaling = Scaling([len(spec.sensors)])
        self.quantity_scaling = Scaling([len(spec.quantities)])
        paired, unpaired = (latent + 2 * known) * config.dynamics.quadratic, 0
        if spec.base and not paired:
            # An actuator's power is nearly a quadratic form in both ends of its ramp.
            paired, unpaired = 2 * known, latent
        if config.heads.moments and (len(grid.shape), len(grid.channels)) != (1, 1):
            raise InputError("surrogate.heads.moments needs a 1-D field with one channel.")
        with seeded(seed):
            self.cae = Cae(grid, known, features, config.cae) if convolutional else Pod(grid, features)
            self.fae = Fae(known, features, self._coded, config.fae, config.plain and "fae" in config.encoder)
            self.sensor_head = Regressor(latent + 2 * known, config.heads.hidden, len(spec.sensors))
            self.reward_head = Regressor(
                latent + 2 * known + MOMENTS * config.heads.moments,
                config.heads.hidden,
                len(spec.quantities),
                paired=paired,
                unpaired=unpaired,
            )
            self.dynamics = DYNAMICS[config.dynamics.kind](latent, known, config.dynamics, len(layout.ranges))
            self.observer = Observer(spec, latent, config.observer)
            self.estimator = (
                Estimator(grid, 2 * known, len(spec.quantities), config.estimator)
                if layout.estimator
                else None
            )
        self.requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return self.sensor_scaling.mean.device

    def dataset(self, episodes: Sequence[Episode]) -> Dataset:
        return Dataset.of(
            episodes,
            self.device,
            self.config.embedding,
            self.spec.known_units,
            self.layout.ranges,
            self.layout.informed,
        )

    def chunked(self, network: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Apply what reads or makes snapshots to a long batch, in bounded memory."""
        count, size = len(inputs[0]), self._chunk
        first = network(*(values[:size] for values in inputs))
        if count <= size:
            return first
        # Small results that are kept one by one would pin the heap under each chunk's freed snapshots.
        results = first.new_empty(count, *first.shape[1:])
        results[:size] = first
        for start in range(size, count, size):
            results[start : start + size] = network(*(values[start : start + size] for values in inputs))
        return results

    def features(self, data: Dataset) -> Tensor:
        """[rows, features]: the first stage's code of every snapshot."""
        return self.chunked(
            lambda rows, known: self.cae.encode(self.field_scaling(data.fields[rows]), known),
            data.rows,
            data.known,
        )

    def encode(self, data: Dataset, features: Tensor | None = None) -> Tensor:
        """[rows, latent], from the data's `features` if they are at hand."""
        features = self.features(data) if features is None else features
        return torch.cat([self.fae.encode(features, data.known), data.parameters], 1)

    def decode(self, latent: Tensor, known: Tensor) -> Tensor:
        """[batch, latent], [batch, known] -> [batch, channels, *grid], in physical units."""
        features = self.fae.decode(latent[..., : self._coded], known)
        return self.field_scaling.undo(self.chunked(self.cae.decode, features, known))

    def sensors(self, latent: Tensor, ramp: Tensor) -> Tensor:
        """[..., sensors], in physical units."""
        return self.sensor_scaling.undo(self.sensor_head(torch.cat([latent, ramp], -1)))

    def with_moments(self, inputs: Tensor) -> Tensor:
        """The reward head's input, from the latent state and ramp, [..., latent + 2 * known].

        A cost that is a mean of local terms is linear in such moments, so least squares gets it right
        far from the data.
        """
        if not self.config.heads.moments:
            return inputs
        rows = inputs.flatten(0, -2)
        latent, ramp = rows[:, : self.latent_size], rows[:, self.latent_size :]
        u = self.decode(latent, ramp_end(ramp))[:, 0] / self.field_scaling.spread[0, 0]
        level, slope = u.square(), (u.roll(1, 1) - u.roll(-1, 1)).square()
        moments = torch.stack(
            [(a * b).mean(1) for a, b in [(level, level), (level, slope), (slope, slope)]], 1
        )
        return torch.cat([inputs, moments.unflatten(0, inputs.shape[:-1])], -1)

    def estimate(self, fields: Tensor, ramp: Tensor) -> Tensor:
        """[batch, quantities] by the CNN-MLP, in physical units."""
        assert self.estimator is not None
        return self.quantity_scaling.undo(self.chunked(self.estimator, self.field_scaling(fields), ramp))

    def quantities(self, latent: Tensor, ramp: Tensor) -> Tensor:
        """[..., quantities] by the configured reward model, in physical units."""
        if self.config.reward == "latent":
            return self.quantity_scaling.undo(
                self.reward_head(self.with_moments(torch.cat([latent, ramp], -1)))
            )
        estimates = self.chunked(
            lambda z, r: self.estimate(self.decode(z, ramp_end(r)), r),
            latent.flatten(0, -2),
            ramp.flatten(0, -2),
        )
        return estimates.unflatten(0, latent.shape[:-1])

    def save(self, path: Path, origin: object = None) -> None:
        save_weights(path, self.layout, self.state_dict(), origin)

    @classmethod
    def load(cls, path: Path) -> Self:
        layout, tensors = load_weights(path, SurrogateLayout)
        surrogate = cls(layout)
        surrogate.load_state_dict(tensors)
        return surrogate
