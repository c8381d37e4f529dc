"""How far a flow's snapshots are from the Navier-Stokes equations in their plane."""

import torch
from torch import Tensor

from foamrl.errors import InputError
from foamrl.systems.spec import FLOW_CHANNELS, Spec


class Residual:
    """Central differences on the snapshot's grid, and the trapezoidal rule over a control interval.

    Snapshots are [batch, (u, v, p), ny, nx] in physical units. The viscosity is the one that best fits the
    recorded pairs `before` and `after`, so it need not be known.
    """

    def __init__(self, spec: Spec, before: Tensor, after: Tensor) -> None:
        if not spec.field or spec.field.channels != FLOW_CHANNELS:
            raise InputError("surrogate.dynamics.physics needs a flow's snapshots of u, v and p.")
        self._dy, self._dx = (float(axis[1] - axis[0]) for axis in spec.field.coordinates)
        self._interval = spec.control_interval
        solid = (before == 0).all(0).all(0).float()
        self._fluid = torch.max_pool2d(solid[None], 3, 1)[0] == 0
        change, forces, diffusion, _ = self._terms(before, after)
        self.viscosity = float(((change - forces) * diffusion).sum() / diffusion.square().sum())
        self._speed, self._scale = before[:, :2].square().mean().sqrt(), change.square().mean().sqrt()

    def __call__(self, before: Tensor, after: Tensor) -> Tensor:
        """The RMS residual of momentum and mass, over that of the recorded flow's acceleration."""
        change, forces, diffusion, divergence = self._terms(before, after)
        residuals = torch.cat([change - forces - self.viscosity * diffusion, self._speed * divergence], 1)
        return residuals.square().mean().sqrt() / self._scale

    def _terms(self, before: Tensor, after: Tensor) -> list[Tensor]:
        """Each is [batch, components, points in the fluid]."""
        fields = torch.stack([before, after])
        here, east, west = (fields[..., 1:-1, x] for x in (slice(1, -1), slice(2, None), slice(-2)))
        north, south = fields[..., 2:, 1:-1], fields[..., :-2, 1:-1]
        along, across = (east - west) / (2 * self._dx), (north - south) / (2 * self._dy)
        curvature = (east - 2 * here + west) / self._dx**2 + (north - 2 * here + south) / self._dy**2
        convection = here[:, :, :1] * along[:, :, :2] + here[:, :, 1:2] * across[:, :, :2]
        pressure = torch.stack([along[:, :, 2], across[:, :, 2]], 2)
        terms = (
            (here[1] - here[0])[:, :2] / self._interval,
            -(convection + pressure).mean(0),
            curvature[:, :, :2].mean(0),
            along[1, :, :1] + across[1, :, 1:2],
        )
        return [term[..., self._fluid] for term in terms]
