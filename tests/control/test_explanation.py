import json
import shutil

import numpy as np
import pytest
from scipy.io import loadmat

import foamrl
from foamrl.commands import judging
from foamrl.control.explanation import explain
from foamrl.control.latent_system import LatentSystem
from foamrl.control.learners import train_controller
from foamrl.control.linear_loop import LinearLoop, StateSpace
from foamrl.report.explanation import warnings
from foamrl.surrogate.training import Lesson


def oscillating(size, turn):
    a = size * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    return StateSpace(a, np.array([[1.0], [0]]), np.eye(2), np.zeros((2, 1)))


def growth(loop, delay, gain):
    """Of the loop's recurrence, step by step."""
    state, readings, actions = np.array([1.0, 0]), np.zeros((20, 2)), np.zeros((len(loop.taps), 1))
    for _ in range(4000):
        readings = np.vstack([state, readings[:-1]])
        late = (1 - delay % 1) * readings[int(delay) :][:2] + delay % 1 * readings[int(delay) + 1 :][:2]
        action = np.einsum("ias,is->a", loop.taps, late) + np.einsum("iab,ib->a", loop.echoes, actions)
        actions, state = (
            np.vstack([action, actions[:-1]]),
            loop.plant.a @ state + loop.plant.b @ action * gain,
        )
    return np.linalg.norm(state)


def test_the_margins_are_where_a_simulated_loop_starts_to_grow():
    loop = LinearLoop(oscillating(1.05, 0.6), np.array([[[-0.4, 0.2]], [[0.05, 0]]]), np.full((2, 1, 1), 0.1))
    delay, low, high = loop.delay_margin(5), loop.gain_margin(False), loop.gain_margin(True)
    assert growth(loop, delay - 0.03, 1) < 1 < growth(loop, delay + 0.03, 1)
    assert growth(loop, 0, 1.05 * low) < 1 < growth(loop, 0, 0.95 * low)
    assert growth(loop, 0, 0.95 * high) < 1 < growth(loop, 0, 1.05 * high)
    assert LinearLoop(oscillating(0.9, 0.6), 0 * loop.taps, loop.echoes).delay_margin(5) is None


def test_the_oscillators_growth_and_delay_margin_are_found(fitted, oscillator):
    experiment = foamrl.load_experiment("cylinder", {"agent.gradient.steps": 100})
    controller = train_controller(LatentSystem(*fitted, experiment), experiment.agent, None, Lesson(0))
    episodes = [oscillator(seed) for seed in range(4)]
    figures = explain(fitted[0], controller, episodes, experiment, calm=True).figures
    assert figures["open_loop"]["frequency"] == pytest.approx(1, rel=0.02)
    assert figures["open_loop"]["growth_rate"] == pytest.approx(0.3, abs=0.15)
    assert figures["closed_loop"]["growth_rate"] < 0

    class Late:
        def __init__(self, steps):
            self.steps, self.seen = steps, []
            controller.reset()

        def act(self, reading):
            self.seen.append(reading)
            now = len(self.seen) - 1 - self.steps
            return controller.act(
                np.array([np.interp(now, range(len(self.seen)), s) for s in np.array(self.seen).T])
            )

    margin = figures["delay_margin"] / 0.1
    swings = [oscillator(7, 300, Late(share * margin)).quantity("cl")[-50:].std() for share in (0.7, 1.4)]
    assert swings[0] < 0.01 and swings[1] > 0.1
    assert not list(warnings(figures | {"delay_margin": 0.11}))
    assert "0.5 control steps" in next(warnings(figures | {"delay_margin": 0.05}))


def test_a_loop_with_no_steady_state_gets_what_applies(burgers_run, tmp_path):
    file = judging.explain(run := shutil.copytree(burgers_run, tmp_path / "run"))
    figures, matrices = json.loads(file.read_text()), loadmat(run / "explain.mat")
    assert (figures["steady"], figures["open_loop"]) == (False, None)
    assert np.shape(figures["response"]["gain"]) == (2, 150) and np.max(figures["response"]["gain"]) > 0
    assert matrices["Dk"].shape[:2] == (2, 150) and "A" not in matrices
    assert "holds no steady state" in judging.report(run).read_text()
