"""What the user's Slurm variables may and may not change. Most tests need `scripts/with-slurm`."""

import os
import shlex
import subprocess
import uuid
from functools import partial

import pytest

from foamrl.config.cluster import Resources, Slurm
from foamrl.execution import slurm_queue

slurm = pytest.mark.skipif("FOAMRL_TEST_SLURM" not in os.environ, reason="needs scripts/with-slurm")
SMALL = Resources(minutes=7, memory_gb=0.5)


@pytest.fixture
def name():
    """Of this test's jobs, which end with it."""
    name, plain = uuid.uuid4().hex, dict(os.environ)
    yield name
    subprocess.run(["scancel", f"--name=foamrl-{name}"], env=plain, check=True, timeout=30)


def submit_held(folder, name, settings=Slurm(), resources=SMALL, count=1):  # noqa: B008
    """Jobs that stay in the queue, and take no core from other tests."""
    calls = [int] * count
    return slurm_queue.submit(folder, name, settings, resources, calls, additional_parameters={"hold": True})


def listed(name, columns):
    command = [
        "squeue",
        "--noheader",
        "--array",
        "--states=all",
        f"--name=foamrl-{name}",
        f"--format={columns}",
    ]
    plain = {key: os.environ[key] for key in ("PATH", "SLURM_CONF")}
    return sorted(subprocess.check_output(command, env=plain, text=True, timeout=30).splitlines())


def set_variables(monkeypatch, prefix, **values):
    for key, value in values.items():
        monkeypatch.setenv(f"{prefix}_{key}", value)


def stand_in(folder, monkeypatch, program, script):
    (folder / program).write_text(f"#!/bin/sh\n{script}\n")
    (folder / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@slurm
@pytest.mark.parametrize("count", [1, 2])
def test_a_job_has_no_wckey_but_the_users(tmp_path, name, monkeypatch, count):
    submit_held(tmp_path, name, count=count)
    monkeypatch.setenv("SBATCH_WCKEY", "mine")
    submit_held(tmp_path, name, count=count)
    assert listed(name, "%w") == ["(null)"] * count + ["mine"] * count


@slurm
@pytest.mark.parametrize("in_a_job", [False, True])
def test_sbatch_variables_fill_in_what_the_experiment_leaves_open(tmp_path, name, monkeypatch, in_a_job):
    set_variables(monkeypatch, "SBATCH", ACCOUNT="lab", PARTITION="usual")
    if in_a_job:
        monkeypatch.setenv("SLURM_JOB_ID", "1")
    before = dict(os.environ)
    submit_held(tmp_path, name)
    submit_held(tmp_path, name, Slurm(account="project"), SMALL.model_copy(update={"partition": "special"}))
    assert listed(name, "%a %P") == ["lab usual", "project special"]
    assert dict(os.environ) == before


@slurm
def test_sbatch_variables_do_not_undo_the_array_its_limits_or_its_logs(tmp_path, name, monkeypatch):
    set_variables(
        monkeypatch,
        "SBATCH",
        ARRAY_INX="5-9",
        JOB_NAME="other",
        MEM_PER_CPU="10",
        OUTPUT=str(tmp_path / "elsewhere"),
        ERROR=str(tmp_path / "elsewhere"),
        TIMELIMIT="1",
    )
    ids = submit_held(tmp_path, name, count=2)
    assert listed(name, "%i %l %m") == [f"{job_id} 7:00 512M" for job_id in ids]
    shown = subprocess.check_output(["scontrol", "show", "job", ids[0]], text=True, timeout=30)
    assert f"StdOut={tmp_path / slurm_queue.FOLDER}/" in shown and "elsewhere" not in shown


@slurm
@pytest.mark.parametrize("export", ["ALL", "NONE"])
def test_a_job_submits_its_jobs_with_the_users_defaults(tmp_path, name, monkeypatch, wait_until, export):
    set_variables(monkeypatch, "SBATCH", ACCOUNT="lab", PARTITION="usual", EXPORT=export)
    held = {"additional_parameters": {"hold": True}}
    inner = partial(slurm_queue.submit, tmp_path, name, Slurm(), SMALL, [int], **held)
    settings = Slurm(setup=(f"export PYTHONPATH={shlex.quote(os.environ.get('PYTHONPATH', ''))}",))
    special = SMALL.model_copy(update={"partition": "special"})
    (outer,) = slurm_queue.submit(tmp_path, name, settings, special, [inner])
    wait_until(lambda: not slurm_queue.is_active(slurm_queue.states()[outer]), 200)
    assert listed(name, "%a %P %T") == ["lab special COMPLETED", "lab usual PENDING"]


@slurm
@pytest.mark.parametrize("variable", ["ACCOUNT=other", "NAMES=other", "PARTITION=special", "FORMAT2=name"])
def test_the_users_squeue_filters_hide_no_job(tmp_path, name, monkeypatch, variable):
    (job_id,) = submit_held(tmp_path, name)
    monkeypatch.setenv(*f"SQUEUE_{variable}".split("="))
    assert slurm_queue.states()[job_id] == "PENDING"


@slurm
@pytest.mark.parametrize("variable", ["NAME=other", "PARTITION=special", "STATE=RUNNING", "ACCOUNT=other"])
def test_the_users_scancel_filters_spare_no_job(tmp_path, name, monkeypatch, variable):
    ids = submit_held(tmp_path, name, count=2)
    monkeypatch.setenv(*f"SCANCEL_{variable}".split("="))
    slurm_queue.cancel(ids)
    assert set(listed(name, "%T")) == {"CANCELLED"}


# The private Slurm has no accounting, which sacct and several clusters need.
def test_the_users_sacct_settings_do_not_hide_how_a_job_ended(tmp_path, monkeypatch):
    stand_in(tmp_path, monkeypatch, "sacct", '[ -n "$SACCT_LOCAL" ] || echo TIMEOUT')
    monkeypatch.setenv("SACCT_LOCAL", "1")
    assert slurm_queue.fate(tmp_path, "12", None) == "Slurm job 12 ended: TIMEOUT."


def test_jobs_are_looked_for_on_the_clusters_that_sbatch_sends_them_to(tmp_path, monkeypatch):
    answer = r"CLUSTER: a\n12_0 RUNNING\n\nCLUSTER: b\n7 PENDING\n"
    stand_in(tmp_path, monkeypatch, "squeue", f'[ "$SLURM_CLUSTERS" != a,b ] || printf "{answer}"')
    monkeypatch.setenv("SBATCH_CLUSTERS", "a,b")
    assert slurm_queue.states() == {"12_0": "RUNNING", "7": "PENDING"}
