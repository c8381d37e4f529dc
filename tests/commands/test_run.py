import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import foamrl
from foamrl import InputError
from foamrl.commands import judging, learning
from foamrl.runs.folder import RunFolder
from foamrl.runs.records import Round
from foamrl.runs.writing import open_run
from foamrl.stages.stopping import best_round, out_of_patience, rounds_left
from foamrl.systems.flow import TRAINING_STARTS, VALIDATION_STARTS


def results_of(folder):
    return json.loads((folder / "results.json").read_text())


def stamps(folder):
    files = [*folder.glob("*/*.h5"), *folder.glob("models/*")]
    return {path.relative_to(folder): path.stat().st_mtime_ns for path in files}


def test_the_results_are_what_the_loaded_controller_does_in_the_solver(finished_run):
    results, controller = results_of(finished_run), foamrl.load_controller(finished_run)
    with foamrl.make_env(finished_run) as env:
        observation, _ = env.reset(options={"start": VALIDATION_STARTS[0]})
        controller.reset()
        rewards, drags = [], []
        for _ in range(50):
            observation, reward, _, _, info = env.step(controller.act(observation))
            rewards.append(reward)
            drags.append(info["cd"])
    first = results["controlled"]["episodes"][0]
    assert (first["return"], first["cd_mean"]) == pytest.approx((sum(rewards), np.mean(drags[-25:])))
    assert results["controlled"]["cl_std"] < results["uncontrolled"]["cl_std"]


def test_all_flow_is_counted_and_the_best_round_is_kept(finished_run):

    results, files = results_of(finished_run), list(finished_run.glob("episodes/*.h5"))
    episodes = {file.name.rsplit("-", 2)[0]: foamrl.load_episode(file) for file in files}
    assert results["real_steps"] == sum(e.steps for e in episodes.values())
    # The steady solve, in time steps of 1/150 s, and a period each with and without a pulse.
    iterations = (results["real_time"] - 0.04 * (results["real_steps"] + 18)) * 150
    assert iterations % 50 == pytest.approx(1) and 100 < iterations < 500
    assert results["real_time"] <= results["learning"]["rounds"]["budget"]
    jobs = {file.name: json.loads(h5py.File(file).attrs["origin"]) for file in files}
    starts = {name: episode.start.rsplit("-", 2)[0] for name, episode in episodes.items()}
    assert int(starts["excitation-0"].split()[1]) in TRAINING_STARTS
    assert int(starts["round1-0"].split()[1]) in TRAINING_STARTS
    assert (starts["excitation-1"], starts["round2-0"]) == ("the steady flow", "the end of round1-0")
    assert starts["round1-1"] == starts["round2-1"] == "the steady flow"
    best = max(results["rounds"], key=lambda entry: (not entry["scouting"], entry["score"]))
    (job,) = (job for name, job in jobs.items() if name.startswith(f"round{best['number'] + 1}-0"))
    assert best["chosen"] and job["policy"]["digest"] == results["controller"]["digest"]


def test_running_again_redoes_nothing(run_copy):
    before, results = stamps(run_copy), results_of(run_copy)
    assert foamrl.run(run_copy)["controlled"] == results["controlled"]
    assert stamps(run_copy) == before


def test_after_ctrl_c_no_solver_is_left_and_the_run_resumes_to_the_same_result(
    finished_run, tmp_path, wait_until, alive
):
    folder = tmp_path / "interrupted"
    command = [
        sys.executable,
        "-m",
        "foamrl",
        "run",
        "cylinder",
        "--quick",
        "--out",
        folder,
        "--set",
        "workers=1",
    ]

    def solvers():
        return [
            pid
            for path in Path(f"/proc/{python.pid}/task").glob("*/children")
            for pid in path.read_text().split()
        ]

    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True) as python:
        try:
            wait_until(lambda: list(folder.glob("episodes/*.h5")))
            running = wait_until(solvers)
            os.killpg(python.pid, signal.SIGINT)
            assert python.wait(20) == 130
        finally:
            python.kill()
        assert "Traceback" not in python.stderr.read()
    assert not any(map(alive, running))
    finished = stamps(folder)
    assert all(foamrl.load_episode(folder / file).ending == "time limit" for file in finished)

    resumed, straight = (
        foamrl.run("cylinder", folder, overrides={"workers": 1}, quick=True),
        results_of(finished_run),
    )
    assert finished.items() <= stamps(folder).items()
    assert all(
        resumed[key] == straight[key] for key in ("controller", "controlled", "uncontrolled", "rounds")
    )


