"""The `validate` stage: the controller against no control, in the live system."""

import logging

from foamrl.config import Hardware, load_experiment
from foamrl.errors import InputError
from foamrl.execution.jobs import Job
from foamrl.report.summary import Results
from foamrl.runs.policies import AnyPolicy, Feedback, OpenLoop
from foamrl.runs.results import save_results, validated_results
from foamrl.stages.run_folder import Run
from foamrl.storage import key_of, seed_of
from foamrl.systems.spec import Spec

log = logging.getLogger(__name__)

# What a validation may change without its results ceasing to be the run's own.
PLACE_KEYS = ("workers", "executor", "retries", "slurm")
# The keys of `[system]` that a controller depends on.
INTERFACE_KEYS = ("probes", "probe_field", "sensors", "control_interval", "action_limit", "actuators")


def validation_jobs(run: Run, controller: AnyPolicy = OpenLoop()) -> list[Job]:
    """By default the uncontrolled reference, which depends on neither seed nor hardware."""
    experiment, still = run.experiment, controller == OpenLoop()
    return [
        Job(
            name=f"validation/{'uncontrolled' if still else 'controlled'}-{index}",
            system=experiment.system,
            system_key=run.live.key,
            hardware=Hardware() if still else experiment.hardware,
            policy=controller,
            steps=experiment.system.steps_in(experiment.validation.duration),
            start=start,
            seed=0 if still else seed_of(experiment.seed, "validation", index),
        )
        for index, start in enumerate(run.live.validation_starts(experiment.validation.episodes))
    ]


def check_can_validate(run: Run) -> None:
    if run.ledger.controller is None:
        raise InputError(f"{run.folder} has no controller yet. Run `foamrl train` first.")
    learned = load_experiment(run.folder).system
    for key in INTERFACE_KEYS:
        if getattr(learned, key, None) != getattr(run.experiment.system, key, None):
            raise InputError(f"system.{key} cannot change here: the controller was trained for its value.")


def check_fits(trained: Spec, live: Spec, source: object) -> None:
    """Refuse a controller from elsewhere that was trained for another interface."""

    def interface(spec: Spec) -> dict[str, object]:
        return {
            "number of sensors": len(spec.sensors),
            "known signals": spec.signals,
            "action ranges": [f"{action.low:.6g} to {action.high:.6g}" for action in spec.actions],
            "control interval": f"{spec.control_interval:.6g}",
        }

    for (name, had), has in zip(interface(trained).items(), interface(live).values(), strict=True):
        if had != has:
            raise InputError(f"{source} was trained with the {name} {had}, and this system has {has}.")
    if trained.positions and trained.sensors != live.sensors:
        raise InputError(f"{source} was trained for other sensors than this system has.")


def validate(run: Run, keep_case: bool = False) -> Results:
    """Only under the run's own conditions do the results become the folder's `results.json`."""
    experiment, controller, config = run.experiment, run.ledger.controller, run.experiment.validation
    assert controller is not None
    if isinstance(controller, Feedback) and not (run.folder / controller.file).exists():
        raise InputError(f"The controller {run.folder / controller.file} is missing.")
    log.info(
        "Validating in %s: %d x %g %s, with and without control",
        run.live.solver, config.episodes, config.duration, run.live.spec.time_unit,
    )  # fmt: skip
    jobs = validation_jobs(run, controller)
    folder = f"validation/{key_of([job.file for job in jobs], experiment.objective, config)}"
    if keep_case:
        jobs[0] = jobs[0].model_copy(update={"keep_case": f"{folder}/case"})
    with run.stage("validate"):
        files = run.simulate("Validating", jobs + validation_jobs(run))

    results = validated_results(run, files[len(jobs) :], files[: len(jobs)])
    own = experiment == load_experiment(run.folder, experiment.model_dump(include=set(PLACE_KEYS)))
    results |= {"folder": "." if own else folder, "case": jobs[0].keep_case}
    for place in {folder, results["folder"]}:
        save_results(run.folder / place, results)
    return results
