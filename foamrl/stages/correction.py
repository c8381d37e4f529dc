"""Whether what was learned on a draft carries over to the case itself, and more rounds there if not."""

import logging
from dataclasses import replace

from foamrl.config import Objective
from foamrl.execution.preparation import measure
from foamrl.runs.records import ControllerRecord
from foamrl.runs.results import spent_times
from foamrl.runs.statistics import judged_steps
from foamrl.stages.rounds import Keep, go_on
from foamrl.stages.simulator import STEADY_SHARE, Simulator
from foamrl.stages.validation import validation_jobs
from foamrl.systems.calibration import uncontrolled
from foamrl.systems.episode import DIVERGED, Episode
from foamrl.systems.live import LiveSystem
from foamrl.systems.objective import mean_reward

log = logging.getLogger(__name__)

# The share of its gain on the draft that a controller has to keep.
CARRIED = 0.85


def _gain(live: LiveSystem, objective: Objective, episode: Episode) -> float:
    """In reward for each step, at the end of the episode."""
    if episode.ending == DIVERGED:
        return -float("inf")
    steps = min(judged_steps(episode), episode.spec.steps_in(6))
    still = mean_reward(objective, live.spec, uncontrolled(live).quantities)
    return float(episode.rewards(objective)[-steps:].mean() - still)


def carries_over(promised: float, kept: float) -> bool:
    return promised <= 0 or kept >= CARRIED * promised


def corrected(simulator: Simulator, record: ControllerRecord, keep: Keep) -> ControllerRecord:
    """The first episode of validation tells. If it leads to more rounds, it counts as flow that was used."""
    chosen = next((entry for entry in record.data.rounds if entry.chosen), None)
    if not (simulator.live.draft and record.policy and chosen):
        return record
    run, experiment, own = simulator.run, simulator.experiment, simulator.undrafted
    jobs = validation_jobs(own, record.policy)
    for job in jobs + validation_jobs(own):
        simulator.executor.anticipate(job)
    with run.timed("validate"):
        (check,) = own.simulate("Checking the draft's controller", jobs[:1])
    drafted = next(
        file for file in record.data.on_policy if file.startswith(f"episodes/round{chosen.number + 1}-")
    )
    promised, kept = (
        _gain(live, experiment.objective, *run.load([file]))
        for live, file in [(simulator.live, drafted), (own.live, check)]
    )
    if carries_over(promised, kept):
        return record
    log.info("The controller keeps only %.0f%% of its gain on the draft.", 100 * max(kept / promised, 0))
    spare = experiment.rounds.budget - sum(spent_times(run.load(record.data.episodes)))
    with run.timed("set-up"):
        measure(own.live, experiment.system, steady_time := max(STEADY_SHARE * spare, 0))
    checked = record.model_copy(update={"data": record.data.model_copy(update={"checks": (check,)})})
    if better := go_on(replace(own, steady_time=steady_time), checked, keep):
        return better
    log.warning("rounds.budget leaves no room to correct it on the case itself. Raise that, and run again.")
    return record
