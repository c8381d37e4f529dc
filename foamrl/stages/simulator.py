"""A live system that has been set up, with the executor that runs its episodes into a run folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from foamrl.config import Experiment, Hardware
from foamrl.config.objective import RewardFunction
from foamrl.execution.executor import Executor, LocalExecutor
from foamrl.execution.jobs import Job, code_of
from foamrl.execution.preparation import cheapest, measure
from foamrl.runs.policies import AnyPolicy, Excite
from foamrl.runs.writing import OpenRun
from foamrl.storage import key_of, seed_of
from foamrl.systems.environments import open_system, settled
from foamrl.systems.live import LiveSystem

SHOWN_FAILURES = 3
# Of the budget that the excitation leaves, for the search for the steady flow.
STEADY_SHARE = 0.3


@dataclass(frozen=True)
class Simulator:
    run: OpenRun
    experiment: Experiment
    """With every time in seconds."""
    live: LiveSystem
    executor: Executor
    steady_time: float
    own: LiveSystem
    """The experiment's system. `live` is the same, or a draft of it."""

    @property
    def undrafted(self) -> "Simulator":
        return replace(self, live=self.own, steady_time=0) if self.live.draft else self

    def job(
        self,
        name: str,
        policy: Excite | AnyPolicy,
        duration: float,
        start: float | str,
        seed: int,
        hardware: Hardware,
    ) -> Job:
        system = self.experiment.system
        return Job(
            name=name,
            system=system,
            draft=self.live.draft,
            system_key=self.live.key,
            code=code_of(self.live, policy),
            hardware=hardware,
            policy=policy,
            steps=system.steps_in(duration),
            start=start,
            seed=seed,
            base=key_of(self.live.spec.base) if name.startswith("episodes/") else "",
            steady_time=self.steady_time,
        )

    def training_job(
        self,
        stage: str,
        index: int,
        policy: Excite | AnyPolicy,
        duration: float,
        start: float | str | None = None,
    ) -> Job:
        seed = seed_of(self.experiment.seed, stage, index)
        if start is None:
            start = self.live.training_start(np.random.default_rng(seed))
        # Excitation reads no sensors, and its signal is taken as the actuator's true motion.
        hardware = Hardware() if isinstance(policy, Excite) else self.experiment.hardware
        return self.job(f"episodes/{stage}-{index}", policy, duration, start, seed, hardware)

    @property
    def has_steady_start(self) -> bool:
        return bool(self.live.spec.base and self.live.spec.base.steady)

    def simulate(self, description: str, jobs: list[Job]) -> tuple[str, ...]:
        """The episode files of the jobs. Those that exist already are not run again."""
        with self.run.task(description, sum(job.steps for job in jobs)) as move:
            failures = self.executor.run(jobs, move)
        if failures:
            shown = list(failures.items())[:SHOWN_FAILURES]
            causes = "".join(f"\n{file}: {error}" for file, error in shown)
            raise type(shown[0][1])(
                f"{len(failures)} of {len(jobs)} episodes failed. The others are kept.{causes}"
            )
        return tuple(job.file for job in jobs)


@contextmanager
def set_up(
    run: OpenRun,
    experiment: Experiment,
    objective: RewardFunction | None = None,
    learning: bool = False,
    drafting: bool = False,
) -> Iterator[Simulator]:
    """Install, compile and develop whatever the system still lacks, and see that it starts.

    For `learning` in rounds, a flow's steady state is looked for too. With `drafting`, so is a draft.
    """
    if experiment.executor == "slurm":
        from foamrl.execution.slurm_queue import check_slurm

        check_slurm(run.folder)
    with run.timed("set-up"), run.task("Setting up", None):
        live = own = open_system(experiment.system)
        experiment = settled(experiment, live.spec, objective)
        if drafting:
            live = cheapest(own)
        config, excitation = experiment.rounds, experiment.collect.episodes * experiment.collect.duration
        spare = (config.budget - excitation) * (learning and config.limit > 1)
        measure(live, experiment.system, steady_time := max(STEADY_SHARE * spare, 0))
    executor: Executor
    if experiment.executor == "slurm":
        from foamrl.execution.slurm import SlurmExecutor

        executor = SlurmExecutor(run.folder, experiment)
    else:
        executor = LocalExecutor(run.folder, experiment, own, live)
    with closing(executor):
        yield Simulator(run, experiment, live, executor, steady_time, own)
