"""The one training loop, and the random draws that feed it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from foamrl.config.learning import Training
from foamrl.errors import FoamrlError
from foamrl.systems.rollout import Tick, no_tick


@dataclass(frozen=True)
class Lesson:
    """The circumstances of one training."""

    seed: int
    effort: float = 1.0
    """The share of the configured steps to take."""
    warm: bool = False
    """Whether the network has been trained before."""
    tick: Tick = no_tick
    pace: float = 1.0
    """The share of the configured learning rate to use."""
    plain: bool = False
    """Whether to train as the paper does: on the mean squared error, at a constant rate."""

    def error(self, predicted: Tensor, true: Tensor) -> Tensor:
        return nn.functional.mse_loss(predicted, true) if self.plain else misfit(predicted, true)

    def steps(self, training: Training) -> int:
        return math.ceil(training.steps * self.effort)

    def generator(self, device: torch.device) -> torch.Generator:
        return torch.Generator(device).manual_seed(self.seed)


def optimise(module: nn.Module, loss: Callable[[], Tensor], training: Training, lesson: Lesson) -> None:
    """Adam, with a short rise and a cosine fall of the rate. All else stays frozen."""
    parameters: Iterable[Tensor] = list(module.parameters())
    optimiser = torch.optim.Adam(parameters, betas=(0.9, 0.99), fused=True)
    steps = lesson.steps(training)
    module.requires_grad_(True)
    for step in range(steps):
        rise, fall = min(1, 10 * (step + 1) / steps), (1 + math.cos(math.pi * step / steps)) / 2
        optimiser.param_groups[0]["lr"] = training.rate * lesson.pace * (1 if lesson.plain else rise * fall)
        loss().backward()
        if not nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True).isfinite():
            raise FoamrlError(f"Training diverged at a learning rate of {training.rate:g}; try a lower one.")
        optimiser.step()
        optimiser.zero_grad()
        lesson.tick()
    module.requires_grad_(False)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """On a busy machine, threads that wait for each other make small networks many times slower."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def misfit(predicted: Tensor, true: Tensor) -> Tensor:
    """The mean over samples, the first axis, of each one's RMS error.

    The paper's mean square would spend the model on large oscillations. A controller that works
    keeps the flow where they are small, so that is where errors must be smallest.
    """
    return ((predicted - true).square().flatten(1).mean(1) + 1e-4).sqrt().mean()


def draw(rows: Tensor, shape: Sequence[int], random: torch.Generator) -> Tensor:
    return rows[torch.randint(len(rows), tuple(shape), generator=random, device=random.device)]


def normal(shape: Sequence[int], random: torch.Generator) -> Tensor:
    return torch.randn(tuple(shape), generator=random, device=random.device)
