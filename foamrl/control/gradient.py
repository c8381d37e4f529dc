"""Policy gradients by backpropagation through the frozen surrogate."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from foamrl.config import learning
from foamrl.control.controller import Controller
from foamrl.control.latent_system import LatentSystem, Loop, State
from foamrl.surrogate.scan import Tensors, for_training, scan
from foamrl.surrogate.training import Lesson, optimise
from foamrl.systems.objective import trailing

# In refining: the weight of a rollout's last period, beside that of the whole.
ENDING = 2.0


class Imagination:
    """Closed-loop rollouts of a controller. For `training` they are shaped, and all of one size."""

    def __init__(
        self, system: LatentSystem, controller: Callable[[Tensor, Tensor], Tensor], training: bool = False
    ) -> None:
        def step(state: Tensors, outside: Tensors) -> tuple[Tensors, Tensors]:
            loop = Loop(*state)
            loop = system.step(loop, controller(*system.seen(loop)), outside)
            return loop, (loop.latent, loop.ramp)

        self._system, self._shaped = system, training
        self._scan = for_training(step, system.surrogate.device) if training else partial(scan, step)

    def follow(self, state: State, steps: int) -> tuple[Tensor, Tensor, State]:
        """The latent states and ramps, [steps + 1, members, starts, size], and where the rollouts end."""
        loop = state.loop
        last, (latents, ramps) = self._scan(loop, self._system.outside(state, steps))
        latents, ramps = torch.cat([loop.latent[None], latents]), torch.cat([loop.ramp[None], ramps])
        return latents, ramps, self._system.later(state, Loop(*last), steps)

    def __call__(self, state: State, steps: int) -> tuple[Tensor, State]:
        """The rewards, [steps, members, starts], and where the rollouts end."""
        system, (latents, ramps, end) = self._system, self.follow(state, steps)
        # The rewards do not feed back, so one call serves the whole sequence.
        recent = trailing(system.surrogate.quantities(latents, ramps), system.window)
        rewards = system.reward(recent, latents[:-1], latents[1:], ramps[1:], self._shaped)
        return rewards, end


def learns_observer(observer: learning.Observer, agent: learning.Agent) -> bool:
    """What to keep of a history is best learned through the loop. One reading leaves no choice."""
    return agent.learner == "gradient" and observer.history > 1


def train_by_gradient(
    system: LatentSystem, controller: Controller, agent: learning.Agent, lesson: Lesson
) -> None:
    ended: State | None = None

    def loss() -> Tensor:
        nonlocal ended
        start = system.reset(config.batch, random)
        if ended and config.carry:
            start = start.continuing(
                ended, torch.rand(config.batch, generator=random, device=random.device) < config.carry
            )
        rewards, ended = imagine(start, steps)
        # A fault that grows slowly shows at the end, if at all.
        ending = ENDING * lesson.refining
        return -(rewards.mean() + ending * rewards[-system.spec.steps_in(1) :].mean()) / (1 + ending)

    config, random = agent.gradient, lesson.generator(system.surrogate.device)
    steps = system.spec.steps_in(lesson.foresight * config.horizon)
    imagine = Imagination(system, controller, training=True)
    # Through an observer, what turned steps add is mostly the surrogate's errors.
    if learns_observer(controller.layout.observer, agent):
        optimise(controller, loss, config, replace(lesson, turned=False))
    else:
        optimise(controller.policy, loss, config, lesson)
