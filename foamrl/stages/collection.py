"""Setting a system up, and the stages that give a run its first episodes: `collect` and `import`."""

import logging

import numpy as np

from foamrl.config import Hardware, load_experiment
from foamrl.config.objective import RewardFunction
from foamrl.config.system import Recordings
from foamrl.data.episodes import save_episode
from foamrl.execution.executor import LocalExecutor
from foamrl.execution.jobs import Job
from foamrl.runs.policies import AnyPolicy, Excite
from foamrl.stages.run_folder import Run
from foamrl.storage import seed_of
from foamrl.systems.environments import open_system, settled
from foamrl.systems.spec import Spec

log = logging.getLogger(__name__)


def set_up(run: Run, objective: RewardFunction | None = None) -> Spec:
    """Install, compile and develop whatever the system still lacks, and see that it starts."""
    if run.experiment.executor == "slurm":
        from foamrl.execution.slurm_queue import check_slurm

        check_slurm(run.folder)
    with run.stage("set-up"), run.task("Setting up", None):
        run.live = open_system(run.experiment.system)
        run.experiment = settled(run.experiment, run.live.spec, objective)
        with run.live.environment(run.experiment.objective, 1) as env:
            env.reset(seed=0)
    if run.experiment.executor == "slurm":
        from foamrl.execution.slurm import SlurmExecutor

        run.executor = SlurmExecutor(run.folder, run.experiment)
    else:
        run.executor = LocalExecutor(run.folder, run.experiment, run.live)
    run.held.callback(run.executor.close)
    return run.live.spec


def training_job(run: Run, stage: str, index: int, policy: Excite | AnyPolicy, duration: float) -> Job:
    experiment, seed = run.experiment, seed_of(run.experiment.seed, stage, index)
    return Job(
        name=f"episodes/{stage}-{index}",
        system=experiment.system,
        system_key=run.live.key,
        # Excitation reads no sensors, and its signal is taken as the actuator's true motion.
        hardware=Hardware() if isinstance(policy, Excite) else experiment.hardware,
        policy=policy,
        steps=experiment.system.steps_in(duration),
        start=run.live.training_start(np.random.default_rng(seed)),
        seed=seed,
    )


def excitation_jobs(run: Run) -> list[Job]:
    config = run.experiment.collect
    policy = Excite(signal=config.signal, offset=config.offset)
    return [
        training_job(run, "excitation", index, policy, config.duration) for index in range(config.episodes)
    ]


def keep_compatible(run: Run) -> None:
    """Episodes of the same system add to what the folder holds. Those of another must not mix with it."""
    ledger = run.ledger
    if not ledger.episodes:
        same = False
    elif ledger.system:
        same = ledger.system == run.live.key
    else:
        # The ledgers of 0.1.0 have no key.
        same = load_experiment(run.folder).system == run.experiment.system
    if same:
        run.adopt_experiment()
    else:
        run.start_afresh(run.live.key)


def collect(run: Run) -> None:
    """Add the experiment's excitation episodes to the ledger. Those that finish are kept in any case."""
    config, jobs = run.experiment.collect, excitation_jobs(run)
    log.info(
        "Collecting %d episodes of excitation, %g %s each",
        len(jobs),
        config.duration,
        run.live.spec.time_unit,
    )
    with run.stage("collect"):
        try:
            run.simulate("Collecting", jobs)
        finally:
            files = [job.file for job in jobs if job.is_done(run.folder)]
            run.ledger.excitation = list(dict.fromkeys([*run.ledger.excitation, *files]))


def import_recordings(run: Run, objective: RewardFunction | None = None) -> None:
    """Make the experiment's sources the run's episodes. The ledger changes only if all can be read."""
    from foamrl.data.importing import episode_key, read_recordings

    assert isinstance(run.experiment.system, Recordings)
    files = []
    with run.stage("import"):
        for source, episode in read_recordings(run.experiment.system):
            run.experiment = settled(run.experiment, episode.spec, objective)
            files.append(f"episodes/imported-{episode_key(episode)}.h5")
            if not (run.folder / files[-1]).exists():
                save_episode(run.folder / files[-1], episode, origin=str(source))
            log.info("%s: %d steps, %g s", source, episode.steps, episode.duration)
        log.info("Sensors, in order: %s", ", ".join(episode.spec.sensors))
        run.start_afresh("imported")
        run.ledger.excitation = list(dict.fromkeys(files))
