"""Policy gradients by backpropagation through the frozen surrogate."""

import torch
from torch import Tensor

from foamrl.config import learning
from foamrl.control.controller import Controller
from foamrl.control.latent_system import LatentSystem, State
from foamrl.surrogate.training import Lesson, optimise
from foamrl.systems.objective import trailing


def imagine(
    system: LatentSystem, controller: Controller, state: State, steps: int, shaped: bool
) -> tuple[Tensor, State]:
    """The rewards of closed-loop rollouts, [steps, members, starts], and where they end."""
    states = [state]
    for _ in range(steps):
        states.append(system.advance(states[-1], controller(*states[-1].seen), shaped))
    latents, ramps = torch.stack([s.latent for s in states]), torch.stack([s.ramp for s in states])
    # The rewards do not feed back, so one call serves the whole sequence.
    recent = trailing(system.surrogate.quantities(latents, ramps), system.window)
    return system.reward(recent, latents[:-1], latents[1:], ramps[1:], shaped), states[-1]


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
        rewards, ended = imagine(system, controller, start, steps, shaped=True)
        return -rewards.mean()

    config, random = agent.gradient, lesson.generator(system.surrogate.device)
    steps = system.spec.steps_in(config.horizon)
    optimise(
        controller if learns_observer(controller.layout.observer, agent) else controller.policy,
        loss,
        config,
        lesson,
    )
