"""Fewer sensors, other objectives, and forecasts."""

import json

import numpy as np
import pytest
import torch

import foamrl
from foamrl.commands import sweeps
from foamrl.commands.sensing import choose_sensors
from foamrl.runs.folder import RunFolder
from foamrl.surrogate.forecasting import forecast
from foamrl.surrogate.ranking import rank
from foamrl.systems.environments import open_system
from foamrl.systems.rollout import Playback, rollout
from foamrl.systems.virtual_sensors import on_the_body


def test_ranking_passes_over_copies_and_noise_and_agrees_with_ridge_regression():
    random = torch.Generator().manual_seed(0)
    a, b, noise, known = torch.randn(4, 500, 2, generator=random)
    target = torch.stack([2 * a[:, 0] + known[:, 0], b[:, 1]], 1)
    ranked = rank(torch.stack([noise, a, 0.9 * a, b]), known, [target], 2, 0.1)
    assert [sensor for sensor, _ in ranked] == [1, 3]
    columns = torch.cat([a, b, known], 1)
    gram = columns.T @ columns + torch.diag(torch.tensor([5.0] * 4 + [0] * 2))
    explained = (target.T @ columns @ torch.linalg.solve(gram, columns.T @ target)).trace()
    assert ranked[-1][1] == pytest.approx(float(1 - explained / target.square().sum()) ** 0.5, rel=1e-3)


@pytest.mark.parametrize("among", ["own", "body"])
def test_the_new_controller_uses_just_the_chosen_sensors(run_copy, among):
    found, results = choose_sensors(run_copy, 1, among)
    controller, run = foamrl.load_controller(run_copy), RunFolder(run_copy)
    assert results["validated"] and results["number"] == run.ledger.current == 2
    assert results["real_time"] == run.results(1)["real_time"] and (run_copy / "sensors.png").exists()
    readings = torch.randn(12, len(controller.spec.sensors))
    slopes = torch.func.jacrev(controller)(0.01 * readings, torch.zeros(12, 1))
    assert slopes.abs().sum((0, 1)).nonzero().ravel().tolist() == found["chosen"]
    assert controller.spec.sensors[found["chosen"][0]] == found["ranking"][0]["sensor"]


def test_a_walls_pressure_is_estimated_from_the_snapshots(coarse):
    def episode_of(experiment):
        with (live := open_system(experiment.system)).environment(coarse.objective, 17) as env:
            return live, rollout(env, Playback(np.zeros((17, 1))), seed=0)

    live, episode = episode_of(coarse)
    places = on_the_body(live.flow, live.developed.case, episode)
    taps = [{"patch": "cylinder", "at": places.points.tolist()}]
    real = episode_of(foamrl.load_experiment(coarse, {"system.sensors": taps}))[1].sensors[:, 12:]
    assert np.hypot(*(places.points - 0.2).T) == pytest.approx(0.05, rel=0.02)
    assert (places.read(episode) - real).std(0).mean() < 0.15 * real.std(0).mean()


@pytest.mark.parametrize(
    ("count", "among", "cause"), [(13, "own", "1 to 12"), (2, "wall", "own, field, body")]
)
def test_a_wrong_choice_is_refused(finished_run, count, among, cause):
    with pytest.raises(foamrl.InputError, match=cause):
        choose_sensors(finished_run, count, among)


def test_objectives_share_one_dataset_and_a_costly_action_is_used_less(tmp_path):
    runs = sweeps.plan_sweep("burgers", ["objective.action=100,0"], tmp_path, {}, quick=True)
    assert sweeps.is_trade_off(runs) and sweeps.run_trade_off(runs).exists()
    costly, free = (json.loads((folder / "results.json").read_text()) for folder in runs)
    assert [e["file"] for e in costly["training"]] == [e["file"] for e in free["training"]]
    assert costly["stage_seconds"]["train"] == free["stage_seconds"]["train"] > 0
    assert sum("trial" in episode["file"] for episode in free["training"]) == 2
    sizes = [
        abs(foamrl.load_episode(f / r["controlled"]["files"][0]).actions).mean()
        for f, r in zip(runs, (costly, free), strict=True)
    ]
    assert sizes[0] < 0.3 * sizes[1]
    assert not sweeps.is_trade_off(sweeps.plan_sweep("burgers", ["seed=0,1"], tmp_path, {}, quick=True))


@pytest.mark.parametrize("start", [0, 40])
def test_a_forecast_follows_the_true_system(fitted, oscillator, start):
    true = oscillator(99).part(start, start + 20)
    found = forecast(fitted[0], oscillator(99), true.actions[:, 0], start)
    assert found.time == pytest.approx(true.time)
    for name in ("sensors", "fields", "quantities"):
        assert (getattr(found, name) - getattr(true, name)).std() < 0.1 * getattr(true, name).std(0).mean()


def test_a_forecast_takes_files_and_refuses_what_does_not_fit(finished_run, burgers_run):
    file = next(finished_run.glob("episodes/*.h5"))
    assert foamrl.forecast(finished_run, file, [0, 1, 1]).fields.shape == (4, 3, 32, 64)
    for arguments, cause in [
        ((file, [5]), r"\[-1, 1\]"),
        ((file, [[0, 0]]), "shape"),
        ((file, [0], 999), "no state 999"),
        ((next(burgers_run.glob("episodes/*.h5")), [0]), "differ in their sensors"),
    ]:
        with pytest.raises(foamrl.InputError, match=cause):
            foamrl.forecast(finished_run, *arguments)
