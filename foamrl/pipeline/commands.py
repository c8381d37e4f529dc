"""Each command as a function. Those that need torch or matplotlib import them when called."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from rich.progress import Progress

from foamrl.config import Experiment, Source, load_experiment
from foamrl.errors import InputError
from foamrl.pipeline import collection, validation
from foamrl.pipeline.ledger import Ledger
from foamrl.pipeline.run_folder import REPORT, Run, default_folder, open_run, stored_experiment
from foamrl.pipeline.validation import Results
from foamrl.storage import atomic

Overrides = Mapping[str, Any]
TRAINING_KEYS = ("seed", "device", "threads", "hardware")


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
) -> Results:
    """Learn a controller, validate it and write the report. Returns the contents of `results.json`."""
    from foamrl.pipeline import learning, rounds

    experiment, folder = resolve(experiment, out, seed, overrides, quick)
    rounds.plan_rounds(experiment)
    learning.device_of(experiment)
    with open_run(folder, experiment, progress) as work, learning.repeatable_torch(experiment):
        learning.check_lengths(experiment, collection.set_up(work))
        work.start_afresh()
        collection.collect(work)
        rounds.learn_in_rounds(work)
        return _conclude(work)


def baseline(method: str, experiment: Experiment, folder: Path, progress: Progress | None = None) -> Results:
    from foamrl.pipeline import baselines, learning

    baselines.check_method(method)
    with open_run(folder, experiment, progress) as work, learning.repeatable_torch(experiment):
        baselines.learn_baseline(work, method, collection.set_up(work))
        return _conclude(work)


def collect(experiment: Experiment, folder: Path, progress: Progress | None = None) -> Ledger:
    with open_run(folder, experiment, progress) as work:
        collection.set_up(work)
        # Episodes of the same system add to what the folder holds. Those of another must not mix with it.
        if work.ledger.episodes and load_experiment(folder).system == experiment.system:
            work.adopt_experiment()
        else:
            work.start_afresh()
        collection.collect(work)
        return work.ledger


def fit(
    folder: Path, overrides: Overrides, blocks: Collection[str], progress: Progress | None = None
) -> Ledger:
    from foamrl.pipeline import learning
    from foamrl.surrogate.blocks import check_blocks

    check_blocks(blocks)
    experiment = stored_experiment(folder, overrides, ("surrogate", *TRAINING_KEYS))
    with open_run(folder, experiment, progress) as work, learning.repeatable_torch(experiment):
        with work.stage("fit"):
            start = learning.current_surrogate(work) if blocks else None
            learning.adopt_surrogate(work, learning.fit(work, start, blocks))
        work.adopt_experiment()
        return work.ledger


def train(folder: Path, overrides: Overrides, progress: Progress | None = None) -> Ledger:
    from foamrl.pipeline import learning

    experiment = stored_experiment(folder, overrides, ("agent", "objective", *TRAINING_KEYS))
    with open_run(folder, experiment, progress) as work, learning.repeatable_torch(experiment):
        controller = learning.train(work)
        for entry in work.ledger.rounds:
            entry.chosen = False
        work.adopt_experiment()
        work.adopt_controller(controller, experiment.agent.learner)
        return work.ledger


def validate(
    folder: Path, overrides: Overrides, keep_case: bool, progress: Progress | None = None
) -> Results:
    sections = ("system", "hardware", "validation", "objective", "seed", "workers")
    with open_run(folder, stored_experiment(folder, overrides, sections), progress) as work:
        validation.check_can_validate(work)
        collection.set_up(work)
        return _conclude(work, keep_case)


def report(folder: Path) -> Path:
    from foamrl.report.page import write_report

    with open_run(folder, stored_experiment(folder, {}, ())) as work:
        write_report(work.folder, validation.load_results(folder), work.folder / REPORT)
    return folder / REPORT


def compare(paths: Collection[Path], figure: Path) -> dict[str, Results]:
    from foamrl.report.figures import comparison

    if figure.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{figure}: the figure must be a .png, .pdf or .svg file.")
    names = [path.absolute().name for path in paths]
    labels = names if len(set(names)) == len(names) else map(str, paths)
    runs = {label: validation.load_results(path) for label, path in zip(labels, paths, strict=True)}
    with atomic(figure) as draft:
        comparison(runs).savefig(draft, dpi=100)
    return runs


def _conclude(work: Run, keep_case: bool = False) -> Results:
    from foamrl.report.page import write_report

    results = validation.validate(work, keep_case)
    with work.task("Writing the report", None):
        write_report(work.folder, results, work.folder / results["folder"] / REPORT)
    return results
