"""Run jobs on the local cores."""

import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event

from foamrl.pipeline.jobs import Job, run_job
from foamrl.systems.flow import FlowEnv


class LocalExecutor:
    """Each worker is a thread that drives one solver process, where nearly all the time goes."""

    def __init__(self, folder: Path, workers: int) -> None:
        self._folder = folder
        self._pool = ThreadPoolExecutor(workers or len(os.sched_getaffinity(0)))
        self._futures: dict[Job, Future[None]] = {}
        self._steps: Counter[Job] = Counter()
        self._live: set[FlowEnv] = set()
        self._closing = Event()

    def submit(self, job: Job) -> Future[None]:
        """Start a job in the background, unless it has been started already."""
        if job not in self._futures:
            self._futures[job] = self._pool.submit(self._work, job)
        return self._futures[job]

    def run(self, jobs: list[Job], show: Callable[[int], None]) -> None:
        """Wait for the jobs, and pass `show` the steps done. The bridge limits the wait for each step."""
        pending = {self.submit(job) for job in jobs}
        while pending:
            finished, pending = wait(pending, 0.2, FIRST_EXCEPTION)
            for future in finished:
                future.result()
            show(sum(self._steps[job] for job in jobs))

    def close(self) -> None:
        """Drop what has not finished, and end its solvers."""
        self._closing.set()
        for env in self._live.copy():
            if solver := env.solver:
                solver.process.kill()
        self._pool.shutdown(cancel_futures=True)

    def _work(self, job: Job) -> None:
        def step() -> None:
            if self._closing.is_set():
                raise CancelledError
            self._steps[job] += 1

        if (self._folder / job.file).exists() and not job.keep_case:
            self._steps[job] = job.steps
            return
        with job.environment(self._folder) as env:
            self._live.add(env)
            try:
                run_job(job, self._folder, env, step)
            finally:
                self._live.remove(env)
