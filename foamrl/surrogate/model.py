"""The surrogate: all its blocks in one module."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from foamrl.config import learning
from foamrl.surrogate.autoencoders import Cae, Fae
from foamrl.surrogate.dataset import Dataset
from foamrl.surrogate.dynamics import Lstm
from foamrl.surrogate.estimator import Estimator
from foamrl.surrogate.networks import Regressor, Scaling, seeded
from foamrl.surrogate.observer import Observer
from foamrl.surrogate.weights import load_weights, save_weights
from foamrl.systems.spec import Spec

CHUNK = 256


class SurrogateLayout(BaseModel, frozen=True):
    spec: Spec
    config: learning.Surrogate
    estimator: bool
    """Whether there is a CNN-MLP."""


class Surrogate(nn.Module):
    def __init__(self, layout: SurrogateLayout, seed: int = 0) -> None:
        super().__init__()
        self.layout, self.spec, self.config = layout, layout.spec, layout.config
        spec, config, actions = layout.spec, layout.config, len(layout.spec.actions)
        self.field_scaling = Scaling([len(spec.field.channels), *spec.field.shape])
        self.sensor_scaling = Scaling([len(spec.sensors)])
        self.quantity_scaling = Scaling([len(spec.quantities)])
        with seeded(seed):
            self.cae = Cae(spec, config.cae)
            self.fae = Fae(spec, config.cae.features, config.latent, config.fae)
            self.sensor_head = Regressor(config.latent + 2 * actions, config.heads.hidden, len(spec.sensors))
            self.reward_head = Regressor(
                config.latent + 2 * actions, config.heads.hidden, len(spec.quantities)
            )
            self.dynamics = Lstm(config.latent, actions, config.dynamics)
            self.observer = Observer(spec, config.latent, config.observer)
            self.estimator = Estimator(spec, config.estimator) if layout.estimator else None
        self.requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return self.sensor_scaling.mean.device

    def features(self, data: Dataset) -> Tensor:
        """[rows, features]: the CAE's code of every snapshot."""
        return chunked(
            lambda x, action: self.cae.encode(self.field_scaling(x), action), data.fields, data.action
        )

    def encode(self, data: Dataset) -> Tensor:
        """[rows, latent]"""
        return self.fae.encode(self.features(data), data.action)

    def decode(self, latent: Tensor) -> Tensor:
        """[batch, latent] -> [batch, channels, *grid], in physical units."""
        return self.field_scaling.undo(chunked(self.cae.decode, self.fae.decode(latent)))

    def sensors(self, latent: Tensor, ramp: Tensor) -> Tensor:
        """[..., sensors], in physical units."""
        return self.sensor_scaling.undo(self.sensor_head(torch.cat([latent, ramp], -1)))

    def estimate(self, fields: Tensor, ramp: Tensor) -> Tensor:
        """[batch, quantities] by the CNN-MLP, in physical units."""
        assert self.estimator is not None
        return self.quantity_scaling.undo(chunked(self.estimator, self.field_scaling(fields), ramp))

    def quantities(self, latent: Tensor, ramp: Tensor) -> Tensor:
        """[..., quantities] by the configured reward model, in physical units."""
        if self.config.reward == "latent":
            return self.quantity_scaling.undo(self.reward_head(torch.cat([latent, ramp], -1)))
        estimates = self.estimate(self.decode(latent.flatten(0, -2)), ramp.flatten(0, -2))
        return estimates.unflatten(0, latent.shape[:-1])

    def save(self, path: Path) -> None:
        save_weights(path, self.layout, self.state_dict())

    @classmethod
    def load(cls, path: Path) -> Self:
        layout, tensors = load_weights(path, SurrogateLayout)
        surrogate = cls(layout)
        surrogate.load_state_dict(tensors)
        return surrogate


def chunked(network: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Apply a convolutional network to a long batch in bounded memory."""
    return torch.cat([network(*parts) for parts in zip(*(x.split(CHUNK) for x in inputs), strict=True)])
