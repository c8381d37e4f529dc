"""Each command as a function. Those that need torch or matplotlib import them when called."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from rich.progress import Progress

from foamrl.config import Experiment, Flow, Source, load_experiment
from foamrl.config.loading import name_for
from foamrl.config.objective import RewardFunction
from foamrl.config.system import Recordings
from foamrl.errors import InputError
from foamrl.report.summary import Results
from foamrl.runs.ledger import Ledger
from foamrl.runs.results import load_results, load_validated, save_results, unvalidated_results
from foamrl.stages import collection, given, validation
from foamrl.stages.run_folder import RESULTS, Run, default_folder, open_run, stored_experiment
from foamrl.storage import atomic

Overrides = Mapping[str, Any]
TRAINING_KEYS = ("seed", "device", "threads", "hardware", "slurm")
FIT_KEYS = ("surrogate", *TRAINING_KEYS)
TRAIN_KEYS = ("agent", "objective", *TRAINING_KEYS)
VALIDATE_KEYS = ("system", "hardware", "validation", "objective", "seed", *validation.PLACE_KEYS)


def resolve(
    source: Source,
    out: str | Path | None,
    seed: int | None,
    overrides: Overrides | None,
    quick: bool,
    mark: str = "",
) -> tuple[Experiment, Path]:
    """The experiment and its folder. A run folder given as the experiment is also the default folder."""
    experiment = load_experiment(
        source, {**(overrides or {}), **({} if seed is None else {"seed": seed})}, quick=quick
    )
    if out is None and not mark and not isinstance(source, Experiment) and Ledger.exists_in(Path(source)):
        out = source
    return experiment, Path(out) if out else default_folder(experiment, mark, "quick" if quick else "")


def run(
    experiment: Source,
    out: str | Path | None = None,
    seed: int | None = None,
    overrides: Overrides | None = None,
    quick: bool = False,
    progress: Progress | None = None,
    objective: RewardFunction | None = None,
) -> Results:
    """Learn a controller, validate it and write the report. Returns the contents of `results.json`.

    Recorded data gives a controller that is not validated, and a system without actuators only a surrogate.
    """
    from foamrl.stages import learning, rounds

    experiment, folder = resolve(experiment, out, seed, overrides, quick)
    learning.device_of(experiment)
    with open_run(folder, experiment, progress) as work, learning.repeatable_torch(experiment):
        if isinstance(experiment.system, Recordings):
            collection.import_recordings(work, objective)
            rounds.learn_offline(work)
            return _conclude(work, unvalidated_results(work))
        spec = collection.set_up(work, objective)
        rounds.plan_rounds(work.experiment)
        learning.check_lengths(work.experiment, spec)
        work.start_afresh(work.live.key)
        collection.collect(work)
        if not spec.actions:
            rounds.learn_offline(work)
            return _conclude(work, unvalidated_results(work))
        rounds.learn_in_rounds(work)
        return _conclude(work, validation.validate(work))


def baseline(method: str, experiment: Experiment, folder: Path, progress: Progress | None = None) -> Results:
    from foamrl.stages import baselines, learning

    baselines.check_method(method)
    with open_run(folder, experiment, progress) as work, learning.repeatable_torch(experiment):
        baselines.learn_baseline(work, method, collection.set_up(work))
        return _conclude(work, validation.validate(work))


def collect(experiment: Experiment, folder: Path, progress: Progress | None = None) -> Ledger:
    with open_run(folder, experiment, progress) as work:
        collection.set_up(work)
        collection.keep_compatible(work)
        collection.collect(work)
        return work.ledger


def import_data(experiment: Experiment, folder: Path) -> Ledger:
    if not isinstance(experiment.system, Recordings):
        raise InputError("The experiment lists no data to import: its [system] has no `sources`.")
    with open_run(folder, experiment) as work:
        collection.import_recordings(work)
        return work.ledger


def submit_collection(experiment: Experiment, folder: Path, progress: Progress | None = None) -> None:
    """Put the excitation episodes in Slurm's queue, and leave them for `collect` to pick up."""
    from foamrl.execution.slurm import SlurmExecutor

    with open_run(folder, load_experiment(experiment, {"executor": "slurm"}), progress) as work:
        collection.set_up(work)
        collection.keep_compatible(work)
        assert isinstance(work.executor, SlurmExecutor)
        work.executor.launch(collection.excitation_jobs(work))


