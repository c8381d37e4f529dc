"""Failures on both executors. The Slurm tests need `scripts/with-slurm`, as `scripts/test` provides."""

import json
import os
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import foamrl
from foamrl import FoamrlError, SolverError
from foamrl.commands import learning
from foamrl.execution import slurm_queue
from foamrl.execution.slurm import Submitted
from foamrl.runs.folder import RunFolder

slurm = pytest.mark.skipif("FOAMRL_TEST_SLURM" not in os.environ, reason="needs scripts/with-slurm")
EIGHT = {"collect": {"episodes": 8, "duration": 1.2}}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """This test's solvers work here, so that no other test's is taken for one of them."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setattr("tempfile.tempdir", None)
    return tmp_path / "scratch"


def busy_solver(scratch):
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            place = (process / "cwd").resolve()
            ours = place.is_relative_to(scratch) and (process / "comm").read_text() == "pimpleFoam\n"
            if ours and 5 < (place / "log.pimpleFoam").read_bytes().count(b"ExecutionTime") < 100:
                return int(process.name)
    return None


def same_episodes(one, other):
    assert RunFolder(one).ledger.data.episodes == RunFolder(other).ledger.data.episodes != []
    for file in RunFolder(one).ledger.data.episodes:
        ours, theirs = foamrl.load_episode(one / file), foamrl.load_episode(other / file)
        assert all(
            np.array_equal(getattr(ours, name), getattr(theirs, name))
            for name in ("fields", "quantities", "actions")
        )


@pytest.mark.parametrize("retries", [0, 1])
def test_a_killed_local_solver_is_retried_or_reported(coarse, tmp_path, scratch, wait_until, retries):
    experiment = foamrl.load_experiment(
        coarse, {"collect.duration": 1.2, "rounds.limit": 1, "retries": retries, "workers": 1}
    )
    with ThreadPoolExecutor() as pool:
        collecting = pool.submit(learning.collect, experiment, tmp_path / "run")
        os.kill(wait_until(lambda: busy_solver(scratch)), signal.SIGKILL)
    if not retries:
        with pytest.raises(SolverError, match=r"(?s)1 of 2 episodes failed.*excitation-0.*was killed"):
            collecting.result()
    assert len(RunFolder(tmp_path / "run").ledger.data.episodes) == 1 + retries


def test_a_full_disk_loses_nothing(run_copy, cli):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    before = {path: path.read_bytes() for path in run_copy.glob("*/*.*")}
    done = cli("collect", run_copy, "--set", "collect.episodes=3", preexec_fn=fill_the_disk)
    assert done.returncode == 1 and "excitation-2" in done.stderr and "Traceback" not in done.stderr
    assert {path: path.read_bytes() for path in run_copy.glob("*/*.*")} == before
    assert "7 episodes" in cli("collect", run_copy, "--set", "collect.episodes=3").stdout


def test_a_sweep_runs_each_combination_and_compares(cli, tmp_path):
    short = [
        "--set",
        "rounds.limit=1",
        "--set",
        "agent.gradient.steps=2",
        "--set",
        "surrogate.dynamics.kind=dmd",
    ]
    done = cli(
        "sweep",
        "burgers",
        "--quick",
        "--over",
        "seed=0,1",
        "--over",
        "system.sensors=8,[1,2]",
        "--out",
        "s",
        *short,
    )
    assert done.returncode == 0, done.stderr
    results = [json.loads(path.read_text()) for path in tmp_path.glob("s/*/results.json")]
    assert sorted((r["seed"], str(r["conditions"]["system"]["sensors"])) for r in results) == [
        (0, "8"),
        (0, "[1, 2]"),
        (1, "8"),
        (1, "[1, 2]"),
    ]
    assert all(f"{r['controlled']['return']:.4g}" in done.stdout for r in results)


@slurm
def test_an_array_equals_the_local_result_though_a_job_is_cancelled_and_a_solver_killed(
    coarse, tmp_path, scratch, wait_until, caplog
):
    learning.collect(foamrl.load_experiment(coarse, EIGHT), tmp_path / "local")
    folder = tmp_path / "on slurm; [1]"
    experiment = foamrl.load_experiment(coarse, {**EIGHT, "executor": "slurm", "slurm.concurrent": 2})
    with ThreadPoolExecutor() as pool:
        collecting = pool.submit(learning.collect, experiment, folder)
        ids = wait_until(lambda: list(Submitted.load(folder).episodes.values()))
        subprocess.run(["scancel", ids[-1]], check=True, timeout=30)
        os.kill(wait_until(lambda: busy_solver(scratch), 200), signal.SIGKILL)
    collecting.result()
    assert len(set(ids)) == 8 and len({job_id.partition("_")[0] for job_id in ids}) == 1
    assert (
        caplog.text.count("tried again") == 2
        and "was killed" in caplog.text
        and f"job {ids[-1]} ended" in caplog.text
    )
    same_episodes(tmp_path / "local", folder)


@slurm
def test_work_is_submitted_left_queried_and_picked_up(tmp_path, cli, wait_until):
    def ended():
        return all(
            word not in cli("status", "far").stdout.lower() for word in ("pending", "running", "completing")
        )

    (tmp_path / "prefix").write_text('#!/bin/sh\necho "in $1 with $MARK"\nshift 2\nexec "$PYTHON" "$@"\n')
    settings = {
        "array_size": 2,
        "container": ["sh", str(tmp_path / "prefix"), "an image"],
        "setup": [f"export MARK=set-up PYTHON={os.sys.executable}"],
    }
    options = [
        part for key, value in settings.items() for part in ("--set", f"slurm.{key}={json.dumps(value)}")
    ]
    done = cli("collect", "burgers", "--quick", "--out", "far", "--submit", *options)
    assert "Submitted 4 episodes" in done.stderr, done.stderr
    wait_until(ended, 200)
    assert "4 done" in cli("status", "far").stdout
    assert [log.read_text().count("in an image with set-up") for log in tmp_path.glob("far/slurm/*.out")] == [
        1,
        1,
    ]
    assert "Submitted" not in cli("collect", "far").stderr
    cli("collect", "burgers", "--quick", "--out", "near")
    same_episodes(tmp_path / "near", tmp_path / "far")

    # A whole run in a job, which itself submits its episodes.
    one_core = [
        "--set",
        "slurm.training.cpus=1",
        "--set",
        "rounds.limit=1",
        "--set",
        "agent.gradient.steps=2",
    ]
    assert cli("run", "far", "--submit", *one_core).returncode == 0
    wait_until(ended, 300)
    assert "surrogate, controller, results" in cli("status", "far").stdout


@slurm
def test_a_job_that_cannot_start_is_tried_a_bounded_number_of_times(tmp_path):
    settings = {"executor": "slurm", "retries": 1, "collect.episodes": 1}
    with pytest.raises(SolverError, match=r"(?s)ended: FAILED.*no such module"):
        learning.collect(
            foamrl.load_experiment("burgers", {**settings, "slurm.setup": ["echo no such module; exit 1"]}),
            tmp_path,
        )
    assert len(list(tmp_path.glob("slurm/*.out"))) == 2
    with pytest.raises(FoamrlError, match=r"(?s)Slurm refused.*partition"):
        learning.collect(
            foamrl.load_experiment("burgers", {**settings, "slurm.episode.partition": "absent"}), tmp_path
        )
    with pytest.raises(FoamrlError, match="pick them up"):
        learning.collect(
            foamrl.load_experiment(
                "burgers", {**settings, "slurm": {"wait_hours": 1e-4, "setup": ["sleep 20"]}}
            ),
            tmp_path,
        )
    (job_id,) = Submitted.load(tmp_path).episodes.values()
    assert slurm_queue.is_active(slurm_queue.states()[job_id])
    slurm_queue.cancel([job_id])


@slurm
def test_rounds_go_on_from_each_other_on_slurm_as_they_do_locally(finished_run, run_copy):
    last = RunFolder(run_copy).ledger.data.on_policy[-2]
    assert foamrl.load_episode(run_copy / last).start.startswith("the end of round")
    (run_copy / last).unlink()
    foamrl.run(run_copy, overrides={"executor": "slurm"})
    assert list(run_copy.glob("slurm/*.out"))
    here, there = (foamrl.load_episode(folder / last) for folder in (finished_run, run_copy))
    assert np.array_equal(here.actions, there.actions) and there.actions[0].any()
