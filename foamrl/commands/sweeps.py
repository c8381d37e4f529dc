"""One run for each combination of some settings."""

import logging
import math
from itertools import product
from pathlib import Path
from typing import Any

from rich.progress import Progress

from foamrl.commands import learning
from foamrl.commands.settings import Overrides
from foamrl.config import Experiment, load_experiment
from foamrl.config.loading import name_for, parse_overrides
from foamrl.errors import FoamrlError, InputError

log = logging.getLogger(__name__)

MAX_RUNS = 1000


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