def fit(
    folder: Path, overrides: Overrides, blocks: Collection[str], progress: Progress | None = None
) -> Ledger:
    from foamrl.stages import learning
    from foamrl.surrogate.blocks import check_blocks

    check_blocks(blocks)
    experiment = stored_experiment(folder, overrides, FIT_KEYS)
    with open_run(folder, experiment, progress) as work, learning.repeatable_torch(experiment):
        with work.stage("fit"):
            start = work.surrogate if blocks else None
            learning.adopt_surrogate(work, learning.fit(work, start, blocks))
        work.adopt_experiment()
        return work.ledger


def train(folder: Path, overrides: Overrides, progress: Progress | None = None) -> Ledger:
    from foamrl.stages import learning

    experiment = stored_experiment(folder, overrides, TRAIN_KEYS)
    with open_run(folder, experiment, progress) as work, learning.repeatable_torch(experiment):
        controller = learning.train(work)
        for entry in work.ledger.rounds:
            entry.chosen = False
        work.adopt_experiment()
        work.adopt_controller(controller, experiment.agent.learner)
        return work.ledger


def validate(
    source: Source,
    overrides: Overrides | None = None,
    keep_case: bool = False,
    progress: Progress | None = None,
    policy: object = None,
    out: str | Path | None = None,
    objective: RewardFunction | None = None,
) -> Results:
    """Test the controller of the run folder `source`, or else `policy` on the experiment `source`.

    A policy is a function of the observation, an object with `act` and `reset`, or the path of an ONNX file,
    an action table or a run folder. It gets a run folder of its own.
    """
    experiment, folder, policy = resolve_validation(source, overrides or {}, policy, out)
    return validate_in(folder, experiment, policy, keep_case, progress, objective)


def resolve_validation(
    source: Source, overrides: Overrides, policy: object, out: str | Path | None
) -> tuple[Experiment, Path, object]:
    """The experiment, the folder and the policy, if any, for `validate_in`."""
    if policy is None:
        if out is not None or isinstance(source, Experiment):
            raise InputError("Without a policy, give a run folder and no other folder for the output.")
        return stored_experiment(Path(source), overrides, VALIDATE_KEYS), Path(source), None
    policy = given.resolve_policy(policy)
    # A Python object lives in this process, and may keep state between its calls.
    place = {} if isinstance(policy, Path) else {"executor": "local", "workers": 1}
    return *resolve(source, out, None, {**overrides, **place}, False, name_for(given.name_of(policy))), policy


def validate_in(
    folder: Path,
    experiment: Experiment,
    policy: object,
    keep_case: bool,
    progress: Progress | None = None,
    objective: RewardFunction | None = None,
) -> Results:
    if keep_case and not isinstance(experiment.system, Flow):
        raise InputError("Only a flow has an OpenFOAM case to keep.")
    with open_run(folder, experiment, progress) as work:
        if policy is None:
            validation.check_can_validate(work)
        elif work.ledger.episodes:
            raise InputError(
                f"{folder} holds a run with its own episodes. Choose another folder for the policy."
            )
        collection.set_up(work, objective)
        if policy is not None:
            given.adopt_given(work, policy)
        return _conclude(work, validation.validate(work, keep_case))


def report(folder: Path, beside: Path | None = None) -> Path:
    """Of whatever the folder holds. `beside` is another run, such as a model-free one, to show too."""
    from foamrl.report.page import write_report

    other = (beside, load_validated(beside)) if beside else None
    with open_run(folder, stored_experiment(folder, {}, ())) as work:
        results = load_results(folder) if (folder / RESULTS).exists() else unvalidated_results(work)
        return write_report(work.folder, results, work.ledger.surrogate, work.ledger.episodes, other)


def compare(paths: Collection[Path], figure: Path) -> dict[str, Results]:
    from foamrl.report.progress import comparison

    if figure.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{figure}: the figure must be a .png, .pdf or .svg file.")
    names = [path.absolute().name for path in paths]
    labels = names if len(set(names)) == len(names) else map(str, paths)
    runs = {label: load_validated(path) for label, path in zip(labels, paths, strict=True)}
    with atomic(figure) as draft:
        comparison(runs).savefig(draft, dpi=100)
    return runs


def _conclude(work: Run, results: Results) -> Results:
    from foamrl.report.page import write_report

    if not results["validated"]:
        save_results(work.folder, results)
    with work.task("Writing the report", None):
        write_report(work.folder, results, work.ledger.surrogate, work.ledger.episodes)
    return results
