"""The one training loop, and the random draws that feed it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from foamrl.config.learning import Training
from foamrl.errors import FoamrlError
from foamrl.systems.rollout import Tick, no_tick

# The function, since the class `Adam` imports torch's compiler, which takes as long as importing torch.
_adam = partial(
    adam, fused=True, amsgrad=False, beta1=0.9, beta2=0.99, weight_decay=0, eps=1e-8, maximize=False
)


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

    def error(self, predicted: Tensor, true: Tensor, weights: Tensor | None = None) -> Tensor:
        return nn.functional.mse_loss(predicted, true) if self.plain else misfit(predicted, true, weights)

    def steps(self, training: Training) -> int:
        return math.ceil(training.steps * self.effort)

    def generator(self, device: torch.device) -> torch.Generator:
        return torch.Generator(device).manual_seed(self.seed)


def optimise(module: nn.Module, loss: Callable[[], Tensor], training: Training, lesson: Lesson) -> None:
    """Adam, with a short rise and a cosine fall of the rate. All else stays frozen."""
    parameters: list[Tensor] = list(module.requires_grad_(True).parameters())
    gradients, means, squares = ([torch.zeros_like(p) for p in parameters] for _ in range(3))
    counts, steps = [p.new_zeros(()) for p in parameters], lesson.steps(training)
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    for step in range(steps):
        rise, fall = min(1, 10 * (step + 1) / steps), (1 + math.cos(math.pi * step / steps)) / 2
        rate = training.rate * lesson.pace * (1 if lesson.plain else rise * fall)
        loss().backward()
        if not nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True).isfinite():
            raise FoamrlError(f"Training diverged at a learning rate of {training.rate:g}; try a lower one.")
        with torch.no_grad():
            _adam(parameters, gradients, means, squares, [], counts, lr=rate)
            for gradient in gradients:
                gradient.zero_()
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
    squares = (predicted - true).square().flatten(1).mean(1)
    return ((squares if weights is None else squares * weights**2) + 1e-4).sqrt().mean()


def draw(rows: Tensor, shape: Sequence[int], random: torch.Generator) -> Tensor:
    return rows[torch.randint(len(rows), tuple(shape), generator=random, device=random.device)]


def normal(shape: Sequence[int], random: torch.Generator) -> Tensor:
    return torch.randn(tuple(shape), generator=random, device=random.device)
