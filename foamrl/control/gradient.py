"""Policy gradients by backpropagation through the frozen surrogate."""

import torch
from torch import Tensor

from foamrl.config import learning
from foamrl.control.controller import Controller
from foamrl.control.latent_system import LatentSystem, State
from foamrl.surrogate.training import Lesson, optimise
from foamrl.systems.objective import trailing


def imagine(system: LatentSystem, controller: Controller, state: State, steps: int, shaped: bool) -> Tensor:
    """[steps, members, starts]: the rewards of closed-loop rollouts."""
    states = [state]
    for _ in range(steps):
        states.append(system.advance(states[-1], controller(*states[-1].seen), shaped))
    latents, ramps = torch.stack([s.latent for s in states]), torch.stack([s.ramp for s in states])
    # The rewards do not feed back, so one call serves the whole sequence.
    recent = trailing(system.surrogate.quantities(latents, ramps), system.window)
    return system.reward(recent, latents[:-1], latents[1:], ramps[1:], shaped)


def train_by_gradient(
    system: LatentSystem, controller: Controller, agent: learning.Agent, lesson: Lesson
) -> None:
    def loss() -> Tensor:
        return -imagine(system, controller, system.reset(config.batch, random), steps, shaped=True).mean()

    config, random = agent.gradient, lesson.generator(system.surrogate.device)
    steps = system.spec.steps_in(config.horizon)
    optimise(controller.policy, loss, config, lesson)
