"""The one training loop, and the random draws that feed it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from foamrl.config.learning import Training
from foamrl.errors import FoamrlError
from foamrl.surrogate.optimiser import Optimiser
from foamrl.systems.rollout import Tick, no_tick


@dataclass(frozen=True)
class Lesson:
    """The circumstances of one training."""

    seed: int = 0
    effort: float = 1.0
    """The share of the configured steps to take."""
    warm: bool = False
    """Whether the network has been trained before."""
    tick: Tick = no_tick
    pace: float = 1.0
    """The share of the configured learning rate to use."""
    foresight: float = 1.0
    """The factor on the length of a policy's rollouts."""
    refining: bool = False
    """Whether a policy is to hold a nearly calm flow, where signals are faint and faults grow slowly."""
    plain: bool = False
    """Whether to train as the paper does: on the mean squared error, at a constant rate."""
    turned: bool = False
    """Whether matrices take their steps along the principal axes of their gradients."""

    def error(self, predicted: Tensor, true: Tensor, weights: Tensor | None = None) -> Tensor:
        return nn.functional.mse_loss(predicted, true) if self.plain else misfit(predicted, true, weights)

    def steps(self, training: Training) -> int:
        return math.ceil(training.steps * self.effort)

    def generator(self, device: torch.device) -> torch.Generator:
        return torch.Generator(device).manual_seed(self.seed)


def optimise(module: nn.Module, loss: Callable[[], Tensor], training: Training, lesson: Lesson) -> None:
    """Adam, with a short rise and a cosine fall of the rate. All else stays frozen."""
    parameters: list[Tensor] = list(module.requires_grad_(True).parameters())
    optimiser, steps = Optimiser(parameters, lesson.turned and not lesson.plain), lesson.steps(training)
    for step in range(steps):
        rise, fall = min(1, 10 * (step + 1) / steps), (1 + math.cos(math.pi * step / steps)) / 2
        rate = training.rate * lesson.pace * (1 if lesson.plain else rise * fall)
        loss().backward()
        if not nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True).isfinite():
            raise FoamrlError(f"Training diverged at a learning rate of {training.rate:g}; try a lower one.")
        optimiser.step(rate)
        lesson.tick()
    module.requires_grad_(False).zero_grad()


@contextmanager
def threads(count: int) -> Iterator[None]:
    """On a busy machine, threads that wait for each other make small networks many times slower."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def misfit(predicted: Tensor, true: Tensor, weights: Tensor | None = None) -> Tensor:
    """The mean over samples, the first axis, of each one's RMS error.

    The paper's mean square would spend the model on large oscillations. A controller that works
    keeps the flow where they are small, so that is where errors must be smallest.
    """
    return root((predicted - true).square().flatten(1).mean(1), weights)


def root(squares: Tensor, weights: Tensor | None) -> Tensor:
    """The mean of the weighted roots, rounded off near zero."""
    return ((squares if weights is None else squares * weights**2) + 1e-4).sqrt().mean()


def draw(rows: Tensor, shape: Sequence[int], random: torch.Generator) -> Tensor:
    return rows[torch.randint(len(rows), tuple(shape), generator=random, device=random.device)]


def normal(shape: Sequence[int], random: torch.Generator) -> Tensor:
    return torch.randn(tuple(shape), generator=random, device=random.device)
