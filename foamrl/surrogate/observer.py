"""The observer, from recent readings and actions to the latent state, and the faults it must bear."""

import torch
from torch import Tensor, nn

from foamrl.config import Hardware, learning
from foamrl.surrogate.networks import Regressor, Scaling
from foamrl.surrogate.training import normal
from foamrl.systems.spec import Spec


class History(nn.Module):
    """Scales the chosen sensors' readings, and joins them, the actions and the signals in one vector."""

    def __init__(self, spec: Spec, config: learning.Observer) -> None:
        super().__init__()
        self._probes, self._relative = list(config.probes), config.relative
        self.scaling = Scaling([len(spec.sensors)])
        self.size = config.history * (len(config.probes or spec.sensors) + spec.known)

    def forward(self, readings: Tensor, known: Tensor) -> Tensor:
        """[..., steps, sensors], [..., steps, known] -> [..., size]; the oldest step comes first."""
        level = readings.mean(-2, keepdim=True) if self._relative else self.scaling.mean
        scaled = (readings - level) / self.scaling.spread
        return torch.cat([scaled[..., self._probes] if self._probes else scaled, known], -1).flatten(-2)


class Observer(nn.Module):
    def __init__(self, spec: Spec, latent: int, config: learning.Observer) -> None:
        super().__init__()
        self.history = History(spec, config)
        self.network = Regressor(self.history.size, config.hidden, latent)

    def forward(self, readings: Tensor, known: Tensor) -> Tensor:
        return self.network(self.history(readings, known))


class SensorFaults:
    """The hardware's faults and the extra ones of training, drawn for a batch of rollouts."""

    def __init__(
        self,
        config: learning.Observer,
        hardware: Hardware,
        spec: Spec,
        spread: Tensor,
        batch: tuple[int, ...],
        random: torch.Generator,
    ) -> None:
        """`spread` is that of the training data. It stands in where the spec has none, as for a log."""
        shape = (*batch, 1, len(spread))
        self._random = random
        self._alive = torch.rand(shape, generator=random, device=random.device) >= config.dropout
        self._alive[..., list(hardware.dead)] = False
        self._alive = self._alive.float()
        self._offset = config.offset * spread * normal(shape, random) * self._alive
        uncontrolled = spread.new_tensor(spec.spread) if spec.spread else spread
        self._noise = torch.maximum(config.noise * spread, hardware.noise * uncontrolled) * self._alive

    def draw(self, steps: int) -> tuple[Tensor, Tensor]:
        """A reading is the true one times the first of these, plus the second. [*batch, steps, sensors]"""
        shape = (*self._alive.shape[:-2], steps, self._alive.shape[-1])
        return self._alive.expand(shape), torch.addcmul(
            self._offset, self._noise, normal(shape, self._random)
        )

    def draw_factor(self) -> Tensor:
        """[*batch, 1]: a normal number for each rollout."""
        return normal((*self._alive.shape[:-2], 1), self._random)

    def __call__(self, readings: Tensor) -> Tensor:
        """[*batch, steps, sensors], in physical units."""
        alive, error = self.draw(readings.shape[-2])
        return torch.addcmul(error, readings, alive)
