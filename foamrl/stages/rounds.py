"""Rounds (the paper's section 3.4): fit, train, deploy, add the episodes, and again."""

import logging
from collections.abc import Callable, Sequence

from foamrl.config import Experiment
from foamrl.errors import InputError
from foamrl.runs.policies import Feedback
from foamrl.runs.records import ControllerRecord, Data, Round, SurrogateRecord
from foamrl.runs.statistics import episode_figures, judged_steps
from foamrl.runs.writing import OpenRun
from foamrl.stages.fit import assessed, fit
from foamrl.stages.judging import judge_round
from foamrl.stages.simulator import Simulator
from foamrl.stages.train import train
from foamrl.stages.validation import validation_jobs
from foamrl.surrogate.blocks import BLOCKS
from foamrl.systems.episode import Episode

log = logging.getLogger(__name__)

# The share of an episode that has action noise. The rest shows how the controller recovers from it.
SCOUTING_EXPLORED, FULL_EXPLORED = 0.5, 0.3
# No real episode checks the training after the last round, so it takes small steps.
LAST_PACE = 0.3
Keep = Callable[[Data, SurrogateRecord | None], None]
"""Is told what there is so far, for a run that is interrupted."""


def rounds_left(experiment: Experiment, done: int = 0, lost_steps: int = 0) -> int:
    """How many rounds the budget allows after `done`, when divergence has cost `lost_steps` more."""
    system, config = experiment.system, experiment.rounds
    budget = system.steps_in(config.budget)
    steps = experiment.collect.episodes * system.steps_in(experiment.collect.duration)
    if steps > budget:
        raise InputError(
            f"The excitation alone takes {steps * system.interval:g} s, "
            f"more than rounds.budget = {config.budget:g}."
        )
    for number in range(config.limit):
        steps += config.episodes * system.steps_in(config.duration_of(number))
        if steps + lost_steps > budget:
            return max(number - done, 0)
    return config.limit - done


def best_round(rounds: Sequence[Round]) -> Round:
    """A scouting round is half trained, and can score well by luck, so it is only a last resort."""
    return max(rounds, key=lambda entry: (not entry.diverged, not entry.scouting, entry.score))


def out_of_patience(rounds: Sequence[Round], patience: int) -> bool:
    best = best_round(rounds)
    return not (best.scouting or best.diverged) and rounds[-1].number - best.number >= patience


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
        planned = experiment.collect.episodes * experiment.system.steps_in(experiment.collect.duration)
        planned += sum(
            config.episodes * experiment.system.steps_in(config.duration_of(r.number)) for r in data.rounds
        )
        spent = sum(episode.spent_steps for episode in run.load(data.episodes))
        return rounds_left(experiment, len(data.rounds), max(spent - planned, 0))

    # With one controller there is no choice to spend flow on.
    if left() < 2 or not simulator.live.spec.actions:
        return learn_offline(run, data, experiment, keep)

    references, controller, warm_start, candidates = validation_jobs(simulator), None, None, []
    chosen = None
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
        controller = train(run, surrogate.file, data, experiment, controller if scouting else None, effort)
        candidates.append((controller, surrogate))

        files, warm_start = _deploy(simulator, data, surrogate, controller)
        data = data.model_copy(update={"on_policy": (*data.on_policy, *files)})
        entry = judge_round(run, data, experiment, surrogate.file, controller, files, scouting)
        keep(data := data.model_copy(update={"rounds": (*data.rounds, entry)}), surrogate)
        log.info(
            "Round %d, %g %s used: return %.1f predicted, %.1f real; score %.4f%s",
            number + 1, entry.real_time, simulator.live.spec.time_unit,
            entry.predicted_return, entry.real_return, entry.score,
            ". The solver diverged, so actions are now smaller" * entry.diverged,
        )  # fmt: skip
        if config.keep == "best":
            if not (scouting or entry.diverged) and _meets_goal(experiment, run.load(files)):
                chosen = entry
            elif out_of_patience(data.rounds, config.patience):
                break

    chosen = chosen or best_round(data.rounds)
    if config.keep == "last" or chosen.diverged:
        surrogate = _refit(run, data, experiment, warm_start or surrogate.file, 1.0)
        controller = train(run, surrogate.file, data, experiment, controller, pace=LAST_PACE)
    else:
        controller, surrogate = candidates[chosen.number]
        marked = (entry.model_copy(update={"chosen": entry is chosen}) for entry in data.rounds)
        data = data.model_copy(update={"rounds": tuple(marked)})
    return run.describe(controller, experiment.agent.learner, experiment, data, surrogate)


def _refit(
    run: OpenRun, data: Data, experiment: Experiment, warm_start: str | None, effort: float
) -> SurrogateRecord:
    blocks = set(BLOCKS) - {"cae"} if warm_start else ()
    with run.timed("fit"):
        file = fit(run, data, experiment, warm_start, blocks, effort, warm=warm_start is not None)
        return assessed(run, data, experiment, file)


def _deploy(
    simulator: Simulator, data: Data, surrogate: SurrogateRecord, controller: Feedback
) -> tuple[tuple[str, ...], str | None]:
    """A round's episodes and, if the next round scouts, its warm start: the CAE is refitted meanwhile."""
    run, experiment, number = simulator.run, simulator.experiment, len(data.rounds)
    config, warm_start = experiment.rounds, None
    explored = SCOUTING_EXPLORED if config.scouts(number) else FULL_EXPLORED
    policy = controller.model_copy(update={"exploration": config.exploration, "explored": explored})
    jobs = [
        simulator.training_job(f"round{number + 1}", index, policy, config.duration_of(number))
        for index in range(config.episodes)
    ]
    with run.timed("collect"):
        for job in jobs:
            simulator.executor.anticipate(job)
        if config.scouts(number + 1):
            warm_start = fit(run, data, experiment, surrogate.file, ["cae"], config.effort, warm=True)
        return simulator.simulate(f"Deploying round {number + 1}", jobs), warm_start


def _meets_goal(experiment: Experiment, episodes: list[Episode]) -> bool:
    goal = experiment.rounds.goal
    ends = [episode_figures(episode, experiment.objective, judged_steps(episode)) for episode in episodes]
    return bool(goal) and all(abs(end[name]) <= limit for end in ends for name, limit in goal.items())
