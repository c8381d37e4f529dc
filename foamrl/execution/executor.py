"""The interface of executors, and the one that runs jobs on the local cores."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event
from typing import Protocol

from foamrl.config import Experiment, Flow
from foamrl.errors import DivergedError, SolverError
from foamrl.execution.jobs import Job
from foamrl.systems.live import LiveEnv, LiveSystem

log = logging.getLogger(__name__)

Failures = dict[str, SolverError]
"""By episode file."""


class Executor(Protocol):
    def anticipate(self, job: Job) -> None:
        """Start a job early, if that costs nothing."""

    def run(self, jobs: list[Job], show: Callable[[int], None]) -> Failures:
        """Wait until each job is done or has failed for good. `show` is passed the steps done."""

    def close(self) -> None:
        """Drop what has not finished, and end its solvers."""


def tries_again(job: Job, error: SolverError, attempts: int, retries: int) -> bool:
    """Episodes are deterministic, so one that diverged would diverge again."""
    if again := attempts <= retries and not isinstance(error, DivergedError):
        log.warning("%s will be tried again: %s", job.name, str(error).partition(" Its log")[0].strip())
    return again


class LocalExecutor:
    """Each worker is a thread that drives one solver process, where nearly all the time goes."""

    def __init__(self, folder: Path, experiment: Experiment, *systems: LiveSystem) -> None:
        self._folder, self._retries = folder, experiment.retries
        self._systems = {live.key: live for live in systems}
        # Other systems step in Python, where threads would only wait for each other.
        flow = experiment.system if isinstance(experiment.system, Flow) else None
        filling = max(len(os.sched_getaffinity(0)) // flow.ranks, 1) if flow else 1
        self._pool = ThreadPoolExecutor(experiment.workers or filling)
        self._futures: dict[str, Future[SolverError | None]] = {}
        self._steps: dict[str, int] = {}
        self._live: dict[str, LiveEnv] = {}
        self._closing = Event()

    def anticipate(self, job: Job) -> None:
        if job.file not in self._futures and not job.is_done(self._folder):
            self._futures[job.file] = self._pool.submit(self._work, job)

    def run(self, jobs: list[Job], show: Callable[[int], None]) -> Failures:
        """The bridge limits the wait for each step."""
        for job in jobs:
            self.anticipate(job)
        futures = {job.file: self._futures[job.file] for job in jobs if job.file in self._futures}
        pending = set(futures.values())
        while pending:
            finished, pending = wait(pending, 0.2 + 1e-4 * len(jobs), FIRST_EXCEPTION)
            for future in finished:
                future.result()
            show(sum(self._steps.get(job.file, 0) if job.file in futures else job.steps for job in jobs))
        return {file: error for file, future in futures.items() if (error := future.result())}

    def close(self) -> None:
        self._closing.set()
        for env in self._live.copy().values():
            env.abort()
        self._pool.shutdown(cancel_futures=True)

    def _work(self, job: Job, attempts: int = 1) -> SolverError | None:
        def step() -> None:
            if self._closing.is_set():
                raise CancelledError
            self._steps[job.file] += 1

        def opened(env: LiveEnv) -> None:
            self._live[job.file], self._steps[job.file] = env, 0

        try:
            job.run(self._systems[job.system_key], self._folder, step, opened)
        except SolverError as error:
            if self._closing.is_set() or not tries_again(job, error, attempts, self._retries):
                return error
            return self._work(job, attempts + 1)
        finally:
            self._live.pop(job.file, None)
        return None
