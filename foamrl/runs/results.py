"""`results.json`, described in docs/formats.md. All of it comes from records and episodes."""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from foamrl.config import Objective
from foamrl.errors import InputError
from foamrl.report.summary import NOT_VALIDATED, Results
from foamrl.runs.records import LEARNING, ControllerRecord
from foamrl.runs.statistics import episode_figures, gains, judged_steps, pooled
from foamrl.runs.verdict import judge
from foamrl.storage import FORMAT_VERSION, check_format, write_text
from foamrl.systems.episode import DIVERGED, Episode

RESULTS = "results.json"
Episodes = Mapping[str, Episode]
"""By file."""


def usage_of(episodes: Episodes, objective: Objective) -> dict[str, Any]:
    """What was simulated to make a controller, attempts that diverged included."""
    training, steps, time, periods, unit = [], 0, 0.0, 0.0, "s"
    for file, episode in episodes.items():
        spec, steps = episode.spec, steps + episode.spent_steps
        spent, unit = episode.spent_steps * spec.control_interval, spec.time_unit
        time, periods = time + spent, periods + spent / spec.time_scale
        if episode.steps:
            figures = episode_figures(episode, objective, judged_steps(episode))
            training.append({"file": file, "real_time": round(time, 9), **figures})
    return {
        "real_steps": steps,
        "real_time": round(time, 9),
        "real_periods": round(periods, 6),
        "time_unit": unit,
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
        "rounds": [entry.model_dump() for entry in record.data.rounds],
        "controller": record.policy and record.policy.model_dump(),
        "surrogate": record.surrogate and record.surrogate.file,
        "conditions": record.conditions,
        "changes": {},
        "learning": {name: settings[name] for name in LEARNING} if record.surrogate else {},
        "folder": ".",
        "case": None,
    }


def comparison(still: Episodes, controlled: Episodes, objective: Objective, window: float) -> Results:
    """The keys that a validation adds. `window` is the final stretch that statistics cover, as a time."""

    def side(episodes: Episodes) -> dict[str, Any]:
        return {**pooled(figures_of(list(episodes.values()), objective, window)), "files": list(episodes)}

    sides = {"uncontrolled": side(still), "controlled": side(controlled)}
    return {"validated": True, **sides, **gains(*sides.values()), **judge(*sides.values())}


def figures_of(episodes: Sequence[Episode], objective: Objective, window: float) -> list[dict[str, float]]:
    return [episode_figures(e, objective, round(window / e.spec.control_interval)) for e in episodes]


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