def test_after_kill_9_at_random_moments_nothing_is_lost(finished_run, tmp_path):
    kill_and_resume = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "kills.py"))[
        "kill_and_resume"
    ]
    assert len(kill_and_resume(tmp_path / "killed", finished_run, kills=3, longest=12)) == 3


def test_a_subset_of_the_probes_needs_no_new_flow(run_copy, cli):
    episodes = set(run_copy.glob("episodes/*"))
    without_foam = {**os.environ, "FOAMRL_CACHE": str(run_copy / "no cache"), "PATH": ""}
    fit = cli(
        "fit", run_copy, "--block", "observer", "--set", "surrogate.observer.probes=[0,2]", env=without_foam
    )
    assert "lstm_rollout" in fit.stdout, fit.stderr
    assert cli("train", run_copy, "--set", "agent.learner=td3", env=without_foam).returncode == 0
    assert set(run_copy.glob("episodes/*")) == episodes
    assert not (run_copy / "no cache").exists()
    assert results_of(run_copy)["verdict"] == "not validated" and not (run_copy / "report.html").exists()

    def action(scrambled):
        controller = foamrl.load_controller(run_copy)
        readings = foamrl.load_episode(min(episodes)).sensors[:16]
        readings[:, scrambled] = 0
        return [controller.act(reading) for reading in readings][-1]

    assert action([]) == action([1, *range(3, 12)]) != action([0])
    assert "Drag" in cli("validate", run_copy).stdout
    results = results_of(run_copy)
    assert results["method"] == "td3" and results["learning"]["surrogate"]["observer"]["probes"] == [0, 2]


def test_other_conditions_leave_the_runs_own_results(run_copy):
    before = [(run_copy / name).read_text() for name in ("results.json", "experiment.toml")]
    results = judging.validate(run_copy, {"system.reynolds": 120, "validation.episodes": 1}, keep_case=True)
    assert [(run_copy / name).read_text() for name in ("results.json", "experiment.toml")] == before
    assert results_of(run_copy / results["folder"]) == results
    assert results["uncontrolled"]["cl_std"] > 1.1 * results_of(run_copy)["uncontrolled"]["cl_std"]
    assert (run_copy / results["case"] / "log.pimpleFoam").exists()


def test_one_round_is_offline_and_the_field_reward_trains(run_copy):
    small = {"reward": "field", "estimator": {"channels": [4, 4, 4], "hidden": [8]}}
    overrides = {"rounds.limit": 1, "surrogate": small, "agent.gradient": {"steps": 2, "batch": 2}}
    results = foamrl.run(run_copy, overrides=overrides)
    assert (results["real_time"], results["rounds"]) == (pytest.approx(2 * 2.12), [])
    assert "estimator_cd" in results["surrogate_errors"]
    base = foamrl.load_episode(run_copy / results["training"][0]["file"]).spec.base
    assert base.shedding and not base.steady


def test_a_larger_budget_goes_on_from_where_the_run_stopped(run_copy):
    before, results = stamps(run_copy), results_of(run_copy)
    more = foamrl.run(run_copy, overrides={"rounds.budget": results["real_time"] + 3})
    assert before.items() <= stamps(run_copy).items()
    assert more["training"][:-2] == results["training"] and len(more["rounds"]) == len(results["rounds"]) + 1


