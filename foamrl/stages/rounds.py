"""Rounds (the paper's section 3.4): fit, train, deploy, add the episodes, and again."""

import logging
from collections.abc import Callable

from foamrl.config import Experiment
from foamrl.control.gradient import learns_observer
from foamrl.runs.policies import Feedback
from foamrl.runs.records import ControllerRecord, Data, SurrogateRecord
from foamrl.runs.results import spent_times
from foamrl.runs.writing import OpenRun
from foamrl.stages.fit import assessed, fit
from foamrl.stages.judging import judge_round
from foamrl.stages.simulator import Simulator
from foamrl.stages.stopping import best_round, goal_met, out_of_patience, rounds_left
from foamrl.stages.train import train
from foamrl.stages.validation import validation_jobs
from foamrl.surrogate.blocks import BLOCKS
from foamrl.systems.live import STEADY

log = logging.getLogger(__name__)

# The share of an episode that has action noise. The rest shows how the controller recovers from it.
SCOUTING_EXPLORED, FULL_EXPLORED, HOLDING_EXPLORED = 0.5, 0.3, 0.6
# No real episode checks the training after the last round, so it takes small steps.
LAST_PACE = 0.3
# The share of its steps that a full round gives a controller that goes on from the last.
LASTING_EFFORT = 0.6
Keep = Callable[[Data, SurrogateRecord | None], None]
"""Is told what there is so far, for a run that is interrupted."""


def learn_offline(run: OpenRun, data: Data, experiment: Experiment, keep: Keep) -> ControllerRecord:
    """One surrogate and, if the system has actuators, one controller."""
    keep(data, surrogate := _refit(run, data, experiment, None, 1.0))
    if not run.load(data.episodes[:1])[0].spec.actions:
        return run.describe(None, "", experiment, data, surrogate)
    controller = train(run, surrogate.file, data, experiment)
    return run.describe(controller, experiment.agent.learner, experiment, data, surrogate)


def learn_in_rounds(simulator: Simulator, data: Data, keep: Keep) -> ControllerRecord:
    """From episodes of excitation to the controller that `rounds.keep` asks for."""
    run, experiment, config = simulator.run, simulator.experiment, simulator.experiment.rounds

    def left() -> int:
        extra = config.episodes * simulator.live.goes_on
        extra += experiment.system.steps_in(config.holding) * simulator.has_steady_start
        return rounds_left(experiment, len(data.rounds), sum(spent_times(run.load(data.episodes))), extra)

    # With one controller there is no choice to spend flow on.
    if left() < 2 or not simulator.live.spec.actions:
        return learn_offline(run, data, experiment, keep)

    references, controller, warm_start, candidates = validation_jobs(simulator), None, None, []
    chosen, files, why = None, tuple[str, ...](), "rounds.budget or rounds.limit allowed no further round"
    while not chosen and (remaining := left()):
        number = len(data.rounds)
        # Training leaves a core free for the uncontrolled episodes that validation will need.
        for job in references[number : number + 1]:
            simulator.executor.anticipate(job)
        # Warm starts are quick, but they carry their faults along.
        # A round that has to give the controller never scouts.
        scouting = config.scouts(number) and (remaining > 1 or config.keep == "last")
        effort = config.effort if scouting else 1.0
        keep(data, surrogate := _refit(run, data, experiment, warm_start if scouting else None, effort))
        # A controller with an observer of its own does not depend on the surrogate's latent axes.
        lasting = number > 0 and learns_observer(experiment.surrogate.observer, experiment.agent)
        share = LASTING_EFFORT if lasting and not scouting else effort
        controller = train(
            run, surrogate.file, data, experiment, controller if scouting or lasting else None, share
        )
        candidates.append((controller, surrogate))

        made, warm_start = _deploy(simulator, data, surrogate, controller, files)
        data, files = data.model_copy(update={"on_policy": (*data.on_policy, *made)}), made[: config.episodes]
        entry = judge_round(run, data, experiment, surrogate.file, controller, files, scouting)
        keep(data := data.model_copy(update={"rounds": (*data.rounds, entry)}), surrogate)
        log.info(
            "Round %d, %g %s used: return %.1f predicted, %.1f real; score %.4f%s",
            number + 1, entry.real_time, simulator.live.spec.time_unit,
            entry.predicted_return, entry.real_return, entry.score,
            ". The solver diverged, so actions are now smaller" * entry.diverged,
        )  # fmt: skip
        if config.keep == "best":
            if not (scouting or entry.diverged) and (met := goal_met(experiment, run.load(files))):
                chosen, why = entry, met
            elif out_of_patience(data.rounds, config.patience):
                why = f"{config.patience} more rounds had brought no better controller"
                break

    chosen = chosen or best_round(data.rounds)
    if config.keep == "last" or chosen.diverged:
        surrogate = _refit(run, data, experiment, warm_start or surrogate.file, 1.0)
        controller = train(run, surrogate.file, data, experiment, controller, pace=LAST_PACE)
    else:
        controller, surrogate = candidates[chosen.number]
        marked = (entry.model_copy(update={"chosen": entry is chosen}) for entry in data.rounds)
        data = data.model_copy(update={"rounds": tuple(marked)})
    record = run.describe(controller, experiment.agent.learner, experiment, data, surrogate)
    return record.model_copy(update={"stopped": why})


def _refit(
    run: OpenRun, data: Data, experiment: Experiment, warm_start: str | None, effort: float
) -> SurrogateRecord:
    blocks = set(BLOCKS) - {"cae"} if warm_start else ()
    with run.timed("fit"):
        file = fit(run, data, experiment, warm_start, blocks, effort, warm=warm_start is not None)
        return assessed(run, data, experiment, file)


def _deploy(
    simulator: Simulator, data: Data, surrogate: SurrogateRecord, controller: Feedback, last: tuple[str, ...]
) -> tuple[tuple[str, ...], str | None]:
    """A round's episodes and, if the next round scouts, its warm start: the CAE is refitted meanwhile.

    A flow's episodes go on from the `last` round's, and one more starts from the steady flow.
    """
    run, experiment, number = simulator.run, simulator.experiment, len(data.rounds)
    config, warm_start = experiment.rounds, None
    explored = SCOUTING_EXPLORED if config.scouts(number) else FULL_EXPLORED
    policy = controller.model_copy(update={"exploration": config.exploration, "explored": explored})
    stage, jobs, holds = f"round{number + 1}", [], simulator.has_steady_start
    # Where the steady flow is there to explore around, a full round shows its controller undisturbed.
    main = controller if holds and not config.scouts(number) else policy
    for index in range(config.episodes):
        start = last[index] if last and run.load(last)[index].handed_on else None
        job = simulator.training_job(stage, index, main, config.duration_of(number), start)
        jobs.append(job.changed(hands_on=simulator.live.goes_on))
    if holds:
        gentle = {"exploration": config.exploration / 2, "explored": HOLDING_EXPLORED}
        jobs.append(
            simulator.training_job(
                stage, len(jobs), controller.model_copy(update=gentle), config.holding, STEADY
            )
        )
    with run.timed("collect"):
        for job in jobs:
            simulator.executor.anticipate(job)
        if config.scouts(number + 1):
            warm_start = fit(run, data, experiment, surrogate.file, ["cae"], config.effort, warm=True)
        return simulator.simulate(f"Deploying round {number + 1}", jobs), warm_start
