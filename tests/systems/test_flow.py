import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker
from stable_baselines3.common.env_util import make_vec_env

from foamrl import InputError, make_env
from foamrl.config import Hardware
from foamrl.data.excitation import Sinusoid
from foamrl.systems.flow import TRAINING_STARTS, VALIDATION_STARTS
from foamrl.systems.rollout import rollout

REST = np.zeros(1, np.float32)


@pytest.fixture
def env(coarse):
    with make_env(coarse, {"validation": {"duration": 0.4, "window": 0.4}}) as env:
        yield env


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_the_environment_passes_both_checkers():
    with gymnasium.make("foamrl/Cylinder-v0", mesh="coarse") as env:
        check_env(env.unwrapped)
        env_checker.check_env(env)


def test_stable_baselines_makes_it_by_name():
    env = make_vec_env("foamrl/Cylinder-v0", 2, seed=0, env_kwargs={"mesh": "coarse"})
    assert env.reset().shape == (2, 12)
    env.close()


def test_the_reward_is_equation_1_and_episodes_are_truncated(env):
    env.reset(seed=0)
    for step in range(1, 11):
        _, reward, terminated, truncated, info = env.step(REST + 0.5)
        assert reward == pytest.approx(-info["cd"] - 0.1 * abs(info["cl"]))
        assert (terminated, truncated, info["time"]) == (False, step == 10, pytest.approx(0.04 * step))


def test_a_sliding_mean_is_the_same_live_and_from_an_episode(coarse):
    with make_env(coarse, {"objective.window": 4, "objective.action": 0.3}) as env:
        episode = rollout(env, Sinusoid(env.system, 0.7, 2.0), seed=0)
        env.reset(seed=0)
        live = [env.step(action)[1] for action in episode.actions]
    assert episode.rewards(env.objective) == pytest.approx(live)
    cd, cl, _ = episode.quantities[-4:].mean(0)
    assert live[-1] == pytest.approx(-cd - 0.1 * abs(cl) - 0.3 * episode.actions[-1, 0] ** 2)


def test_reset_leaves_nothing_behind(env, alive):
    first = rollout(env, Sinusoid(env.system, 1.0, 3.0), seed=1)
    pid = env.solver.process.pid
    again = rollout(env, Sinusoid(env.system, 1.0, 3.0), seed=1)
    assert np.array_equal(first.fields, again.fields)
    assert not alive(pid)


def test_validation_starts_from_phases_that_training_does_not(env):
    states = {start: env.reset(options={"start": start})[0] for start in range(32)}
    for start in VALIDATION_STARTS:
        assert min(np.linalg.norm(states[start] - states[other]) for other in TRAINING_STARTS) > 0.02
    drawn = [env.reset(seed=seed)[0] for seed in range(6)]
    assert all(any(np.array_equal(state, states[start]) for start in TRAINING_STARTS) for state in drawn)
    assert len({state.tobytes() for state in drawn}) > 1


@pytest.mark.parametrize(
    ("action", "cause"),
    [([np.nan], "not finite"), ([np.inf], "not finite"), ([0, 0], "shape"), ("left", "numbers")],
)
def test_a_bad_action_is_refused_and_the_episode_goes_on(env, action, cause):
    env.reset(seed=0)
    with pytest.raises(InputError, match=cause):
        env.step(action)
    assert env.step(REST)[4]["time"] == pytest.approx(0.04)


def test_hardware_delays_kills_and_disturbs_readings(coarse):
    def readings(**hardware):
        with make_env(coarse, {"hardware": hardware}) as env:
            return np.array([env.reset(seed=0)[0], *(env.step(REST)[0] for _ in range(49))])

    true, faulty = readings(), readings(delay=2, dead=[3])
    assert not faulty[:, 3].any()
    assert np.array_equal(faulty[2:, :3], true[:-2, :3])
    assert ((readings(noise=0.05) - true) / true.std(0)).std() == pytest.approx(0.05, rel=0.1)


def test_noisy_environments_without_a_seed_start_apart():
    first = [make_env("burgers", {"hardware.noise": 0.01}).reset()[1]["field"] for _ in range(2)]
    assert abs(first[0] - first[1]).max() > 1e-6


def test_episodes_record_the_actuators_true_motion(env):
    class Full:
        def reset(self): ...
        def act(self, observation):
            return REST + 1

    time = 0.04 * np.arange(1, 11)
    assert rollout(env, Full(), Hardware(lag=0.1)).actions[:, 0] == pytest.approx(
        1 - np.exp(-time / 0.1), abs=1e-6
    )
    assert rollout(env, Full(), Hardware(rate_limit=5)).actions[:, 0] == pytest.approx(
        np.minimum(5 * time, 1)
    )
