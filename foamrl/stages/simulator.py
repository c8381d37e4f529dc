"""A live system that has been set up, with the executor that runs its episodes into a run folder."""

from collections.abc import Iterator, Sequence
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
from foamrl.systems.calibration import calibrate
from foamrl.systems.environments import open_members
from foamrl.systems.live import LiveSystem

SHOWN_FAILURES = 3
# Of the budget that the excitation leaves, for the search for the steady flow.
STEADY_SHARE = 0.3


@dataclass(frozen=True)
class Simulator:
    run: OpenRun
    experiment: Experiment
    """With every time in seconds."""
    owns: Sequence[LiveSystem]
    """The experiment's system, or one for each value of its range."""
    lives: Sequence[LiveSystem]
    """What jobs run in: the same, or their drafts."""
    executor: Executor
    steady_time: float

    @property
    def live(self) -> LiveSystem:
        return self.lives[0]

    @property
    def own(self) -> LiveSystem:
        return self.owns[0]

    @property
    def key(self) -> str:
        """Of what a controller is for."""
        return self.own.key if len(self.owns) == 1 else key_of([own.key for own in self.owns])

    @property
    def undrafted(self) -> Simulator:
        return replace(self, lives=self.owns, steady_time=0) if self.live.draft else self

    def measured(self, spare: float) -> Simulator:
        """With the specs filled in. The search for a steady flow takes a share of the `spare` time."""
        system, steady_time = self.experiment.system, STEADY_SHARE * max(spare, 0)
        # A range has no one steady flow to aim at, so the search gets no time to speak of.
        steady_time = min(steady_time, system.interval) if len(self.lives) > 1 else steady_time
        for live in self.lives:
            measure(live, system, steady_time)
        return replace(self, steady_time=steady_time)

    def job(
        self,
        name: str,
        policy: Excite | AnyPolicy,
        duration: float,
        start: float | str,
        seed: int,
        hardware: Hardware,
        member: int = 0,
    ) -> Job:
        system, live = self.experiment.system.members[member], self.lives[member]
        return Job(
            name=name,
            system=system,
            draft=live.draft,
            system_key=live.key,
            code=code_of(live, policy),
            hardware=hardware,
            policy=policy,
            steps=system.steps_in(duration),
            start=start,
            seed=seed,
            base=key_of(live.spec.base) if name.startswith("episodes/") else "",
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
        return self.job(
            f"episodes/{stage}-{index}", policy, duration, start, seed, hardware, index % len(self.lives)
        )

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
        experiment, owns = open_members(experiment, objective)
        lives = cheapest(owns) if drafting else owns
        for own in owns if experiment.hardware.noise else ():
            calibrate(own)
    executor: Executor
    if experiment.executor == "slurm":
        from foamrl.execution.slurm import SlurmExecutor

        executor = SlurmExecutor(run.folder, experiment)
    else:
        executor = LocalExecutor(run.folder, experiment, *owns, *lives)
    config, excitation = experiment.rounds, experiment.collect.episodes * experiment.collect.duration
    # With one round, the search only learns that the flow sheds, which is enough to guide the learner.
    token = experiment.system.interval * (experiment.agent.unsteadiness == "auto")
    spare = config.budget - excitation if config.limit > 1 else token
    with closing(executor):
        with run.timed("set-up"), run.task("Setting up", None):
            simulator = Simulator(run, experiment, owns, lives, executor, 0)
            simulator = simulator.measured(spare * learning)
        yield simulator
