"""`results.json`, described in docs/formats.md. All of it comes from records and episodes."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from foamrl.config import Objective
from foamrl.config.experiment import Validation
from foamrl.errors import InputError
from foamrl.report.summary import NOT_VALIDATED, Results
from foamrl.runs.records import LEARNING, ControllerRecord
from foamrl.runs.statistics import episode_figures, gains, judged_steps, pooled
from foamrl.runs.verdict import judge, judge_range
from foamrl.storage import FORMAT_VERSION, check_format, write_text
from foamrl.systems.episode import DIVERGED, SETTLED, Episode

RESULTS = "results.json"
Episodes = Mapping[str, Episode]
"""By file."""


def spent_times(episodes: Iterable[Episode]) -> Iterator[float]:
    """What each cost. The search for a base flow counts with the first episode that used it."""
    counted = set[object]()
    for episode in episodes:
        base = episode.spec.base
        yield episode.spent_steps * episode.spec.control_interval + (
            base.time if base and base not in counted else 0
        )
        counted.add(base)


def usage_of(episodes: Episodes, objective: Objective) -> dict[str, Any]:
    """What was simulated to make a controller, attempts that diverged included."""
    training, time, periods, drafted = [], 0.0, 0.0, 0.0
    for (file, episode), spent in zip(episodes.items(), spent_times(episodes.values()), strict=True):
        time, periods = time + spent, periods + spent / episode.spec.time_scale
        drafted += spent * bool(episode.spec.draft)
        if episode.steps:
            figures = episode_figures(episode, objective, judged_steps(episode))
            training.append({"file": file, "real_time": round(time, 9), **figures})
    return {
        "real_steps": sum(episode.spent_steps for episode in episodes.values()),
        "real_time": round(time, 9),
        "real_periods": round(periods, 6),
        "draft_time": round(drafted, 9),
        "time_unit": next((episode.spec.time_unit for episode in episodes.values()), "s"),
        "training": training,
        "divergences": divergences(episodes),
        "versions": {name: version(name) for name in ("foamrl", "torch")},
    }


def divergences(episodes: Episodes) -> list[dict[str, Any]]:
    return [
        {"file": file, "cause": e.divergence.cause, "substeps": e.substeps, "finished": e.ending != DIVERGED}
        for file, e in episodes.items()
        if e.divergence
    ]


def unvalidated_results(record: ControllerRecord, number: int | None, seconds: dict[str, float]) -> Results:
    """What is known without a validation. Nothing in it says how well the controller works."""
    settings = record.experiment
    return {
        "format_version": FORMAT_VERSION,
        "name": settings["name"],
        "number": number,
        "method": record.method,
        "seed": settings["seed"],
        "verdict": NOT_VALIDATED,
        "settled": False,
        "validated": False,
        "given": record.given,
        **record.usage,
        "wall_seconds": sum(time for stage, time in seconds.items() if stage != "set-up"),
        "stage_seconds": dict(seconds),
        "surrogate_errors": record.surrogate.errors if record.surrogate else {},
        "stopped": record.stopped,
        "rounds": [entry.model_dump() for entry in record.data.rounds],
        "controller": record.policy and record.policy.model_dump(exclude={"past"}),
        "surrogate": record.surrogate and record.surrogate.file,
        "conditions": record.conditions,
        "changes": {},
        "learning": {name: settings[name] for name in LEARNING} if record.surrogate else {},
        "folder": ".",
        "case": None,
    }


def comparison(still: Episodes, controlled: Episodes, objective: Objective, config: Validation) -> Results:
    """The keys that a validation adds."""

    def side(episodes: Episodes) -> dict[str, Any]:
        return {**pooled(figures_of(list(episodes.values()), objective, config)), "files": list(episodes)}

    sides = {"uncontrolled": side(still), "controlled": side(controlled)}
    return {"validated": True, **sides, **gains(*sides.values()), **judge(*sides.values())}


def across_range(still: Episodes, controlled: Episodes, objective: Objective, config: Validation) -> Results:
    """A comparison for each value of the parameters, and the verdict of them all."""

    def at(values: dict[str, float], episodes: Episodes) -> Episodes:
        return {file: episode for file, episode in episodes.items() if episode.spec.parameters == values}

    each = {str(e.spec.parameters): e.spec.parameters for e in still.values()}.values()
    compared = [
        {"parameters": values, **comparison(at(values, still), at(values, controlled), objective, config)}
        for values in each
    ]
    return {"range": compared, **judge_range(compared)}


def early_gain(still: Episodes, controlled: Episodes, duration: float) -> Results:
    """The drag over the first `duration` of control, which starts when a controller has filled its memory."""
    drags = []
    for reference, episode in zip(still.values(), controlled.values(), strict=True):
        first = int((episode.actions != episode.spec.rest).any(1).argmax())
        steps = round(duration / episode.spec.control_interval)
        if not 0 < steps <= episode.steps - first:
            return {}
        uncontrolled = reference.quantity("cd")
        level = np.average(uncontrolled, weights=np.hanning(len(uncontrolled) + 2)[1:-1])
        drags.append((level, episode.quantity("cd")[first : first + steps].mean()))
    before, during = np.mean(drags, 0)
    return (
        {"early": {"cd_mean": float(during), "drag_reduction": float(1 - during / before)}} if before else {}
    )


def figures_of(
    episodes: Sequence[Episode], objective: Objective, config: Validation
) -> list[dict[str, float]]:
    """Returns cover one span. What a settled episode lacks of that counts at its last mean reward."""

    def figures(episode: Episode) -> dict[str, float]:
        window, steps = (round(time / episode.spec.control_interval) for time in (config.window, config.span))
        found = episode_figures(episode, objective, window)
        rest = max(steps - episode.steps, 0) * found["reward_mean"] if episode.ending == SETTLED else 0
        return found | {
            "return": float(episode.rewards(objective)[:steps].sum() + rest),
            "duration": episode.duration,
        }

    return list(map(figures, episodes))


def save_results(folder: Path, results: Results) -> None:
    write_text(folder / RESULTS, json.dumps(results, indent=1))


def read_results(file: Path) -> Results:
    try:
        results = json.loads(file.read_bytes())
        check_format(file, results["format_version"])
        results["conditions"]
    except FileNotFoundError:
        raise InputError(f"{file} does not exist.") from None
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not a foamrl results file: {error!r}") from None
    return results
