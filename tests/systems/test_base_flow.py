"""The steady flow, the actuators' authority, the mirror, and episodes that go on."""

from pathlib import Path

import numpy as np
import pytest

import foamrl
from foamrl.config import Objective
from foamrl.control.controller import Controller, ControllerLayout
from foamrl.execution.preparation import measure
from foamrl.foam.folders import is_state
from foamrl.foam.substeps import last_step
from foamrl.systems.environments import open_system
from foamrl.systems.mirror import mirrored
from foamrl.systems.rollout import Playback, rollout

PROBLEM = Path(__file__).parents[2] / "benchmarks/problems/bluff-base/bluff-base.toml"


def examined(experiment, time=3.0):
    measure(live := open_system(experiment.system), experiment.system, time)
    return live


def play(live, actions, start, end=None):
    with live.environment(Objective(), len(actions)) as env:
        env.hands_on = bool(end)
        episode = rollout(env, Playback(np.array(actions, float)), options={"start": start})
        if end:
            env.save_end(end, episode.actions[-1])
        return episode


@pytest.fixture(scope="module")
def square():
    """With an action for each jet."""
    jets = [{"kind": "jet", "patch": patch, "limit": 0.1} for patch in ("topJet", "bottomJet")]
    return foamrl.load_experiment(PROBLEM, {"system": {"spin_up": 40, "actuators": jets}})


def test_the_channels_steady_flow_stays_and_has_the_known_gain_and_no_mirror(coarse):
    live = examined(coarse)
    base, still = live.spec.base, play(live, np.zeros((17, 1)), "steady")
    assert np.ptp(still.quantities[:, :2], axis=0) == pytest.approx([0, 0], abs=0.01)
    # Published controllers level off at 7 to 8%.
    assert 0.06 < 1 - base.steady[0] / live.developed.spin_up.cd_mean < 0.08
    assert base.mirror is None


def test_a_search_that_runs_out_is_counted_and_leaves_no_steady_start(coarse):
    base = examined(coarse, 0.4).spec.base
    assert (base.steady, base.time) == ((), pytest.approx(50 / 150))


def test_authority_is_the_same_rotation_whatever_the_limit(coarse):
    limits = (20, 100)
    shares = [
        examined(foamrl.load_experiment(coarse, {"system.action_limit": k})).spec.authority for k in limits
    ]
    assert 20 * shares[0] == pytest.approx(100 * shares[1], rel=1e-3) and 3 < 20 * shares[0] < 12


def test_an_episode_goes_on_where_another_ended(coarse, tmp_path):
    live, actions = open_system(coarse.system), [[0.5], [-1], [0.6], [0.3], [1]]
    straight = play(live, actions, 0)
    play(live, actions[:2], 0, tmp_path / "first")
    second = play(live, actions[2:], tmp_path / "first")
    assert second.quantities[1:] == pytest.approx(straight.quantities[3:], abs=1e-6)
    assert np.array_equal(second.known, straight.known[2:])
    assert second.start == "the end of first"


def test_a_mirrored_episode_is_what_the_solver_gives_for_the_mirrored_actions(square):
    live = examined(square, 80)
    mirror, actions = live.spec.mirror, np.random.default_rng(0).uniform(-0.3, 0.3, (6, 2))
    assert (mirror.actions.sources, mirror.actions.signs) == ((1, 0), (1, 1))
    image, solved = (
        mirrored(play(live, actions, "steady"), mirror),
        play(live, actions[:, ::-1], "steady"),
    )
    for name in ("actions", "sensors", "quantities"):
        assert getattr(image, name) == pytest.approx(getattr(solved, name), abs=0.02)
    assert np.linalg.norm(image.fields[-1] - solved.fields[-1]) < 0.05 * np.linalg.norm(
        solved.fields[-1] - solved.fields[0]
    )
    # A part begins with an action in force.
    assert mirrored(solved.part(2), mirror).known == pytest.approx(actions[1:])

    observer = square.surrogate.observer
    layout = ControllerLayout(
        spec=live.spec, observer=observer, latent=4, hidden=(8,), activation="tanh", symmetric=True
    )
    ours, theirs = Controller(layout), Controller(layout)
    for reading in np.random.default_rng(1).normal(size=(observer.history + 3, 8)):
        action = ours.act(reading)
        assert theirs.act(mirror.sensors(reading)) == pytest.approx(mirror.actions(action), abs=1e-6)
    assert abs(action).min() > 1e-4


def test_sensors_without_twins_leave_the_mirror_unused(square):
    assert examined(foamrl.load_experiment(square, {"system.probes": [[2, 0.5]]}), 80).spec.mirror is None


def test_shorter_steps_do_not_compound_from_episode_to_episode(coarse, tmp_path):
    live, start, drags = open_system(coarse.system), 0, []
    for number, substeps in enumerate((2, 2, 1)):
        with live.environment(Objective(), 3, substeps=substeps) as env:
            env.hands_on = True
            episode = rollout(env, Playback(np.zeros((3, 1))), options={"start": start})
            env.save_end(start := tmp_path / str(number), episode.actions[-1])
        drags += list(episode.quantity("cd"))
        (state,) = filter(is_state, start.iterdir())
        assert last_step(state) == pytest.approx(coarse.system.time_step / substeps)
    assert drags == pytest.approx(play(live, np.zeros((9, 1)), 0).quantity("cd"), abs=0.01)
