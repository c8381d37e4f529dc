"""Whole commands as Slurm jobs, and the state of what a run folder has submitted."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from foamrl.config import Experiment
from foamrl.execution import slurm_queue
from foamrl.execution.slurm import Submitted, failure_of
from foamrl.report.summary import Table, controllers_table
from foamrl.runs.folder import RunFolder
from foamrl.runs.writing import open_run

SHOWN_FAILURES = 5


def submit_command(name: str, experiment: Experiment, folder: Path, command: Callable[[], object]) -> str:
    """Have a compute node with the training resources call `command`. Returns the job's id."""
    slurm_queue.check_slurm(folder)
    # The job takes the folder for itself, so that has to be free again before the job can start.
    with open_run(folder) as run:
        wanted = experiment.slurm.training
    (job_id,) = slurm_queue.submit(
        run.folder,
        f"{name}-{experiment.name}",
        experiment.slurm,
        wanted,
        [command],
        cpus_per_task=wanted.cpus,
        gres=f"gpu:{wanted.gpus}" if wanted.gpus else "",
    )
    submitted = Submitted.load(folder)
    submitted.commands[job_id] = name
    submitted.save(folder)
    return job_id


def status(folder: Path) -> Iterator[str | Table]:
    """What the folder holds and what is still in the queue. It takes no lock."""
    run, submitted = RunFolder(folder), Submitted.load(folder)
    ledger = run.ledger
    stages = {
        "surrogate": ledger.surrogate,
        "controller": ledger.current,
        "results": ledger.current and run.results()["validated"],
    }
    held = (name if has else f"no {name}" for name, has in stages.items())
    yield ", ".join([f"{len(ledger.data.episodes)} episodes", *held])
    if run.numbers:
        yield controllers_table(run.all_results(), ledger.current)
    if not submitted.episodes and not submitted.commands:
        return
    if (states := slurm_queue.states()) is None:
        yield "Slurm does not answer."
        return
    counts, failed = Counter[str](), []
    for file, job_id in submitted.episodes.items():
        if (folder / file).exists():
            counts["done"] += 1
        elif slurm_queue.is_active(states.get(job_id)):
            counts[states[job_id].lower()] += 1
        else:
            counts["failed"] += 1
            failed.append((file, job_id))
    if counts:
        yield "Episodes on Slurm: " + ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
    for file, job_id in failed[:SHOWN_FAILURES]:
        yield f"{file}: {failure_of(folder, file, job_id, states.get(job_id))}"
    for job_id, name in submitted.commands.items():
        if slurm_queue.is_active(state := states.get(job_id)):
            yield f"{name}: Slurm job {job_id} is {state}. Its log is {slurm_queue.log_of(folder, job_id)}."
        else:
            yield f"{name}: {slurm_queue.fate(folder, job_id, state)}"
