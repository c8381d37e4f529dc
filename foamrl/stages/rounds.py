"""Rounds (the paper's section 3.4): fit, train, deploy, add the episodes, and again."""

import logging
from collections.abc import Callable

from foamrl.config import Experiment
from foamrl.execution.jobs import Job
from foamrl.runs.policies import Feedback
from foamrl.runs.records import ControllerRecord, Data, SurrogateRecord
from foamrl.runs.results import spent_times
from foamrl.runs.writing import OpenRun
from foamrl.stages.deployment import holding_time, round_jobs
from foamrl.stages.fit import fit
from foamrl.stages.judging import expects_capture, judge_round
from foamrl.stages.progress import progress_of
from foamrl.stages.refitting import efforts_of, keeps_cae, policy_effort, refit
from foamrl.stages.simulator import Simulator
from foamrl.stages.stopping import best_round, goal_met, out_of_patience, rounds_left
from foamrl.stages.train import train
from foamrl.stages.validation import validation_jobs

log = logging.getLogger(__name__)

Keep = Callable[[Data, SurrogateRecord | None], None]
"""Is told what there is so far, for a run that is interrupted."""


def learn_offline(run: OpenRun, data: Data, experiment: Experiment, keep: Keep) -> ControllerRecord:
    """One surrogate and, if the system has actuators, one controller."""
    keep(data, surrogate := refit(run, data, experiment))
    if not run.load(data.episodes[:1])[0].spec.actions:
        return run.describe(None, "", experiment, data, surrogate)
    controller = train(run, surrogate.file, data, experiment)
    return run.describe(controller, experiment.agent.learner, experiment, data, surrogate)


def learn_in_rounds(simulator: Simulator, data: Data, keep: Keep) -> ControllerRecord:
    """From episodes of excitation to the controller that `rounds.keep` asks for."""
    run, experiment, config = simulator.run, simulator.experiment, simulator.experiment.rounds

    def left() -> int:
        extra = experiment.system.steps_in(holding_time(simulator))
        return rounds_left(experiment, len(data.rounds), sum(spent_times(run.load(data.episodes))), extra)

    # With one controller there is no choice to spend flow on.
    if left() < 2 or not simulator.live.spec.actions:
        return learn_offline(run, data, experiment, keep)

    references, controller, warm_start = validation_jobs(simulator), None, None
    candidates: list[tuple[Feedback, SurrogateRecord]] = []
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
        progress = progress_of(experiment.objective, run.load(files)) if files else None
        if staying := bool(
            progress
            and progress.finishing
            and not progress.arrived
            and config.keep == "best"
            and not data.rounds[-1].scouting
        ):
            controller, surrogate = candidates[-1]
        else:
            surrogate = refit(
                run, data, experiment, warm_start, efforts_of(simulator, data, effort), scouting
            )
            keep(data, surrogate)
            lasting, share = (True, effort) if scouting else policy_effort(simulator, data)
            previous = controller if lasting else None
            controller = train(run, surrogate.file, data, experiment, previous, share)
        candidates.append((controller, surrogate))

        jobs = round_jobs(simulator, number, controller, files, progress, staying)
        made, warm_start = _deploy(simulator, data, surrogate, jobs)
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
            met = "" if scouting or entry.diverged else goal_met(experiment, run.load(files))
            if met and (config.goal or expects_capture(run, data, experiment, surrogate.file, controller)):
                chosen, why = entry, met
            elif out_of_patience(data.rounds, config.patience):
                why = f"{config.patience} more rounds had brought hardly a better controller"
                break

    chosen = chosen or best_round(data.rounds)
    if config.keep == "last" or chosen.diverged:
        surrogate = refit(run, data, experiment, warm_start or surrogate.file, warm=True)
        controller = train(run, surrogate.file, data, experiment, controller, last=True)
    else:
        controller, surrogate = candidates[chosen.number]
        marked = (entry.model_copy(update={"chosen": entry is chosen}) for entry in data.rounds)
        data = data.model_copy(update={"rounds": tuple(marked)})
    record = run.describe(controller, experiment.agent.learner, experiment, data, surrogate)
    return record.model_copy(update={"stopped": why})


def _deploy(
    simulator: Simulator, data: Data, surrogate: SurrogateRecord, jobs: list[Job]
) -> tuple[tuple[str, ...], str | None]:
    """A round's episodes and, if it needs one, the next round's start: the CAE is refitted meanwhile."""
    run, experiment, number = simulator.run, simulator.experiment, len(data.rounds)
    config, warm_start = experiment.rounds, None
    with run.timed("collect"):
        for job in jobs:
            simulator.executor.anticipate(job)
        if config.scouts(number + 1) or keeps_cae(simulator):
            warm_start = fit(
                run,
                data,
                experiment,
                surrogate.file,
                ["cae"],
                efforts_of(simulator, data, config.effort),
                warm=True,
            )
        return simulator.simulate(f"Deploying round {number + 1}", jobs), warm_start
