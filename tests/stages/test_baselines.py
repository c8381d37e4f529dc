import numpy as np
import pytest
import torch

import foamrl
from foamrl.commands import learning
from foamrl.control import model_free
from foamrl.runs.statistics import episode_figures, settling_time
from foamrl.systems.flow import FlowEnv


@pytest.fixture
def short(coarse):
    settings = {
        "rounds": {"budget": 2.4},
        "collect": {"duration": 0.8},
        "validation": {"episodes": 1, "duration": 1},
    }
    return foamrl.load_experiment(coarse, settings)


@pytest.mark.parametrize(
    ("method", "agent"), [("ppo", "PPO"), ("sac-history", "SAC"), ("td3-history", "TD3")]
)
@pytest.mark.filterwarnings("ignore:You have specified a mini-batch")
def test_a_model_free_controller_is_the_trained_agent(short, tmp_path, monkeypatch, method, agent):
    models, algorithm = [], getattr(model_free, agent)
    monkeypatch.setattr(model_free, "BATCH_STEPS", 10)
    monkeypatch.setattr(model_free, agent, lambda *a, **k: models.append(algorithm(*a, **k)) or models[0])
    results = learning.baseline(method, short, tmp_path)
    assert (results["real_time"], len(list(tmp_path.glob("episodes/*.h5")))) == (2.4, 3)
    assert models[0]._n_updates > 0

    controller = foamrl.load_controller(tmp_path)
    episode = foamrl.load_episode(tmp_path / results["controlled"]["files"][0])
    for reading in episode.sensors[:-1]:
        seen = controller.note_observation(torch.tensor(reading), controller.memory)
        action = controller.act(reading)
    view = controller.observe(*controller.recall(seen)).numpy()
    assert action == pytest.approx(models[0].predict(view, deterministic=True)[0], abs=1e-6)
    assert np.array_equal(action, episode.actions[-1])


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch")
def test_ppo_on_two_solvers_resumes_without_simulating_anything_twice(short, tmp_path, monkeypatch):
    def advance(env, values):
        steps.append(values)
        if len(steps) > most:
            raise KeyboardInterrupt
        return original(env, values)

    def train(folder):
        steps.clear()
        results = learning.baseline("ppo", experiment, tmp_path / folder)
        return results, foamrl.load_controller(tmp_path / folder).policy[0].weight, len(steps)

    experiment = foamrl.load_experiment(
        short, {"rounds": {"episodes": 2, "budget": 4}, "hardware.noise": 0.1}
    )
    foamrl.make_env(experiment)
    steps, most, original = [], 1000, FlowEnv.advance
    monkeypatch.setattr(FlowEnv, "advance", advance)
    monkeypatch.setattr(model_free, "BATCH_STEPS", 10)
    whole, weights, count = train("whole")
    assert (whole["real_time"], len(whole["training"])) == (4, 5)
    most = 70
    with pytest.raises(KeyboardInterrupt):
        train("killed")
    most = 1000
    _, resumed, rest = train("killed")
    assert torch.equal(resumed, weights) and rest == count - 60


def test_the_best_sinusoid_is_kept_and_runs_compare(short, tmp_path, finished_run, cli):
    results = learning.baseline("sinusoid", short, tmp_path / "sinusoid")
    episodes = [foamrl.load_episode(tmp_path / "sinusoid" / entry["file"]) for entry in results["training"]]
    best = max(episodes, key=lambda episode: episode.rewards(short.objective)[-14:].mean())
    validated = foamrl.load_episode(tmp_path / "sinusoid" / results["controlled"]["files"][0])
    assert np.array_equal(validated.actions, best.actions)
    assert learning.baseline("none", short, tmp_path / "none")["drag_reduction"] == 0

    compared = cli("compare", "sinusoid", "none", finished_run)
    assert f"{results['drag_reduction']:.2%}" in compared.stdout, compared.stderr
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_figures_of_known_signals(oscillator, coarse):
    episode = oscillator(0, 300)
    time = episode.time[1:]
    assert settling_time(episode, np.exp(-time / 2), 20) == pytest.approx(2 * np.log(20) + 1, abs=0.15)
    episode.actions[:, 0] = 0.5 * np.sin(2 * np.pi * time)
    episode.quantities[1:] = np.stack([np.where(time > 20, 2, 3), 0.25 + np.cos(2 * np.pi * time)], 1)
    figures = episode_figures(episode, coarse.objective, 50)
    expected = {"cd_mean": 2, "cl_mean": 0.25, "cl_std": 0.5**0.5, "action_rms": 0.5 * 0.5**0.5}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
