"""Run jobs on the local cores."""

import os
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event

from foamrl.pipeline.jobs import Job, run_job
from foamrl.systems.flow import FlowEnv
from foamrl.systems.rollout import Tick, no_tick


class LocalExecutor:
    """Each worker is a thread that drives one solver process, where nearly all the time goes."""

    def __init__(self, folder: Path, workers: int) -> None:
        self._folder = folder
        self._pool = ThreadPoolExecutor(workers or len(os.sched_getaffinity(0)))
        self._futures: dict[Job, Future[None]] = {}
        self._live: set[FlowEnv] = set()
        self._closing = Event()

    def submit(self, job: Job, tick: Tick = no_tick) -> Future[None]:
        """Start a job in the background, unless it has been started already."""
        if job not in self._futures:
            self._futures[job] = self._pool.submit(self._work, job, tick)
        return self._futures[job]

    def run(self, jobs: list[Job], tick: Tick = no_tick) -> None:
        # The wait is bounded by the bridge's own limit on each step.
        finished, _ = wait([self.submit(job, tick) for job in jobs], return_when=FIRST_EXCEPTION)
        for future in finished:
            future.result()

    def close(self) -> None:
        """Drop what has not finished, and end its solvers."""
        self._closing.set()
        for env in self._live.copy():
            if solver := env.solver:
                solver.process.kill()
        self._pool.shutdown(cancel_futures=True)

    def _work(self, job: Job, tick: Tick) -> None:
        def step() -> None:
            if self._closing.is_set():
                raise CancelledError
            tick()

        if (self._folder / job.file).exists() and not job.keep_case:
            return
        with job.environment(self._folder) as env:
            self._live.add(env)
            try:
                run_job(job, self._folder, env, step)
            finally:
                self._live.remove(env)
