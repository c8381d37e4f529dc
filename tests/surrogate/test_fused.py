"""The fused rollout against torch's own values and gradients."""

import pytest
import torch

import foamrl
from foamrl.config import learning
from foamrl.control.controller import Controller, ControllerLayout
from foamrl.control.latent_system import LatentSystem, Loop
from foamrl.surrogate.dynamics import DYNAMICS
from foamrl.surrogate.fused import Fused
from foamrl.surrogate.networks import seeded
from foamrl.surrogate.optimiser import Optimiser
from foamrl.surrogate.scan import scan
from foamrl.systems.spec import BaseFlow, Mirror, Reflection


def assert_like_torch(step, state, inputs, module):
    """Twice, since the second call has new weights and reuses the trace."""
    fused, parameters = Fused(step), list(module.requires_grad_(True).parameters())
    for _ in range(2):
        with torch.no_grad():
            for parameter in parameters:
                parameter += 0.05 * torch.randn_like(parameter)
        found = []
        for last, outputs in (scan(step, state, inputs), fused(state, inputs)):
            loss = sum(output.sin().sum() for output in outputs)
            found.append([*last, *outputs, *torch.autograd.grad(loss, parameters, materialize_grads=True)])
        assert any(gradient.any() for gradient in found[0][-len(parameters) :])
        for ours, theirs in zip(*found, strict=True):
            assert torch.dist(ours, theirs) <= 1e-3 * theirs.norm() + 1e-5


@pytest.mark.parametrize(
    ("kind", "quadratic", "batch"), [("lstm", False, 21), ("rnn", True, 7), ("dmd", True, 32)]
)
def test_a_rollout_of_the_dynamics(kind, quadratic, batch):
    with seeded(0):
        model = DYNAMICS[kind](3, 1, learning.Dynamics(members=2, cells=5, quadratic=quadratic))
        if quadratic:
            model.pairs.normal_(0, 0.1)
        # Some of these states lie beyond the bound.
        latents, free = torch.randn(6, 2, batch, 3), (torch.rand(6, 2, batch, 1) < 0.7).float()
        state = (latents[0], *model.blank(latents[0]))
        assert_like_torch(model.step, state, (latents, free, torch.randn(6, 2, batch, 2)), model)


@pytest.mark.parametrize(
    "hardware", [{}, {"delay": 2, "lag": 0.1, "rate_limit": 2, "dead": [1], "noise": 0.1}]
)
def test_a_closed_loop(fitted, hardware):
    system = LatentSystem(*fitted, foamrl.load_experiment("cylinder", {"hardware": hardware}))
    observer = system.surrogate.config.observer
    swap, flip = Reflection(sources=(2, 1, 0), signs=(1, 1, 1)), Reflection(sources=(0,), signs=(-1,))
    base = BaseFlow(time=0, mirror=Mirror(sensors=swap, actions=flip, quantities=flip))
    spec, shape = (
        system.spec.model_copy(update={"base": base}),
        {"latent": 4, "hidden": (8,), "reach": (0.7,)},
    )
    controller = Controller(
        ControllerLayout(spec=spec, observer=observer, activation="silu", symmetric=not hardware, **shape)
    )

    def step(state, outside):
        loop = system.step(Loop(*state), controller(*system.seen(Loop(*state))), outside)
        return loop, (loop.latent, loop.ramp)

    start = system.reset(5, torch.Generator().manual_seed(0))
    with seeded(0):
        assert_like_torch(step, start.loop, system.outside(start, 9), controller)


def test_an_operation_that_has_no_kernel_is_named():
    with pytest.raises(NotImplementedError, match="cos"):
        Fused(lambda state, _: (state, (state[0].cos(),)))((torch.ones(1, 2, 3),), (torch.ones(4, 1, 2, 3),))


def test_turned_steps_solve_an_ill_conditioned_fit_that_plain_ones_do_not():
    def left(turned):
        with seeded(0):
            inputs = (
                torch.randn(200, 12) * torch.logspace(0, -3, 12) @ torch.linalg.qr(torch.randn(12, 12))[0]
            )
            targets, weight = inputs @ torch.randn(12, 3), torch.zeros(12, 3, requires_grad=True)
        optimiser = Optimiser([weight], turned)
        for step in range(300):
            (loss := (inputs @ weight - targets).square().mean()).backward()
            optimiser.step(0.05 * (1 - step / 300))
        return loss.item()

    assert left(True) < 0.01 * left(False)
