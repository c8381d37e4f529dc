"""Submit functions to Slurm through submitit, and ask after them. Accounting is used only if it is there."""

import logging
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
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
# sbatch puts its variables above a script's options. These, after SBATCH_, would undo what every job needs,
ALWAYS_OURS = (
    "ARRAY_INX", "ERROR", "JOB_NAME", "MEM_PER_CPU", "MEM_PER_GPU", "MEM_PER_NODE",
    "NO_REQUEUE", "OPEN_MODE", "OUTPUT", "REQUEUE", "SIGNAL", "TIMELIMIT", "WAIT",
)  # fmt: skip
# and these an option that the experiment may set.
OURS_IF_SET = {
    "account": ("ACCOUNT",),
    "constraint": ("CONSTRAINT",),
    "gres": ("GRES", "GPUS", "GPUS_PER_NODE", "GPUS_PER_TASK"),
    "partition": ("PARTITION",),
    "qos": ("QOS",),
}
# Most variables with Slurm's name describe the present job. These are the user's or the site's.
SLURM_SETTINGS = (
    "SLURM_CLUSTERS",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_HINT",
    "SLURM_JWT",
    "SLURM_UMASK",
)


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
    options = {key: value for key, value in options.items() if value}
    # Without srun the job has all of its cores in every Slurm version, and may itself submit jobs.
    # submitit's own wckey is refused by clusters that keep a list of them.
    executor.update_parameters(use_srun=False, wckey=None, **options)
    defaults = {name: value for name, value in os.environ.items() if name.startswith("SBATCH_")}
    try:
        with _hidden(_overruling(options) | _of_present_job()):
            return [job.job_id for job in executor.map_array(partial(_in_job, defaults), calls)]
    except FailedJobError as error:
        raise FoamrlError(f"Slurm refused the job: {str(error).strip()}") from None


def _overruling(options: Iterable[str]) -> set[str]:
    chosen = (name for option in options for name in OURS_IF_SET.get(option, ()))
    return {f"SBATCH_{name}" for name in (*ALWAYS_OURS, *chosen)}


def _of_present_job() -> set[str]:
    """A job's own variables would be taken for those of the jobs that it submits."""
    if "SLURM_JOB_ID" not in os.environ:
        return set()
    names = {name for name in os.environ if name.startswith(("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_"))}
    return names.difference(SLURM_SETTINGS)


@contextmanager
def _hidden(names: set[str]) -> Iterator[None]:
    """submitit gives sbatch this process's environment, and takes no other."""
    values = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(values)


def _in_job(defaults: Mapping[str, str], call: Callable[[], object]) -> None:
    # For the jobs that this one submits: it inherits none that were hidden, or that SBATCH_EXPORT leaves out.
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    logging.getLogger("foamrl").addHandler(logging.StreamHandler())
    logging.getLogger("foamrl").setLevel(logging.INFO)
    # submitit ignores SIGTERM and requeues on SIGUSR2. Here a job that is told to end does so.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    call()


def _ask(*command: str) -> str | None:
    # The user's filters would hide a running job from squeue, and spare it from scancel.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_", "SACCT_"))}
    # Jobs are looked for where sbatch sends them.
    if clusters := environment.get("SBATCH_CLUSTERS"):
        environment["SLURM_CLUSTERS"] = clusters
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )
    except OSError, subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stdout


def states() -> dict[str, str] | None:
    """Of the user's jobs, those that ended in the last minutes included. None if Slurm does not answer."""
    answer = _ask("squeue", "--me", "--all", "--noheader", "--array", "--states=all", "--format=%i %T")
    # With several clusters there are headings and blank lines too.
    return None if answer is None else dict(re.findall(r"^ *(\d\S*) +(\S+)", answer, re.MULTILINE))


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
