"""The stages that give a run its first episodes, `collect` and `import`, and how datasets are joined."""

import logging
from collections.abc import Callable, Iterable

from foamrl.config import Experiment
from foamrl.config.objective import RewardFunction
from foamrl.config.system import Recordings
from foamrl.data.episodes import save_episode
from foamrl.errors import DivergedError
from foamrl.execution.jobs import Job
from foamrl.runs.policies import Excite
from foamrl.runs.records import Data, settings_of
from foamrl.runs.writing import OpenRun
from foamrl.stages.simulator import Simulator
from foamrl.systems.environments import settled
from foamrl.systems.episode import DIVERGED, Episode
from foamrl.systems.live import STEADY

log = logging.getLogger(__name__)

SMALLEST_REACH = 1e-6


def safe_reach(episodes: Iterable[Episode]) -> float:
    """The share of the actuators' range to keep to: half of the least that the solver has not survived."""
    fatal = [e.divergence.action for e in episodes if e.divergence and e.ending == DIVERGED]
    return min([1.0, *(action / 2 for action in fatal)])


def excitation_jobs(simulator: Simulator) -> list[Job]:
    config = simulator.experiment.collect
    policy = Excite(signal=config.signal, offset=config.offset)
    gentle = policy.model_copy(update={"growing": True})
    return [
        simulator.training_job("excitation", k, gentle, config.duration, STEADY)
        if k % 2 and simulator.has_steady_start
        else simulator.training_job("excitation", k, policy, config.duration)
        for k in range(config.episodes * len(simulator.lives))
    ]


def collect(simulator: Simulator, keep: Callable[[Data], None]) -> Data:
    """Episodes of excitation. `keep` gets those that have finished, also when others fail."""
    run, experiment, jobs = simulator.run, simulator.experiment, excitation_jobs(simulator)
    unit, duration = simulator.live.spec.time_unit, experiment.collect.duration
    log.info("Collecting %d episodes of excitation, %g %s each", len(jobs), duration, unit)
    data = Data(system=simulator.key, settings=settings_of(experiment, "collect", "rounds"))
    with run.timed("collect"):
        while jobs:
            try:
                files = simulator.simulate("Collecting", jobs)
            finally:
                done = (job.file for job in jobs if job.is_done(run.folder))
                keep(data := data.model_copy(update={"excitation": (*data.excitation, *done)}))
            broken = [(job, e) for job, e in zip(jobs, run.load(files), strict=True) if e.ending == DIVERGED]
            if broken:
                reach, divergence = safe_reach(run.load(data.episodes)), broken[0][1].divergence
                assert divergence is not None
                if reach < SMALLEST_REACH:
                    raise DivergedError(f"The actuators' limits are far too large: {divergence.cause}")
                log.warning("Going on with %.3g%% of the actuators' range: %s", 100 * reach, divergence.cause)
            jobs = [job.changed(policy=job.policy.model_copy(update={"reach": reach})) for job, _ in broken]
    return data


def joined(old: Data, new: Data) -> Data:
    """Both sets of episodes, but for those that have been made again by other code."""
    remade = {file.rpartition("-")[0] for file in new.excitation}
    by_name = {name if (name := file.rpartition("-")[0]) in remade else file: file for file in old.excitation}
    by_name |= {file.rpartition("-")[0]: file for file in new.excitation}
    settings = new.settings | old.settings | {"collect": new.settings["collect"]}
    return old.model_copy(update={"excitation": tuple(by_name.values()), "settings": settings})


def import_recordings(
    run: OpenRun, experiment: Experiment, objective: RewardFunction | None = None
) -> tuple[Experiment, Data]:
    """The episodes of the experiment's sources, and the experiment with its times in seconds."""
    from foamrl.data.importing import check_drag, episode_key, read_recordings

    system, files = experiment.system, []
    assert isinstance(system, Recordings)
    with run.timed("import"):
        for source, episode in read_recordings(system):
            experiment = settled(experiment, episode.spec, objective)
            check_drag(source, episode, system, experiment.objective)
            files.append(f"episodes/imported-{episode_key(episode)}.h5")
            if not (run.folder / files[-1]).exists():
                save_episode(run.folder / files[-1], episode, origin=str(source))
            log.info("%s: %d steps, %g s", source, episode.steps, episode.duration)
        log.info("Sensors, in order: %s", ", ".join(episode.spec.sensors))
    return experiment, Data(excitation=tuple(dict.fromkeys(files)))
