"""The `validate` stage: a controller against no control, in the live system."""

import logging
import math
from itertools import product
from statistics import fmean

from foamrl.config import Flow, Hardware
from foamrl.config.experiment import MAX_EPISODE_STEPS
from foamrl.errors import InputError
from foamrl.execution.jobs import Job
from foamrl.report.summary import Results
from foamrl.runs.policies import AnyPolicy, OpenLoop, check_policy
from foamrl.runs.records import CONDITIONS, changes, settings_of
from foamrl.runs.results import (
    across_range,
    comparison,
    divergences,
    early_gain,
    figures_of,
    unvalidated_results,
)
from foamrl.runs.verdict import NEGLIGIBLE
from foamrl.stages.simulator import Simulator
from foamrl.storage import code_digest, key_of, seed_of
from foamrl.systems.episode import DIVERGED
from foamrl.systems.settling import Settling

log = logging.getLogger(__name__)

# How many times its usual length an episode may take to settle.
EXTENSION = 3
# In body lengths over the velocity: the first stretch of control, which gets a figure of its own.
EARLY = 20
CODE = ("runs/results.py", "runs/statistics.py", "runs/verdict.py", "systems/objective.py")


def validation_jobs(simulator: Simulator, controller: AnyPolicy = OpenLoop()) -> list[Job]:
    """By default the uncontrolled reference, which depends on neither seed nor hardware."""
    simulator, experiment, still = simulator.undrafted, simulator.experiment, controller == OpenLoop()
    starts = simulator.live.validation_starts(experiment.validation.episodes)
    jobs = [
        simulator.job(
            f"validation/{'uncontrolled' if still else 'controlled'}-{index}",
            controller,
            experiment.validation.span,
            start,
            0 if still else seed_of(experiment.seed, "validation", index),
            Hardware() if still else experiment.hardware,
            member,
        )
        for index, (start, member) in enumerate(product(starts, range(len(simulator.lives))))
    ]
    config, system = experiment.validation, experiment.system
    # A table of actions has an end.
    if config.duration != "auto" or controller.kind == "table" or not isinstance(system, Flow):
        return jobs
    window, period = system.steps_in(config.window), simulator.live.spec.steps_in(1)
    settling = Settling(
        least=window if still else 2 * window, usual=jobs[0].steps, window=window, period=period
    )
    most = min(EXTENSION * jobs[0].steps, MAX_EPISODE_STEPS)
    return [job.changed(steps=most, settling=settling) for job in jobs]


def validate(simulator: Simulator, number: int, keep_case: bool = False) -> Results:
    """The results of one of the run's controllers under the simulator's conditions."""
    run, experiment, live = simulator.run, simulator.experiment, simulator.own
    record, config = run.controller(number), experiment.validation
    if record.policy is None:
        raise InputError("The system has no actuator, so there is no controller to validate.")
    steps = experiment.system.steps_in(config.span)
    check_policy(record.policy, run.folder, live.spec, steps, f"Controller {number} of {run.folder}")
    log.info("Validating in %s: %d episodes, with and without control", live.solver, config.episodes)
    jobs, conditions = validation_jobs(simulator, record.policy), settings_of(experiment, *CONDITIONS)
    folder = f"validation/{key_of(record.key, [job.file for job in jobs], conditions, code_digest(*CODE))}"
    if keep_case:
        jobs[0] = jobs[0].changed(keep_case=f"{folder}/case")
    with run.timed("validate"):
        files, made = _simulate_alike(simulator, jobs + validation_jobs(simulator))
    episodes, controlled, still = (
        dict(zip(part, run.load(part), strict=True))
        for part in (made, files[: len(jobs)], files[len(jobs) :])
    )

    results = unvalidated_results(record, number, run.ledger.seconds)
    results |= {
        "solver": live.solver,
        "time_unit": live.spec.time_unit,
        "spin_up_time": sum(own.spin_up_time for own in simulator.owns),
        "validation_time": sum(e.spent_steps for e in episodes.values()) * live.spec.control_interval,
        "divergences": results["divergences"] + divergences(episodes),
        "conditions": conditions,
        "changes": changes(settings_of(record.restored(), *CONDITIONS), conditions),
        "versions": live.versions | results["versions"],
        "folder": folder,
        "case": f"{folder}/case" if (run.folder / folder / "case").exists() else None,
    }
    if not any(episode.ending == DIVERGED for episode in run.load(files)):
        results |= comparison(still, controlled, experiment.objective, config)
        if isinstance(flow := experiment.system, Flow):
            results |= early_gain(still, controlled, EARLY * flow.body.length / flow.body.velocity)
        if len(simulator.owns) > 1:
            results |= across_range(still, controlled, experiment.objective, config)
        results["rivals"] = _rivals(simulator, results)
    base = next((e.spec.base for e in run.load(record.data.episodes) if not e.spec.draft), None)
    same_system = not any(key.startswith("system") for key in results["changes"])
    if same_system and _is_another(simulator, results):
        results["changes"] = {"system": "its files or its solver have changed", **results["changes"]}
    elif same_system and base and base.steady and results["validated"]:
        results["steady"] = dict(zip(live.spec.quantities, base.steady, strict=True))
    return results


def _simulate_alike(simulator: Simulator, jobs: list[Job]) -> tuple[tuple[str, ...], list[str]]:
    """The jobs' files, and all that were made. If one needs a shorter time step, all get it."""
    made: list[str] = []
    while True:
        files = simulator.simulate("Validating", jobs)
        made, episodes = made + list(files), simulator.run.load(files)
        finest = max(episode.substeps for episode in episodes)
        if any(e.ending == DIVERGED for e in episodes) or all(e.substeps == finest for e in episodes):
            return files, made
        pairs = zip(jobs, episodes, strict=True)
        jobs = [job if episode.substeps == finest else job.changed(substeps=finest) for job, episode in pairs]


def _is_another(simulator: Simulator, results: Results) -> bool:
    """Whether the same settings now give another system than the controller was made for."""
    run, number = simulator.run, results["number"]
    if key := run.controller(number).data.system:
        return key != simulator.key
    # Where no key was recorded, the uncontrolled episodes tell.
    own = run.results(number)
    if results["changes"] or not (own["validated"] and results["validated"]):
        return False
    before, now = (side["uncontrolled"]["return"] for side in (own, results))
    return not math.isclose(before, now, rel_tol=NEGLIGIBLE)


def _rivals(simulator: Simulator, results: Results) -> list[dict[str, float]]:
    """The run's other controllers that have met the same conditions, scored by this objective."""
    run, experiment, measure = simulator.run, simulator.experiment, results["judged_by"]

    def trial(of: Results) -> list[object]:
        return [of["validated"] and of["uncontrolled"]["files"], of["conditions"]["hardware"]]

    scores = {}
    for other in run.all_results():
        if other["number"] != results["number"] and trial(other) == trial(results):
            episodes = run.load(other["controlled"]["files"])
            figures = figures_of(episodes, experiment.objective, experiment.validation)
            scores[other["number"]] = {name: fmean(f[name] for f in figures) for name in (measure, "return")}
    return [{"number": number, **score} for number, score in scores.items()]
