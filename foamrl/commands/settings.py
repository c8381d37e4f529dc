"""From a command's arguments to its experiment and its run folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foamrl.config import Experiment, Source, load_experiment
from foamrl.errors import InputError
from foamrl.runs.folder import RunFolder, is_run

Overrides = Mapping[str, Any]
# Where episodes run has no effect on them.
PLACE_KEYS = ("workers", "executor", "retries", "slurm")
TRAINING_KEYS = ("seed", "device", "threads", "hardware", "slurm")
FIT_KEYS = ("surrogate", *TRAINING_KEYS)
TRAIN_KEYS = ("agent", "objective", *TRAINING_KEYS)


def resolve(
    source: Source,
    out: str | Path | None,
    seed: int | None,
    overrides: Overrides | None,
    quick: bool,
    mark: str = "",
) -> tuple[Experiment, Path]:
    """The experiment and its folder.

    The default folder is marked, so that a smoke run, a baseline or another seed does not displace the
    main run. A run folder that is given as the experiment is gone on in, except by a smoke run.
    """
    overrides = {**(overrides or {}), **({} if seed is None else {"seed": seed})}
    experiment = load_experiment(source, overrides, quick=quick)
    if out:
        return experiment, Path(out)
    if not mark and not isinstance(source, Experiment) and is_run(folder := Path(source)):
        return experiment, Path(f"{folder.resolve()}-quick") if quick else folder
    marks = [
        experiment.name,
        mark,
        "quick" if quick else "",
        f"seed{experiment.seed}" if experiment.seed else "",
    ]
    return experiment, Path("runs", "-".join(filter(None, marks)))


def check_keys(overrides: Overrides, sections: tuple[str, ...]) -> None:
    for key in overrides:
        if key.partition(".")[0] not in sections:
            raise InputError(f"{key} has no effect on this command, which takes: {', '.join(sections)}.")


def stored_experiment(folder: Path, overrides: Overrides, sections: tuple[str, ...]) -> Experiment:
    """The experiment of an existing run, with overrides of those sections that the command acts on."""
    experiment = RunFolder(folder).experiment(overrides)
    check_keys(overrides, sections)
    return experiment
