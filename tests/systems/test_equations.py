import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker

import foamrl
from foamrl import InputError
from foamrl.systems import schemes

REFERENCE = Path(__file__).parents[3] / "shared" / "reference"
IDS = {"burgers": "foamrl/Burgers-v0", "ks": "foamrl/KuramotoSivashinsky-v0"}


@pytest.mark.skipif(not REFERENCE.is_dir(), reason="needs PiMBRL's trajectories")
@pytest.mark.parametrize(("name", "steps"), [("burgers", 60), ("ks", 12)])
def test_the_solver_follows_pimbrl(name, steps):
    reference, env = np.load(REFERENCE / f"{name}.npz"), gymnasium.make(IDS[name])
    env.reset(options={"state": reference["state"][0]})
    for step in range(steps):
        _, reward, _, _, info = env.step(env.unwrapped.system.normalised(reference["action"][step]))
        assert info["field"] == pytest.approx(reference["state"][step + 1], abs=1e-3)
        assert reward == pytest.approx(reference["reward"][step], abs=1e-3)


def test_small_waves_follow_the_linear_equations():
    x = np.arange(150) / 150
    states = 0.5 + 1e-6 * np.sin(2 * np.pi * x)[None]
    schemes.burgers(states, 0 * states, 1e-4, 5000)
    exact = np.exp(-0.01 * 4 * np.pi**2 * 0.5) * np.sin(2 * np.pi * (x - 0.25))
    assert 1e6 * (states[0] - 0.5) == pytest.approx(exact, abs=2e-3)

    wave = np.sin(0.75 * np.arange(64) * 8 * np.pi / 64)
    states = 1e-6 * wave[None]
    costs = schemes.kuramoto_sivashinsky(states.copy(), 0 * states, 1e-3, 1)
    schemes.kuramoto_sivashinsky(states, 0 * states, 1e-3, 1000)
    assert 1e6 * states[0] == pytest.approx(np.exp(0.75**2 - 0.75**4) * wave, abs=1e-4)
    assert 1e12 * costs[0] == pytest.approx([(0.75 * np.pi / 8) ** 4 / 2, (0.75**4 + 0.75**2) / 2], rel=1e-4)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", IDS)
def test_the_environment_passes_both_checkers_and_the_batch_agrees_with_it(name):
    env, batch = gymnasium.make(IDS[name], sensors=16), gymnasium.make_vec(IDS[name], 3, sensors=16)
    check_env(env.unwrapped)
    env_checker.check_env(env)
    assert type(batch).__name__ == "EquationBatch"
    actions = np.random.default_rng(0).uniform(-1, 1, (env.unwrapped.steps, *batch.action_space.shape))
    batch.reset(options={"start": [0, 1, 0]})
    env.reset(options={"start": 1})
    for step, action in enumerate(actions):
        one, many = env.step(action[1]), batch.step(action)
        assert one[2:4] == (many[2][1], many[3][1])
        # After that, chaos has magnified the rounding.
        if step < 100:
            assert one[0] == pytest.approx(many[0][1], abs=1e-6) and one[1] == pytest.approx(many[1][1])
    assert many[3].all() and not batch.step(actions[0])[4]["time"].any()


def test_burgers_observes_the_error_at_its_sensors_and_the_targets_phase():
    env = foamrl.make_env("burgers", {"hardware.dead": [0]}, sensors=[3, 40])
    env.reset(seed=0)
    for _ in range(15):
        observation, _, _, _, info = env.step(np.zeros(2))
    assert observation == pytest.approx([0, info["field"][40] - 0.55, 1, 0], abs=1e-6)


def test_ks_starts_stay_chaotic_and_validation_has_its_own():
    env, returns = gymnasium.make(IDS["ks"]), []
    validation = [env.reset(options={"start": start})[0] for start in range(200)]
    for seed in range(8):
        first = env.reset(seed=seed)[0]
        assert abs(np.array(validation) - first).max(1).min() > 0.05
        returns.append(sum(env.step(np.zeros(4))[1] for _ in range(400)))
    # Published: about -240. The steady cells that the chaos ends in give -930.
    assert -330 < np.mean(returns) < -200


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"state": np.zeros(3)}, "shape"), ({"c": 1}, "one option"), ({"state": [np.nan] * 64}, "finite")],
)
def test_a_bad_start_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        gymnasium.make(IDS["ks"]).reset(options=options)


def test_a_short_run_on_ks_models_its_cost_and_lowers_it(tmp_path):
    short = {"collect.episodes": 40, "rounds.limit": 1, "agent.gradient.steps": 80, "validation.episodes": 4}
    results = foamrl.run("ks", tmp_path, overrides=short)
    # Without the moments, the error of this quartic cost is about 30%.
    assert results["surrogate_errors"]["reward_cost"] < 0.1
    assert results["controlled"]["return"] > 0.7 * results["uncontrolled"]["return"]


def test_burgers_is_learned_without_openfoam(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("FOAMRL_CACHE", str(tmp_path / "cache"))
    done = cli("run", "burgers", "--quick", "--out", "run")
    assert "Validated in the Burgers equation" in done.stdout, done.stderr
    results = json.loads((tmp_path / "run/results.json").read_text())
    # The optimum is -9.69, and no action gives -43.
    assert results["controlled"]["return"] > -13
    assert results["uncontrolled"]["return"] == pytest.approx(-43, abs=0.5)
    assert not (tmp_path / "cache").exists()


def test_part_of_a_step_of_delay_interpolates_the_readings():
    def readings(delay):
        env = foamrl.make_env("burgers", {"hardware.delay": delay}, sensors=4)
        return np.array([env.reset(seed=0)[0], *(env.step(np.ones(2))[0] for _ in range(5))])[:, :4]

    true = readings(0)
    assert readings(1.25) == pytest.approx(
        0.75 * true[[0, 0, 1, 2, 3, 4]] + 0.25 * true[[0, 0, 0, 1, 2, 3]], abs=1e-6
    )
