"""The `study` command."""

from collections.abc import Sequence
from pathlib import Path

from rich.progress import Progress

from foamrl.commands.settings import FIT_KEYS, Overrides, stored_experiment
from foamrl.errors import InputError
from foamrl.report.summary import Table
from foamrl.runs.folder import RunFolder
from foamrl.runs.writing import open_run
from foamrl.stages.holdout import split_episodes
from foamrl.stages.machine import device_of, repeatable_torch
from foamrl.storage import atomic, key_of
from foamrl.studies.bench import Bench
from foamrl.studies.placements import actions, scalars
from foamrl.studies.reduction import reduction
from foamrl.systems.episode import Episode

STUDIES = ("reduction", "actions", "scalars")


def run_study(
    name: str,
    folders: Sequence[Path],
    sizes: Sequence[int],
    overrides: Overrides,
    progress: Progress | None = None,
) -> tuple[dict[str, Table], Path]:
    """On all the folders' episodes, with the first one's settings. Returns the tables and their folder."""
    if name not in STUDIES:
        raise InputError(f"There is no study {name!r}. Choose from: {', '.join(STUDIES)}.")
    experiment = stored_experiment(folders[0], overrides, FIT_KEYS)
    train, test, files = list[Episode](), list[Episode](), list[str]()
    for folder in folders:
        source = RunFolder(folder)
        data = source.ledger.data
        fitted, held_out = split_episodes(source, data, experiment, experiment.surrogate.dynamics.warm_up)
        train, test, files = train + fitted, test + held_out, [*files, *data.episodes]
        ours, theirs = (episode.spec for episode in (train[0], train[-1]))
        if any(getattr(ours, key) != getattr(theirs, key) for key in ("field", "quantities", "known")) or (
            ours.parameters.keys() != theirs.parameters.keys()
        ):
            raise InputError(f"{folder} has another grid, or other quantities or actions, than {folders[0]}.")

    with (
        open_run(folders[0], progress) as run,
        repeatable_torch(experiment),
        run.task("Studying", None) as tick,
    ):
        bench = Bench(experiment, train, test, device_of(experiment), tick)
        if name == "reduction":
            outcome = reduction(bench, sizes)
        else:
            outcome = actions(bench) if name == "actions" else scalars(bench, train, test)
        place = (
            folders[0] / "studies" / f"{name}-{key_of(files, sizes, experiment.surrogate, experiment.seed)}"
        )
        with atomic(place) as draft:
            draft.mkdir()
            text = "\n".join(f"{title}\n\n{table.markdown()}" for title, table in outcome.tables.items())
            (draft / "tables.md").write_text(text, encoding="utf-8")
            for title, figure in outcome.figures.items():
                figure.savefig(draft / f"{title}.png", dpi=120)
    return outcome.tables, place
