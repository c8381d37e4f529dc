"""The commands that test controllers and show their results."""

import logging
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from rich.progress import Progress

from foamrl.commands.settings import PLACE_KEYS, Overrides, check_keys, resolve
from foamrl.config import Experiment, Flow, Source, load_experiment
from foamrl.config.loading import name_for
from foamrl.config.objective import RewardFunction
from foamrl.errors import InputError
from foamrl.report.summary import EXPLANATION, REPORT, Results, label_of
from foamrl.runs.folder import RunFolder, find_results
from foamrl.runs.policies import trained_for
from foamrl.runs.records import CONDITIONS, ControllerRecord, settings_of
from foamrl.runs.results import unvalidated_results
from foamrl.runs.writing import OpenRun, open_run
from foamrl.stages import given, validation
from foamrl.stages.simulator import Simulator, set_up
from foamrl.storage import atomic

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    """What is validated, under which conditions, and where the results go."""

    experiment: Experiment
    folder: Path
    subject: object
    """The number of one of the folder's controllers, or a policy from `resolve_policy`."""


def validate(
    source: Source,
    overrides: Overrides | None = None,
    keep_case: bool = False,
    progress: Progress | None = None,
    policy: object = None,
    out: str | Path | None = None,
    objective: RewardFunction | None = None,
    controller: int | None = None,
) -> Results:
    """Test a controller of the run folder `source`, or else `policy` on the experiment `source`.

    A policy is a function of the observation, an object with `act` and `reset`, or the path of an ONNX file,
    an action table or a run folder. It gets a run folder of its own.
    """
    return carry_out(
        plan_trial(source, overrides or {}, policy, out, controller), keep_case, progress, objective
    )


def plan_trial(
    source: Source, overrides: Overrides, policy: object, out: str | Path | None, controller: int | None
) -> Trial:
    if policy is None:
        if out is not None or isinstance(source, Experiment):
            raise InputError("Without a policy, give a run folder and no other folder for the output.")
        run = RunFolder(Path(source))
        number, stored = run.number(controller), run.experiment()
        # Later stages may have changed the folder's settings. Only an edit by hand is meant for this one.
        if number != run.ledger.current or not run.edited:
            stored = run.controller(number).restored(settings_of(stored, *PLACE_KEYS))
        experiment = load_experiment(stored, overrides)
        check_keys(overrides, (*CONDITIONS, *PLACE_KEYS))
        return Trial(experiment, run.folder, number)
    policy = given.resolve_policy(policy)
    name, more = name_for(given.name_of(policy)), dict[str, object]()
    if not isinstance(policy, Path):
        # A Python object lives in this process, and may keep state between its calls.
        more = {"executor": "local", "workers": 1}
    elif (spec := trained_for(given.file_of(policy))) and spec.averaged:
        more = {"system.averaged": True} if isinstance(load_experiment(source).system, Flow) else {}
    if controller is not None:
        raise InputError("A controller's number is for a run's own controllers, not for a policy.")
    return Trial(*resolve(source, out, None, {**overrides, **more}, False, name), policy)


def carry_out(
    trial: Trial, keep_case: bool, progress: Progress | None = None, objective: RewardFunction | None = None
) -> Results:
    if keep_case and not isinstance(trial.experiment.system, Flow):
        raise InputError("Only a flow has an OpenFOAM case to keep.")
    with open_run(trial.folder, progress) as work:
        if not isinstance(trial.subject, int) and work.ledger.data.episodes:
            raise InputError(
                f"{trial.folder} holds a run with its own episodes. Choose another folder for the policy."
            )
        with set_up(work, trial.experiment, objective) as simulator:
            if not isinstance(trial.subject, int):
                return validate_and_adopt(simulator, given.adopt_given(simulator, trial.subject), keep_case)
            work.add_validation(results := validation.validate(simulator, trial.subject, keep_case))
            return conclude(work, results)


def validate_and_adopt(
    simulator: Simulator, record: ControllerRecord, keep_case: bool = False, adopt: bool = True
) -> Results:
    """A new controller is listed at once, but displaces another only when it has been validated."""
    work = simulator.run
    number = work.add_controller(record)
    if adopt and not work.ledger.current:
        work.use(number, simulator.experiment)
    work.add_validation(results := validation.validate(simulator, number, keep_case))
    if adopt:
        work.use(number, simulator.experiment)
    return conclude(work, results)


def conclude(
    work: OpenRun, results: Results, other: tuple[Path, Results] | None = None, explained: bool = False
) -> Results:
    """Write the report: at the top of the folder, if the results are the current controller's own."""
    from foamrl.report.explanation import warnings
    from foamrl.report.page import write_report
    from foamrl.stages.explaining import is_due, write_explanation

    if results["number"] == work.ledger.current and not results["changes"]:
        results = results | {"folder": "."}
    with work.task("Writing the report", None):
        shown = write_explanation(work, results) if explained or is_due(work, results) else None
        write_report(work.folder, results, other, shown)
    for warning in warnings(shown.figures) if shown else ():
        log.warning(warning)
    return results


def explain(folder: Path, controller: int | None = None) -> Path:
    """Returns `explain.json`. The report gets its figures too."""
    number = RunFolder(folder).number(controller)
    with open_run(folder) as work:
        return folder / conclude(work, work.results(number), explained=True)["folder"] / EXPLANATION


def report(folder: Path, beside: Path | None = None, controller: int | None = None) -> Path:
    """Of whatever the folder holds. `beside` is another run, such as a model-free one, to show too."""
    other = None
    if beside:
        root, found = find_results(beside)
        other = root, found[0]
    experiment = RunFolder(folder).experiment()
    with open_run(folder) as work:
        if controller is not None or work.ledger.current:
            results = work.results(controller)
        else:
            record = work.describe(None, "", experiment, work.ledger.data, work.ledger.surrogate)
            results = unvalidated_results(record, None, work.ledger.seconds)
        return work.folder / conclude(work, results, other)["folder"] / REPORT


def compare(paths: Collection[Path], figure: Path) -> dict[str, Results]:
    """Every validation of each run, by a label that tells it from the rest."""
    from foamrl.report.progress import comparison

    if figure.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{figure}: the figure must be a .png, .pdf or .svg file.")
    found = [(root.resolve(), results) for root, each in map(find_results, paths) for results in each]
    runs = {}
    for root, results in found:
        namesakes = {other for other, _ in found if other.name == root.name}
        numbers = {other["number"] for place, other in found if place == root}
        name = root.name if len(namesakes) == 1 else os.path.relpath(root)
        runs[label_of(results, name, len(numbers) > 1)] = results
    with atomic(figure) as draft:
        comparison(runs).savefig(draft, dpi=100)
    return runs
