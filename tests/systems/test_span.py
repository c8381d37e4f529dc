from dataclasses import replace

import numpy as np
import pytest
import torch

import foamrl
from foamrl.config import learning
from foamrl.control.controller import Controller, ControllerLayout
from foamrl.control.latent_system import LatentSystem
from foamrl.control.learners import train_controller
from foamrl.surrogate.training import Lesson
from foamrl.systems.spec import Row


def test_a_segments_jets_show_in_its_own_plane_and_its_policy_is_shared():
    small = {"mesh": 0.6, "reynolds": 100, "spin_up": 1, "snapshot": {"planes": 8, "points": [33, 40]}}
    with foamrl.make_env("jets-3d", {"system": small}) as env:
        spec, _ = env.system, env.reset(seed=0)
        observation, *_, info = env.step(np.eye(8)[5])
    assert info["field"].shape == (24, 40, 33) and spec.field.channels[3:6] == ("u1", "v1", "p1")
    # The grid has (0.3, 0.15) and (0.45, 0.25), where each segment has its first and its last probe.
    assert info["field"][2::3, 14, 8] == pytest.approx(observation[::4], abs=1e-5)
    assert info["field"][2::3, 24, 14] == pytest.approx(observation[3::4], abs=1e-5)
    assert info["field"][1::3, 25, 4].argmax() == 5

    layout = {"observer": learning.Observer(), "latent": 4, "hidden": (8,), "activation": "tanh"}
    controller = Controller(ControllerLayout(spec=spec, shared=True, **layout))
    readings, known = torch.randn(12, 32), torch.randn(12, 8)
    action = controller(readings, known)
    assert action.std() > 1e-3
    torch.testing.assert_close(controller(readings.roll(12, 1), known.roll(3, 1)), action.roll(3))


def test_a_shared_policy_is_trained(fit_oscillator, oscillator):
    row = Row(sensors=((0, 1, 2), (1, 2, 0)), actions=((0,), (0,)))
    episode = oscillator(0)
    episode = replace(episode, spec=episode.spec.model_copy(update={"row": row}))
    experiment = foamrl.load_experiment("cylinder", {"agent.gradient.steps": 60})
    system = LatentSystem(
        *fit_oscillator([episode], ["cae", "fae", "heads", "observer", "dynamics"]), experiment
    )
    controller = train_controller(system, experiment.agent, None, Lesson(0))
    assert controller.layout.shared and oscillator(5, 150, controller).quantity("cd")[-30:].mean() < 1.3


def test_segments_that_are_not_alike_are_refused():
    with pytest.raises(foamrl.InputError, match="2 runs that differ only along the span"):
        foamrl.load_experiment("cylinder", {"system.segments": 2})