def test_rounds_stop_at_their_goal(run_copy):
    results = foamrl.run(
        run_copy, overrides={"rounds.scouting": [], "rounds.goal": {"cl_std": 10, "cl_mean": 10}}
    )
    assert len(results["rounds"]) == 1 and results["stopped"] == "the real flow had met rounds.goal"


def test_rounds_stop_when_improvement_ends(run_copy):
    # A policy that does not move from its first weights differs between rounds by chance alone.
    idle = {"rounds": {"patience": 1, "budget": 30}, "agent.gradient": {"steps": 1, "rate": 1e-9}}
    rounds = foamrl.run(run_copy, overrides=idle)["rounds"]
    scores = [entry["score"] for entry in rounds if not entry["scouting"]]
    rises = np.diff(scores) / np.abs(scores[1:])
    assert (rises[:-1] > 0.003).all() and rises[-1] < 0.003
    assert [entry["score"] for entry in rounds if entry["chosen"]] == [max(scores)]


def test_a_lucky_scouting_round_neither_ends_the_run_nor_is_kept():
    common = {"real_time": 0, "predicted_return": 0, "real_return": 0, "steps": 1, "errors": {}}
    rounds = [Round(number=k, score=-k, scouting=k < 5, **common) for k in range(8)]
    assert [out_of_patience(rounds[:count], 2) for count in range(1, 9)] == [False] * 7 + [True]
    assert best_round(rounds).number == 5


def test_rounds_never_pass_the_budget():
    settings = {
        "collect": {"episodes": 2, "duration": 3},
        "rounds": {"budget": 21, "scouting": [2], "duration": 4, "episodes": 1},
    }
    experiment = foamrl.load_experiment("cylinder", settings)
    # The rounds end after 8, 12, 16 and 20 s, and after 9, 14 and 19 s if each takes 25 steps more.
    assert [rounds_left(experiment, 0, 6), rounds_left(experiment, 0, 6, 25)] == [4, 3]
    assert [rounds_left(experiment, 1, 9), rounds_left(experiment, 1, 9.04)] == [3, 2]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"rounds.budget": 1}, "more than rounds.budget"),
        ({"collect.duration": 0.2}, "collect.duration leaves"),
        ({"system.probes": [[9, 9]]}, "outside the mesh"),
    ],
)
def test_bad_settings_are_refused_before_anything_changes(run_copy, overrides, cause):
    before = stamps(run_copy), results_of(run_copy), RunFolder(run_copy).controller()
    with pytest.raises(InputError, match=cause):
        foamrl.run(run_copy, overrides=overrides)
    assert (stamps(run_copy), results_of(run_copy), RunFolder(run_copy).controller()) == before


def test_a_stage_refuses_settings_that_it_cannot_honour(run_copy):
    with pytest.raises(InputError, match="no effect"):
        learning.train(run_copy, {"surrogate.latent": 8})
    with pytest.raises(InputError, match=r"trained with the control interval 0\.04"):
        judging.validate(run_copy, {"system.control_interval": 0.02}, keep_case=False)


def test_a_users_own_files_are_not_overwritten(tmp_path):
    Path(tmp_path, "experiment.toml").write_text('base = "cylinder"  # mine')
    with pytest.raises(InputError, match="would be overwritten"):
        foamrl.run(tmp_path / "experiment.toml", tmp_path)


def test_a_second_process_is_refused(run_copy, cli):
    with open_run(run_copy):
        assert "Another foamrl process" in cli("report", run_copy).stderr


def test_a_learned_controller_cuts_the_cylinders_drag_in_pimplefoam(finished_run):
    results = results_of(finished_run)
    still, controlled = (
        np.mean(
            [foamrl.load_episode(finished_run / file).quantities[-25:, 0] for file in results[side]["files"]]
        )
        for side in ("uncontrolled", "controlled")
    )
    # The best open-loop forcing saves 1.35%, and the steady wake 7.5%.
    assert 0.03 < 1 - controlled / still < 0.08
    assert results["drag_reduction"] == pytest.approx(1 - controlled / still)
    assert (results["verdict"], results["solver"]) == ("better", "pimpleFoam")
