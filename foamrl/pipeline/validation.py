"""The `validate` stage: the controller against no control, in the live system."""

import json
import logging
from importlib.metadata import version
from pathlib import Path
from typing import Any

from foamrl.config import Experiment, Hardware, load_experiment
from foamrl.errors import InputError
from foamrl.foam.developed import develop
from foamrl.foam.installation import openfoam
from foamrl.pipeline.jobs import Feedback, Job, Swing
from foamrl.pipeline.run_folder import RESULTS, Run
from foamrl.pipeline.statistics import episode_figures, gains, judged_steps, pooled
from foamrl.storage import FORMAT_VERSION, check_format, key_of, seed_of, write_text
from foamrl.systems.flow import VALIDATION_STARTS

log = logging.getLogger(__name__)

Results = dict[str, Any]


def validation_jobs(experiment: Experiment, controller: Feedback | Swing = Swing()) -> list[Job]:
    """By default the uncontrolled reference, which depends on neither seed nor hardware."""
    still = controller == Swing()
    return [
        Job(
            name=f"validation/{'uncontrolled' if still else 'controlled'}-{index}",
            flow=experiment.system,
            hardware=Hardware() if still else experiment.hardware,
            policy=controller,
            steps=experiment.system.steps_in(experiment.validation.duration),
            start=start,
            seed=0 if still else seed_of(experiment.seed, "validation", index),
        )
        for index, start in enumerate(VALIDATION_STARTS[: experiment.validation.episodes])
    ]


def check_can_validate(run: Run) -> None:
    if run.ledger.controller is None:
        raise InputError(f"{run.folder} has no controller yet. Run `foamrl train` first.")
    learned = load_experiment(run.folder).system
    for key in ("probes", "probe_field", "control_interval", "action_limit"):
        if getattr(learned, key) != getattr(run.experiment.system, key):
            raise InputError(f"system.{key} cannot change here: the controller was trained for its value.")


def validate(run: Run, keep_case: bool = False) -> Results:
    """Only under the run's own conditions do the results become the folder's `results.json`."""
    experiment, controller = run.experiment, run.ledger.controller
    assert controller is not None
    config = experiment.validation
    log.info(
        "Validating in pimpleFoam: %d x %g s, with and without control", config.episodes, config.duration
    )
    jobs = validation_jobs(experiment, controller)
    folder = f"validation/{key_of([job.file for job in jobs], experiment.objective, config)}"
    if keep_case:
        jobs[0] = jobs[0].model_copy(update={"keep_case": f"{folder}/case"})
    with run.stage("validate"):
        files = run.simulate("Validating", jobs + validation_jobs(experiment))

    results = _results(run, files[len(jobs) :], files[: len(jobs)])
    own = experiment == load_experiment(run.folder, {"workers": experiment.workers})
    results |= {"folder": "." if own else folder, "case": jobs[0].keep_case}
    for place in {folder, results["folder"]}:
        write_text(run.folder / place / RESULTS, json.dumps(results, indent=1))
    return results


def load_results(path: Path) -> Results:
    """From a folder, or from the file itself."""
    file = path if path.is_file() else path / RESULTS
    try:
        results = json.loads(file.read_bytes())
        check_format(file, results["format_version"])
    except FileNotFoundError:
        raise InputError(f"{path} has no {RESULTS}. Run `foamrl validate` first.") from None
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise InputError(f"{file} is not a foamrl results file: {error!r}") from None
    return results


def _results(run: Run, still_files: list[str], controlled_files: list[str]) -> Results:
    experiment, ledger, flow = run.experiment, run.ledger, run.experiment.system

    def judge(files: list[str]) -> dict[str, Any]:
        window = flow.steps_in(experiment.validation.window)
        figures = [episode_figures(episode, experiment.objective, window) for episode in run.load(files)]
        return {**pooled(figures), "files": files}

    training, steps = [], 0
    for file in ledger.learned_from:
        (episode,) = run.load([file])
        steps += episode.steps
        figures = episode_figures(episode, experiment.objective, judged_steps(episode))
        training.append({"file": file, "real_time": steps * flow.control_interval, **figures})

    still, controlled = judge(still_files), judge(controlled_files)
    episodes = len({*still_files, *controlled_files})
    return {
        "format_version": FORMAT_VERSION,
        "name": experiment.name,
        "method": ledger.method,
        "seed": experiment.seed,
        **gains(still, controlled),
        "real_steps": steps,
        "real_time": round(steps * flow.control_interval, 9),
        "spin_up_time": develop(openfoam(), flow).spin_up.simulated_time,
        "validation_time": episodes * flow.steps_in(experiment.validation.duration) * flow.control_interval,
        "wall_seconds": sum(seconds for stage, seconds in ledger.seconds.items() if stage != "set-up"),
        "stage_seconds": dict(ledger.seconds),
        "uncontrolled": still,
        "controlled": controlled,
        "surrogate_errors": ledger.errors,
        "rounds": [entry.model_dump() for entry in ledger.rounds],
        "training": training,
        "controller": ledger.controller and ledger.controller.model_dump(),
        "conditions": experiment.model_dump(
            mode="json", include={"system", "objective", "hardware", "validation"}
        ),
        "versions": {"openfoam": openfoam().api, **{name: version(name) for name in ("foamrl", "torch")}},
    }
