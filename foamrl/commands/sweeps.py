"""One run for each combination of some settings."""

import logging
import math
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from rich.progress import Progress

from foamrl.commands import learning
from foamrl.commands.judging import validate_and_adopt
from foamrl.commands.settings import Overrides
from foamrl.config import Experiment, load_experiment
from foamrl.config.loading import name_for, parse_overrides
from foamrl.config.system import Recordings
from foamrl.errors import FoamrlError, InputError
from foamrl.report.summary import Results
from foamrl.runs.policies import Feedback
from foamrl.runs.records import ControllerRecord
from foamrl.runs.writing import open_run
from foamrl.stages.simulator import set_up
from foamrl.stages.validation import validate
from foamrl.storage import atomic

log = logging.getLogger(__name__)

MAX_RUNS = 1000
# Hidden, so that a pattern for the runs passes it over.
SHARED = ".shared"


def _values(assignment: str) -> tuple[str, list[Any]]:
    key, _, text = (part.strip() for part in assignment.partition("="))
    if not key or not text:
        raise InputError(f"--over takes key=a,b,..., not {assignment!r}.")
    listed = parse_overrides([f"{key}=[{text}]"])[key]
    if isinstance(listed, list):
        return key, listed
    return key, [parse_overrides([f"{key}={part}"])[key] for part in text.split(",")]


def plan_sweep(
    source: str, over: list[str], out: Path | None, overrides: Overrides, quick: bool
) -> dict[Path, Experiment]:
    """Each run's folder and experiment. All are validated before any is run."""
    axes = dict(map(_values, over))
    if (count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise InputError(f"The sweep has {count:,} runs; the limit is {MAX_RUNS:,}.")
    runs: dict[Path, Experiment] = {}
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        experiment = load_experiment(source, {**overrides, **chosen}, quick=quick)
        name = name_for("_".join(f"{key.rpartition('.')[2]}-{value}" for key, value in chosen.items()))
        folder = (out or Path("runs", f"{experiment.name}-sweep{'-quick' * quick}")) / name
        if runs.setdefault(folder, experiment) != experiment:
            raise InputError(f"Two runs of the sweep would share the folder {folder}.")
    return runs


def is_trade_off(runs: dict[Path, Experiment]) -> bool:
    """Whether the runs are of one live system and differ in their objective alone."""
    first, *others = runs.values()
    alike = all(other.model_copy(update={"objective": first.objective}) == first for other in others)
    return bool(others) and alike and not isinstance(first.system, Recordings)


def run_trade_off(runs: dict[Path, Experiment], progress: Progress | None = None) -> Path:
    """The rounds are for the least weights. Returns the figure."""
    from foamrl.report.choices import trade_off
    from foamrl.report.style import DPI
    from foamrl.stages.machine import repeatable_torch
    from foamrl.stages.trade_off import best_for_each

    def weight(place: Path) -> float:
        cost = runs[place].objective
        return cost.action + sum(
            abs(w) for part in (cost.linear, cost.absolute, cost.square) for w in part.values()
        )

    places, found = sorted(runs, key=weight), {}
    shared, first = places[0].with_name(SHARED), runs[places[0]]
    with open_run(shared, progress) as work, repeatable_torch(first), learning.learned(work, first) as both:
        simulator, record = both
        if not record.policy:
            raise InputError("The system has no actuator, so there is nothing to trade off.")
        experiments = [
            simulator.experiment.model_copy(update={"objective": runs[p].objective}) for p in places
        ]
        records = best_for_each(simulator, record, experiments)
        for place, experiment, record in zip(places, experiments, records, strict=True):
            results = validate(replace(simulator, experiment=experiment), work.add_controller(record))
            # Each run gets a folder that stands alone, and finds its episodes made.
            with open_run(place, progress) as own, set_up(own, experiment) as alone:
                _copy_missing(work.folder, own.folder, _files_of(record, results))
                own.take_times_of(work)
                found[place.name] = validate_and_adopt(alone, record)
    with atomic(figure := shared.with_name("trade-off.png")) as draft:
        trade_off({name: each for name, each in found.items() if each["validated"]}).savefig(draft, dpi=DPI)
    return figure


def _files_of(record: ControllerRecord, results: Results) -> list[str]:
    assert record.surrogate and isinstance(record.policy, Feedback)
    validated = [
        file for side in ("uncontrolled", "controlled") for file in results.get(side, {}).get("files", ())
    ]
    return [record.policy.file, record.surrogate.file, *record.data.spent, *validated]


def _copy_missing(source: Path, target: Path, files: list[str]) -> None:
    for file in (file for file in files if not (target / file).exists()):
        with atomic(target / file) as draft:
            shutil.copyfile(source / file, draft)


def run_sweep(runs: dict[Path, Experiment], progress: Progress) -> None:
    """A run that fails does not stop the others."""
    failed = []
    for folder, experiment in runs.items():
        log.info("Running %s", folder)
        try:
            learning.run(experiment, folder, progress=progress)
        except FoamrlError as error:
            failed.append(f"\n{folder}: {error}")
    if failed:
        raise FoamrlError(f"{len(failed)} of {len(runs)} runs failed.{''.join(failed)}")
