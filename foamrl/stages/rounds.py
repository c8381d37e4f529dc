"""Rounds (the paper's section 3.4): fit, train, deploy, add the episodes, and again."""

import logging
from statistics import fmean

import numpy as np
import torch

from foamrl.config import Experiment
from foamrl.control.controller import Controller
from foamrl.control.gradient import imagine
from foamrl.control.latent_system import LatentSystem
from foamrl.errors import InputError
from foamrl.runs.ledger import Round
from foamrl.runs.policies import Feedback
from foamrl.runs.statistics import episode_figures, judged_steps
from foamrl.stages.collection import training_job
from foamrl.stages.learning import adopt_surrogate, fit, load_surrogate, train
from foamrl.stages.run_folder import Run
from foamrl.stages.validation import validation_jobs
from foamrl.surrogate.assessment import assess
from foamrl.surrogate.blocks import BLOCKS
from foamrl.systems.episode import Episode

log = logging.getLogger(__name__)

# The share of an episode that has action noise. The rest shows how the controller recovers from it.
SCOUTING_EXPLORED, FULL_EXPLORED = 0.5, 0.3
# No real episode checks the training after the last round, so it takes small steps.
LAST_PACE = 0.3


def plan_rounds(experiment: Experiment) -> list[float]:
    """The simulated time used by the end of each round that the budget allows."""
    flow, config = experiment.system, experiment.rounds
    steps = experiment.collect.episodes * flow.steps_in(experiment.collect.duration)
    if steps > flow.steps_in(config.budget):
        raise InputError(
            f"The excitation alone takes {steps * flow.interval:g} s, "
            f"more than rounds.budget = {config.budget:g}."
        )
    plan = []
    for number in range(config.limit):
        steps += config.episodes * flow.steps_in(config.duration_of(number))
        if steps > flow.steps_in(config.budget):
            break
        plan.append(round(steps * flow.interval, 9))
    return plan


def learn_offline(run: Run) -> None:
    """One surrogate from the ledger's episodes and, if the system has actuators, one controller."""
    _refit(run, None, 1.0)
    if run.load(run.ledger.episodes[:1])[0].spec.actions:
        run.adopt_controller(train(run), run.experiment.agent.learner)


def learn_in_rounds(run: Run) -> None:
    """From the ledger's excitation episodes to the controller that `rounds.keep` asks for."""
    experiment, ledger, config = run.experiment, run.ledger, run.experiment.rounds
    plan, references = plan_rounds(experiment), validation_jobs(run)
    if len(plan) < 2:
        # With one controller there is no choice to spend flow on.
        learn_offline(run)
        return

    controller, warm_start, candidates = None, None, []
    for number, real_time in enumerate(plan):
        # Training leaves a core free for the uncontrolled episodes that validation will need.
        for job in references[number : number + 1]:
            run.executor.anticipate(job)
        # Warm starts are quick, but they carry their faults along.
        # A round that has to give the controller never scouts.
        scouting = config.scouts(number) and (number < len(plan) - 1 or config.keep == "last")
        effort = config.effort if scouting else 1.0
        _refit(run, warm_start if scouting else None, effort)
        controller = train(run, controller if scouting else None, effort)
        candidates.append((controller, ledger.surrogate, ledger.errors))

        episodes, warm_start = _deploy(run, number, controller)
        entry = _judge(run, number, real_time, controller, episodes)
        ledger.rounds.append(entry)
        log.info(
            "Round %d, %g %s used: return %.1f predicted, %.1f real; score %.4f",
            number + 1, real_time, run.live.spec.time_unit,
            entry.predicted_return, entry.real_return, entry.score,
        )  # fmt: skip
        if config.keep == "last":
            continue
        # A scouting round can score well by luck, with an instability too slow for its episode to show.
        done = not scouting and _meets_goal(experiment, episodes)
        best = entry if done else max(ledger.rounds, key=lambda past: past.score)
        if done or number - best.number >= config.patience:
            break

    if config.keep == "last":
        _refit(run, warm_start or ledger.surrogate, 1.0)
        controller = train(run, controller, pace=LAST_PACE)
    else:
        best.chosen = True
        controller, ledger.surrogate, ledger.errors = candidates[best.number]
    run.adopt_controller(controller, experiment.agent.learner)


def _refit(run: Run, warm_start: str | None, effort: float) -> None:
    blocks = set(BLOCKS) - {"cae"} if warm_start else ()
    with run.stage("fit"):
        adopt_surrogate(run, fit(run, warm_start, blocks, effort, warm=warm_start is not None))


def _deploy(run: Run, number: int, controller: Feedback) -> tuple[list[Episode], str | None]:
    """A round's episodes and, if the next round scouts, its warm start: the CAE is refitted meanwhile."""
    config = run.experiment.rounds
    explored = SCOUTING_EXPLORED if config.scouts(number) else FULL_EXPLORED
    policy = controller.model_copy(update={"exploration": config.exploration, "explored": explored})
    jobs = [
        training_job(run, f"round{number + 1}", index, policy, config.duration_of(number))
        for index in range(config.episodes)
    ]
    with run.stage("collect"):
        for job in jobs:
            run.executor.anticipate(job)
        surrogate = None
        if config.scouts(number + 1):
            surrogate = fit(run, run.surrogate, ["cae"], config.effort, warm=True)
        files = run.simulate(f"Deploying round {number + 1}", jobs)
        run.ledger.on_policy += files
    return run.load(files), surrogate


def _judge(run: Run, number: int, real_time: float, controller: Feedback, episodes: list[Episode]) -> Round:
    """Set what the surrogate expected of the episodes, from their first decision on, beside what happened."""
    experiment = run.experiment
    with run.stage("judge"):
        surrogate = load_surrogate(run, run.surrogate)
        data = surrogate.dataset(episodes)
        system = LatentSystem(surrogate, data, experiment)
        firsts = system.starts[data.step[system.starts[:, 0]] == 0]
        first = firsts.shape[1] - 1 - int(data.step[0])
        # Episodes may end early. Those that can be started from are compared as far as all of them go.
        long = [episode for episode in episodes if episode.steps >= first]
        steps = max(min(episode.steps for episode in long) - first, 1)
        state = system.start_from(firsts, torch.Generator(surrogate.device).manual_seed(0))
        policy = Controller.load(run.folder / controller.file).to(surrogate.device)

        def score(episode: Episode) -> float:
            shaped = episode.rewards(experiment.objective) + episode.rewards(experiment.agent.shaping)
            return shaped[-judged_steps(episode) :].mean()

        return Round(
            number=number,
            real_time=real_time,
            predicted_return=float(imagine(system, policy, state, steps, shaped=False)[0].sum(0).mean()),
            real_return=np.mean([e.rewards(experiment.objective)[first : first + steps].sum() for e in long]),
            steps=steps,
            score=fmean(map(score, episodes)),
            errors=assess(surrogate, data, experiment.hardware),
        )


def _meets_goal(experiment: Experiment, episodes: list[Episode]) -> bool:
    goal = experiment.rounds.goal
    ends = [episode_figures(episode, experiment.objective, judged_steps(episode)) for episode in episodes]
    return bool(goal) and all(abs(end[name]) <= limit for end in ends for name, limit in goal.items())
