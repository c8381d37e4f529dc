"""One interface to every learner."""

import torch

from foamrl.config import learning
from foamrl.control.controller import Controller, ControllerLayout
from foamrl.control.gradient import learns_observer, train_by_gradient
from foamrl.control.latent_system import LatentSystem
from foamrl.surrogate.training import Lesson

# The RMS input of the policy's last tanh beyond which hardly any gradient passes it.
SATURATED = 2.0


@torch.no_grad()
def _unsaturate(controller: Controller, system: LatentSystem, lesson: Lesson) -> None:
    """A policy that an earlier, poorer surrogate has driven to its limits could never leave them."""
    seen = system.seen(system.reset(256, lesson.generator(system.surrogate.device)).loop)
    inputs = controller.policy(controller.observe(*seen)).flatten(0, -2)
    last = controller.policy[-1]
    shrink = (SATURATED / inputs.square().mean(0).sqrt()).clamp(max=1)
    last.weight *= shrink[:, None]
    last.bias *= shrink


def train_controller(
    system: LatentSystem,
    agent: learning.Agent,
    previous: Controller | None,
    lesson: Lesson,
    reach: tuple[float, ...] = (),
) -> Controller:
    """The surrogate's observer with a policy trained behind it, starting from `previous` if given."""
    surrogate = system.surrogate
    layout = ControllerLayout(
        spec=surrogate.spec,
        observer=surrogate.config.observer,
        latent=surrogate.latent_size,
        hidden=agent.training.hidden,
        activation="relu" if agent.learner == "td3" else agent.gradient.activation,
        reach=reach,
        symmetric=system.symmetric and agent.learner == "gradient",
        shared=system.shared and agent.learner == "gradient",
    )
    controller = Controller(layout, lesson.seed).to(surrogate.device)
    controller.observer.load_state_dict(surrogate.observer.state_dict())
    if previous:
        controller.policy.load_state_dict(previous.policy.state_dict())
        controller.learner_state = previous.learner_state
        if learns_observer(layout.observer, agent):
            controller.observer.load_state_dict(previous.observer.state_dict())
        _unsaturate(controller, system, lesson)
    if agent.learner == "td3":
        # stable-baselines3 takes a second to import, which the default learner is spared.
        from foamrl.control.td3 import train_by_td3

        train_by_td3(system, controller, agent, lesson)
    else:
        train_by_gradient(system, controller, agent, lesson)
    controller.cpu().reset()
    return controller
