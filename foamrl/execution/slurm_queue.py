"""Submit functions to Slurm through submitit, and ask after them. Accounting is used only if it is there."""

import logging
import math
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from foamrl.config.cluster import Resources, Slurm
from foamrl.errors import FoamrlError, InputError

FOLDER = "slurm"
ENDED = {
    "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED",
    "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT",
}  # fmt: skip


def check_slurm(folder: Path) -> None:
    if missing := [program for program in ("sbatch", "srun", "squeue") if not shutil.which(program)]:
        raise InputError(f"There is no Slurm here: {missing[0]} was not found.")
    if set(str(folder.absolute())) & set("%\\\n\"'"):
        raise InputError(
            f"Slurm cannot write its logs under {folder}: the path has %, a quote or a backslash."
        )


def submit(
    folder: Path,
    name: str,
    slurm: Slurm,
    resources: Resources,
    calls: list[Callable[[], object]],
    **more: Any,
) -> list[str]:
    """The ids of the jobs, which form an array if there are several. `more` are sbatch options."""
    python = shlex.join([*slurm.container, "python"]) if slurm.container else None
    executor = submitit.SlurmExecutor(folder / FOLDER, python=python)
    options = {
        "job_name": f"foamrl-{name}",
        "account": slurm.account,
        "qos": slurm.qos,
        "partition": resources.partition,
        "constraint": resources.constraint,
        "time": resources.minutes,
        "mem": f"{math.ceil(1024 * resources.memory_gb)}M",
        "setup": list(slurm.setup),
        "array_parallelism": slurm.concurrent,
        "stderr_to_stdout": True,
        "signal_delay_s": 1,
        # foamrl counts the attempts, so Slurm must not add its own.
        "additional_parameters": {"no-requeue": True},
        **more,
    }
    # Without srun the job has all of its cores in every Slurm version, and may itself submit jobs.
    executor.update_parameters(use_srun=False, **{key: value for key, value in options.items() if value})
    try:
        with _outside_any_job():
            return [job.job_id for job in executor.map_array(_in_job, calls)]
    except FailedJobError as error:
        raise FoamrlError(f"Slurm refused the job: {str(error).strip()}") from None


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """A job's own variables would be taken for options of the jobs that it submits."""
    conf = {key: os.environ[key] for key in ("SLURM_CONF", "SLURM_CONF_SERVER") if key in os.environ}
    with submitit.helpers.clean_env() if "SLURM_JOB_ID" in os.environ else nullcontext():
        os.environ.update(conf)
        yield


def _in_job(call: Callable[[], object]) -> None:
    logging.getLogger("foamrl").addHandler(logging.StreamHandler())
    logging.getLogger("foamrl").setLevel(logging.INFO)
    # submitit ignores SIGTERM and requeues on SIGUSR2. Here a job that is told to end does so.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    call()


def _ask(*command: str) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout


def states() -> dict[str, str] | None:
    """Of the user's jobs, those that ended in the last minutes included. None if Slurm does not answer."""
    answer = _ask("squeue", "--me", "--all", "--noheader", "--array", "--states=all", "--format=%i %T")
    return None if answer is None else dict(line.split()[:2] for line in answer.splitlines())


def is_active(state: str | None) -> bool:
    return state is not None and state not in ENDED


def fate(folder: Path, job_id: str, state: str | None) -> str:
    """How a job ended, with the end of its log."""
    recorded = state or (_ask("sacct", "-nXP", "--format=State", f"--jobs={job_id}") or "").strip()
    log = log_of(folder, job_id)
    lines = log.read_text(errors="replace").splitlines()[-6:] if log.exists() else []
    tail = "".join(f"\n    {line[:200]}" for line in lines)
    return f"Slurm job {job_id} ended: {recorded or 'Slurm no longer knows why'}." + (
        tail and f" Its log ends:{tail}"
    )


def log_of(folder: Path, job_id: str) -> Path:
    return folder / FOLDER / f"{job_id}_0_log.out"


def cancel(job_ids: Iterable[str]) -> None:
    if arrays := {job_id.partition("_")[0] for job_id in job_ids}:
        _ask("scancel", *arrays)
