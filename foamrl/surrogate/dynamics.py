"""The action-conditioned LSTM (eqs. 5 and 6), as an ensemble that is evaluated as one batch."""

import torch
from torch import Tensor, nn

from foamrl.config import learning
from foamrl.surrogate.networks import ridge

# Steps of true latent states that fill the memory before a rollout.
WARM_UP = 2

Memory = tuple[Tensor, Tensor]


class Lstm(nn.Module):
    """z' = z + W [z, ramp, h] + b, where h is the LSTM's output for the input [z, ramp].

    The ramp is the action at both ends of the control interval. Every tensor is
    [members, batch, size]; sequences have time in front.
    """

    bound: Tensor

    def __init__(self, latent: int, actions: int, config: learning.Dynamics) -> None:
        super().__init__()
        self.members, self.cells = config.members, config.cells
        inputs = latent + 2 * actions + self.cells
        self.gates = nn.Parameter(torch.randn(self.members, inputs, 4 * self.cells) / inputs**0.5)
        self.gate_bias = nn.Parameter(torch.zeros(self.members, 1, 4 * self.cells))
        self.increment = nn.Parameter(torch.zeros(self.members, inputs, latent))
        self.increment_bias = nn.Parameter(torch.zeros(self.members, 1, latent))
        self.register_buffer("bound", torch.ones(latent))

    def forward(self, latent: Tensor, ramp: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        output, cell = memory
        gates = torch.baddbmm(self.gate_bias, torch.cat([latent, ramp, output], -1), self.gates)
        # tanh(x) = 2 sigmoid(2x) - 1, so that one call on contiguous memory serves all four gates.
        admit, keep, emit, candidate = gates.sigmoid().chunk(4, -1)
        cell = torch.addcmul(keep * cell - admit, admit, candidate, value=2)
        output = emit * cell.tanh()
        change = torch.baddbmm(self.increment_bias, torch.cat([latent, ramp, output], -1), self.increment)
        return (latent + change).clamp(-self.bound, self.bound), (output, cell)

    def warm_up(self, latents: Tensor, ramps: Tensor) -> Memory:
        """The memory at the last of WARM_UP + 1 states. `ramps[k]` led to `latents[k]`."""
        memory = (latents.new_zeros(*latents.shape[1:-1], self.cells),) * 2
        for latent, ramp in zip(latents[:-1], ramps[1:], strict=True):
            _, memory = self(latent, ramp, memory)
        return memory

    def predict(self, latents: Tensor, ramps: Tensor) -> Tensor:
        """From the first WARM_UP + 1 of `latents`, the free rollout of the rest."""
        latent, memory = latents[WARM_UP], self.warm_up(latents[: WARM_UP + 1], ramps[: WARM_UP + 1])
        predicted = []
        for ramp in ramps[WARM_UP + 1 :]:
            latent, memory = self(latent, ramp, memory)
            predicted.append(latent)
        return torch.stack(predicted)

    @torch.no_grad()
    def start_from_least_squares(self, latent: Tensor, ramp: Tensor, following: Tensor) -> None:
        """Begin as the best linear model (DMD with control). Arguments are [samples, size]."""
        weight, bias = ridge(torch.cat([latent, ramp], 1), following - latent)
        self.increment[:, : weight.shape[1]] = weight.T
        self.increment_bias[:] = bias
