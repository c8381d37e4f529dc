"""When the rounds end, and which of them gives the controller."""

from collections.abc import Sequence

import numpy as np

from foamrl.config import Experiment
from foamrl.errors import InputError
from foamrl.runs.records import Round
from foamrl.runs.statistics import episode_figures, judged_steps
from foamrl.systems.episode import Episode

# The share of its size by which the best score has to rise, in `rounds.patience` rounds, to be worth more.
WORTHWHILE = 3e-3
# Scores scatter if, over this many rounds, they usually differ from the last by this share of their size.
RECENT, SCATTER = 7, 0.03


def check_budget(experiment: Experiment) -> None:
    system, budget = experiment.system, experiment.rounds.budget
    steps = experiment.collect.episodes * system.steps_in(experiment.collect.duration)
    if steps > system.steps_in(budget):
        raise InputError(
            f"The excitation alone takes {steps * system.interval:g} s, more than rounds.budget = {budget:g}."
        )


def rounds_left(experiment: Experiment, done: int, spent: float, extra_steps: int = 0) -> int:
    """How many more the budget allows after `done` rounds and the time `spent`, if each has `extra_steps`."""
    system, config = experiment.system, experiment.rounds
    steps: float = experiment.collect.episodes * system.steps_in(experiment.collect.duration)
    for number in range(config.limit):
        # Episodes that have ended early make no room for more rounds.
        steps = max(steps, spent / system.interval - 1e-6) if number == done else steps
        steps += config.episodes * system.steps_in(config.duration_of(number)) + extra_steps * (
            number >= done
        )
        if number >= done and steps > system.steps_in(config.budget):
            return number - done
    return config.limit - done


def scatter(rounds: Sequence[Round]) -> bool:
    """Whether one episode says little of its controller, as in a flow that never settles."""
    scores = [entry.score for entry in rounds if not entry.diverged][-RECENT:]
    return len(scores) == RECENT and bool(np.median(abs(np.diff(scores))) > SCATTER * abs(np.median(scores)))


def best_round(rounds: Sequence[Round], forecasts: Sequence[float] = ()) -> Round:
    """A scouting round is half trained, and can score well by luck, so it is only a last resort.

    `forecasts` has a second score for each round, which counts as much as the real one.
    """

    def rank(entry: Round) -> tuple[bool, bool, float]:
        return (
            not entry.diverged,
            not entry.scouting,
            entry.score + (forecasts[entry.number - rounds[0].number] if forecasts else 0),
        )

    return max(rounds, key=rank)


def out_of_patience(rounds: Sequence[Round], patience: int) -> bool:
    if len(rounds) <= patience:
        return False
    before, best = best_round(rounds[:-patience]), best_round(rounds)
    return not (before.scouting or before.diverged) and best.score - before.score < WORTHWHILE * abs(
        best.score
    )


def meets_goal(experiment: Experiment, episodes: list[Episode]) -> bool:
    ends = [episode_figures(episode, experiment.objective, judged_steps(episode)) for episode in episodes]
    return all(abs(end[name]) <= limit for end in ends for name, limit in experiment.rounds.goal.items())
