"""`results.json`, described in docs/formats.md."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from foamrl.errors import InputError
from foamrl.stages.run_folder import RESULTS, Run
from foamrl.runs.statistics import episode_figures, gains, judged_steps, pooled
from foamrl.report.summary import Results
from foamrl.storage import FORMAT_VERSION, check_format, write_text

# The values of keys that 0.1.0 did not write: all its results were of a flow, and validated.
IMPLIED = {"validated": True, "solver": "pimpleFoam", "time_unit": "s", "given": False, "learning": {}}


def unvalidated_results(run: Run) -> Results:
    """What is known of a run without a validation. Nothing in it says how well the controller works."""

    def sections(*names: str) -> dict[str, Any]:
        return experiment.model_dump(mode="json", include=set(names), exclude_none=True)

    experiment, ledger = run.experiment, run.ledger
    files = ledger.learned_from if ledger.controller else ledger.episodes
    training, steps, time, unit = [], 0, 0.0, "s"
    for file, episode in zip(files, run.load(files), strict=True):
        steps, time, unit = steps + episode.steps, time + episode.duration, episode.spec.time_unit
        figures = episode_figures(episode, experiment.objective, judged_steps(episode))
        training.append({"file": file, "real_time": round(time, 9), **figures})
    return {
        "format_version": FORMAT_VERSION,
        "name": experiment.name,
        "method": ledger.method,
        "seed": experiment.seed,
        "validated": False,
        "given": ledger.given,
        "real_steps": steps,
        "real_time": round(time, 9),
        "time_unit": unit,
        "wall_seconds": sum(seconds for stage, seconds in ledger.seconds.items() if stage != "set-up"),
        "stage_seconds": dict(ledger.seconds),
        "surrogate_errors": ledger.errors,
        "rounds": [entry.model_dump() for entry in ledger.rounds],
        "training": training,
        "controller": ledger.controller and ledger.controller.model_dump(),
        "conditions": sections("system", "objective", "hardware", "validation"),
        "learning": sections("collect", "rounds", "surrogate", "agent") if ledger.surrogate else {},
        "versions": {name: version(name) for name in ("foamrl", "torch")},
        "folder": ".",
        "case": None,
    }


def validated_results(run: Run, still_files: list[str], controlled_files: list[str]) -> Results:
    experiment, live = run.experiment, run.live

    def judge(files: list[str]) -> dict[str, Any]:
        window = experiment.system.steps_in(experiment.validation.window)
        figures = [episode_figures(episode, experiment.objective, window) for episode in run.load(files)]
        return {**pooled(figures), "files": files}

    results, still, controlled = unvalidated_results(run), judge(still_files), judge(controlled_files)
    return results | {
        "validated": True,
        "solver": live.solver,
        "time_unit": live.spec.time_unit,
        **gains(still, controlled),
        "spin_up_time": live.spin_up_time,
        "validation_time": sum(
            episode.duration for episode in run.load([*{*still_files, *controlled_files}])
        ),
        "uncontrolled": still,
        "controlled": controlled,
        "versions": live.versions | results["versions"],
    }


def save_results(folder: Path, results: Results) -> None:
    write_text(folder / RESULTS, json.dumps(results, indent=1))


def load_results(path: Path) -> Results:
    """From a folder, or from the file itself."""
    file = path if path.is_file() else path / RESULTS
    try:
        results = json.loads(file.read_bytes())
        check_format(file, results["format_version"])
        results["conditions"]
    except FileNotFoundError:
        raise InputError(f"{path} has no {RESULTS}. Run `foamrl validate` first.") from None
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not a foamrl results file: {error!r}") from None
    return IMPLIED | results


def load_validated(path: Path) -> Results:
    if not (results := load_results(path))["validated"]:
        raise InputError(f"{path} is not validated, so it has no result to show.")
    return results
