"""Which steps of a dataset are fitted to, and which are held out."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamrl.config import Experiment
from foamrl.errors import InputError
from foamrl.runs.folder import RunFolder
from foamrl.runs.records import Data
from foamrl.surrogate.assessment import context_steps
from foamrl.systems.episode import DIVERGED, END_OF, Episode
from foamrl.systems.spec import Spec


def check_lengths(experiment: Experiment, spec: Spec) -> None:
    """Refuse episodes that would be too short to fit to, before any is collected."""
    config, flow = experiment.surrogate, experiment.system
    context = past_steps(experiment, spec)
    needed = max(context + 1, config.dynamics.warm_up + spec.steps_in(config.dynamics.horizon))
    if (steps := _fitted_steps(experiment, flow.steps_in(experiment.collect.duration))) < needed:
        raise InputError(
            f"collect.duration leaves {steps} control steps to fit to; the surrogate needs {needed}."
        )
    if (steps := flow.steps_in(min([*experiment.rounds.scouting, experiment.rounds.duration]))) <= context:
        raise InputError(f"rounds has an episode of {steps} control steps; it needs {context + 1}.")


def past_steps(experiment: Experiment, spec: Spec) -> int:
    """Steps that must precede a state for the surrogate to start from it."""
    config = experiment.surrogate
    return context_steps(config, experiment.hardware) + (0 if spec.field else config.embedding - 1)


def _fitted_steps(experiment: Experiment, steps: int) -> int:
    return steps - max(1, round(experiment.surrogate.holdout * steps))


def usable_episodes(run: RunFolder, data: Data) -> dict[str, Episode]:
    """By file, without those that only repeat the beginning of another, whose end may be held out."""
    if not data.episodes:
        raise InputError(f"{run.folder} has no episodes yet. Run `foamrl collect` first.")
    episodes = {file: e for file, e in zip(data.episodes, run.load(data.episodes), strict=True) if e.steps}
    by_beginning: dict[bytes, list[Episode]] = defaultdict(list)
    for file, episode in sorted(episodes.items(), key=lambda item: -item[1].steps):
        longer = by_beginning[episode.sensors[0].tobytes() + episode.actions[0].tobytes()]
        if any(_begins_with(other, episode) for other in longer):
            del episodes[file]
        else:
            longer.append(episode)
    return _chained(episodes, set(data.excitation))


def _chained(episodes: dict[str, Episode], cut: set[str]) -> dict[str, Episode]:
    """Each is followed by the one that went on from it, unless its end is `cut` off to be held out."""
    successors, chained = {episode.start: file for file, episode in episodes.items()}, dict[str, Episode]()
    for file, episode in episodes.items():
        chained.setdefault(file, episode)
        while file not in cut:
            after = successors.pop(END_OF + Path(file).stem, None)
            if after is None or after in chained:
                break
            chained[after], file = replace(episodes[after].part(1), joined=True), after
    return chained


def _begins_with(long: Episode, short: Episode) -> bool:
    start = long.part(0, short.steps)
    return np.array_equal(start.actions, short.actions) and np.array_equal(start.sensors, short.sensors)


def split_episodes(
    run: RunFolder, data: Data, experiment: Experiment, context: int | None = None
) -> tuple[list[Episode], list[Episode]]:
    """What is fitted to, and what is held out, with `context` steps of its past to start from."""
    tested, fitted, held_out = set(data.excitation or data.episodes), [], []
    for file, episode in usable_episodes(run, data).items():
        if file in tested and episode.ending != DIVERGED:
            cut = _fitted_steps(experiment, episode.steps)
            past = past_steps(experiment, episode.spec) if context is None else context
            fitted.append(episode.part(0, cut))
            held_out.append(episode.part(max(cut - past, 0)))
        else:
            fitted.append(episode)
    if not held_out:
        raise InputError(f"Every episode of excitation in {run.folder} diverged. Run `foamrl collect` again.")
    return fitted, held_out
