"""Episodes as Slurm job arrays. What was submitted is on record, so another command can pick it up."""

import logging
import math
import os
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from foamrl.config import Experiment, Flow
from foamrl.errors import DivergedError, FoamrlError, InputError, SolverError
from foamrl.execution import slurm_queue
from foamrl.execution.executor import Failures, tries_again
from foamrl.execution.jobs import Job, code_of
from foamrl.execution.preparation import measure
from foamrl.storage import read_model, write_text
from foamrl.systems.environments import open_system
from foamrl.systems.live import LiveSystem
from foamrl.systems.rollout import no_tick

log = logging.getLogger(__name__)

LONGEST_PAUSE = 30


class Submitted(BaseModel):
    episodes: dict[str, str] = {}
    """The latest Slurm job of each episode file."""
    commands: dict[str, str] = {}
    """The command that each other job runs."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / slurm_queue.FOLDER / "submitted.json"
        return read_model(path, cls) if path.exists() else cls()

    def save(self, folder: Path) -> None:
        write_text(folder / slurm_queue.FOLDER / "submitted.json", self.model_dump_json())


class _Failure(BaseModel):
    message: str
    diverged: bool


def _failure_file(folder: Path, file: str) -> Path:
    return folder / slurm_queue.FOLDER / f"{Path(file).stem}.failure.json"


def failure_of(folder: Path, file: str, job_id: str, state: str | None) -> SolverError:
    """Why a job that has ended left no episode."""
    if not (path := _failure_file(folder, file)).exists():
        return SolverError(slurm_queue.fate(folder, job_id, state))
    failure = read_model(path, _Failure)
    return (DivergedError if failure.diverged else SolverError)(failure.message)


def work(folder: Path, descriptions: list[str]) -> None:
    """What a compute node does."""
    jobs = [Job.model_validate_json(description) for description in descriptions]
    lives: dict[str, LiveSystem] = {}
    for job in jobs:
        if not (live := lives.get(job.system_key)):
            live = lives[job.system_key] = open_system(job.system, job.draft)
            if (live.key, code_of(live, job.policy)) != (job.system_key, job.code):
                raise InputError(
                    "The case, OpenFOAM or foamrl here is not the one that the job was submitted for."
                )
            measure(live, job.system, job.steady_time)
        try:
            if not job.is_done(folder):
                job.run(live, folder, no_tick)
        except SolverError as error:
            failure = _Failure(message=str(error), diverged=isinstance(error, DivergedError))
            write_text(_failure_file(folder, job.file), failure.model_dump_json())


class SlurmExecutor:
    def __init__(self, folder: Path, experiment: Experiment) -> None:
        self._folder, self._experiment, self._config = folder, experiment, experiment.slurm
        self._submitted = Submitted.load(folder)
        self._own: list[str] = []

    def anticipate(self, job: Job) -> None:
        """A job by itself would be an array of its own, beyond the cap on concurrent jobs."""

    def launch(self, jobs: list[Job]) -> list[str]:
        """Submit those that are neither done nor queued, as one array. Returns the new ids."""
        if not (jobs := [job for job in jobs if not job.is_done(self._folder)]):
            return []
        if (states := slurm_queue.states()) is None:
            raise FoamrlError("Slurm does not answer: squeue failed.")
        known = self._submitted.episodes
        jobs = [job for job in jobs if not slurm_queue.is_active(states.get(known.get(job.file, "")))]
        if not jobs:
            return []
        size = math.ceil(len(jobs) / self._config.array_size)
        bundles = [jobs[first : first + size] for first in range(0, len(jobs), size)]
        for job in jobs:
            _failure_file(self._folder, job.file).unlink(missing_ok=True)
        system, each = self._experiment.system, self._config.episode
        ids = slurm_queue.submit(
            self._folder,
            self._experiment.name,
            self._config,
            each.model_copy(update={"minutes": each.minutes * size}),
            [partial(work, self._folder, [job.model_dump_json() for job in bundle]) for bundle in bundles],
            cpus_per_task=system.ranks if isinstance(system, Flow) else 1,
        )
        known |= {job.file: job_id for job_id, bundle in zip(ids, bundles, strict=True) for job in bundle}
        self._submitted.save(self._folder)
        log.info("Submitted %d episodes as Slurm job %s", len(jobs), ids[0].partition("_")[0])
        return ids

    def run(self, jobs: list[Job], show: Callable[[int], None]) -> Failures:
        failures: Failures = {}
        attempts: Counter[str] = Counter()
        waiting = [job for job in jobs if not job.is_done(self._folder)]
        while waiting:
            self._own = self.launch(waiting)
            states = self._wait(waiting, lambda: show(self._steps_done(jobs)))
            again = []
            for job in (job for job in waiting if not job.is_done(self._folder)):
                job_id = self._submitted.episodes[job.file]
                error = failure_of(self._folder, job.file, job_id, states.get(job_id))
                attempts[job.file] += 1
                if tries_again(job, error, attempts[job.file], self._experiment.retries):
                    again.append(job)
                else:
                    failures[job.file] = error
            waiting, self._own = again, []
        return failures

    def close(self) -> None:
        """Cancel the array that an interrupted command submitted and was waiting for."""
        slurm_queue.cancel(self._own)

    def _steps_done(self, jobs: list[Job]) -> int:
        # One listing for each folder spares a shared file system, and refreshes its view.
        places = {os.path.dirname(job.file) for job in jobs}
        there = {f"{place}/{path.name}" for place in places for path in (self._folder / place).glob("*.h5")}
        return sum(job.steps for job in jobs if job.file in there)

    def _wait(self, jobs: list[Job], show: Callable[[], None]) -> dict[str, str]:
        ids, began = {self._submitted.episodes.get(job.file, "") for job in jobs}, time.monotonic()
        while (waited := time.monotonic() - began) < 3600 * self._config.wait_hours:
            time.sleep(min(1 + waited / 20, LONGEST_PAUSE))
            states = slurm_queue.states()
            show()
            if states is not None and not any(slurm_queue.is_active(states.get(job_id)) for job_id in ids):
                return states
        self._own = []
        raise FoamrlError(
            f"The Slurm jobs have not finished in {self._config.wait_hours:g} hours (slurm.wait_hours). "
            "They go on. Run the same command again to pick them up."
        )
