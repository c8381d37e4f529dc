"""Whether what was learned on a draft carries over to the case itself, and more rounds there if not."""

import logging

from foamrl.runs.records import ControllerRecord
from foamrl.stages.judging import end_reward
from foamrl.stages.rounds import Keep, go_on, spent_on_each
from foamrl.stages.simulator import Simulator
from foamrl.stages.validation import validation_jobs
from foamrl.systems.calibration import uncontrolled
from foamrl.systems.objective import mean_reward

log = logging.getLogger(__name__)

# The share of its gain on the draft that a controller has to keep.
CARRIED = 0.85


def carries_over(promised: float, kept: float) -> bool:
    return promised <= 0 or kept >= CARRIED * promised


def corrected(simulator: Simulator, record: ControllerRecord, keep: Keep) -> ControllerRecord:
    """The first episode of validation tells. If it leads to more rounds, it counts as flow that was used."""
    chosen = next((entry for entry in record.data.rounds if entry.chosen), None)
    if not (simulator.live.draft and record.policy and chosen):
        return record
    run, experiment, own = simulator.run, simulator.experiment, simulator.undrafted
    jobs, references = validation_jobs(own, record.policy), validation_jobs(own)
    for job in (jobs[0], references[0], *jobs, *references):
        simulator.executor.anticipate(job)
    with run.timed("validate"):
        check, reference = own.simulate("Checking the draft's controller", [jobs[0], references[0]])
    drafted = next(file for file in record.data.on_policy if f"/round{chosen.number + 1}-" in file)
    ends = [end_reward(experiment.objective, episode) for episode in run.load([drafted, check, reference])]
    still = mean_reward(experiment.objective, simulator.live.spec, uncontrolled(simulator.live).quantities)
    promised, kept = ends[0] - still, ends[1] - ends[2]
    if carries_over(promised, kept):
        return record
    log.info("The controller keeps only %.0f%% of its gain on the draft.", 100 * max(kept / promised, 0))
    checked = record.model_copy(update={"data": record.data.model_copy(update={"checks": (check,)})})
    with run.timed("set-up"):
        own = own.measured(experiment.rounds.budget - spent_on_each(own, checked.data))
    if better := go_on(own, checked, keep):
        return better
    log.warning("rounds.budget leaves no room to correct it on the case itself. Raise that, and run again.")
    return record
