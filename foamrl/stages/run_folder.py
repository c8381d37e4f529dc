"""A run folder while a command works in it."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rich.progress import Progress

from foamrl.config import Experiment, load_experiment
from foamrl.config.loading import RESOLVED, to_toml
from foamrl.data.episodes import open_episode
from foamrl.errors import InputError
from foamrl.execution.executor import Executor
from foamrl.execution.jobs import Job
from foamrl.foam.folders import check_outside_cases
from foamrl.report.summary import FIGURES, REPORT
from foamrl.runs.ledger import LEDGER, Ledger
from foamrl.runs.policies import AnyPolicy
from foamrl.storage import exclusive, remove_drafts, write_text
from foamrl.systems.episode import Episode
from foamrl.systems.live import LiveSystem

RESULTS = "results.json"
SHOWN_FAILURES = 3


class Run:
    # Only once the system has been set up.
    live: LiveSystem
    executor: Executor

    def __init__(self, folder: Path, experiment: Experiment, progress: Progress, held: ExitStack) -> None:
        self.folder, self.experiment, self.progress, self.held = folder, experiment, progress, held
        self.ledger = Ledger.load(folder) if Ledger.exists_in(folder) else Ledger()
        self._opened: dict[str, Episode] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, and record what it leaves."""
        began = time.perf_counter()
        try:
            yield
        finally:
            self.ledger.seconds[name] = self.ledger.seconds.get(name, 0) + time.perf_counter() - began
            self.ledger.save(self.folder)

    @contextmanager
    def task(self, description: str, total: int | None) -> Iterator[Callable[..., None]]:
        """A progress bar. What is yielded moves it one step on, or to the step that it is given."""

        def move(done: int | None = None) -> None:
            self.progress.update(task, advance=1, completed=done)

        task = self.progress.add_task(description, total=total)
        try:
            yield move
        finally:
            self.progress.remove_task(task)

    def simulate(self, description: str, jobs: list[Job]) -> list[str]:
        """The episode files of the jobs. Those that exist already are not run again."""
        with self.task(description, sum(job.steps for job in jobs)) as move:
            failures = self.executor.run(jobs, move)
        if failures:
            shown = list(failures.items())[:SHOWN_FAILURES]
            causes = "".join(f"\n{file}: {error}" for file, error in shown)
            raise type(shown[0][1])(
                f"{len(failures)} of {len(jobs)} episodes failed. The others are kept.{causes}"
            )
        return [job.file for job in jobs]

    def load(self, files: list[str]) -> list[Episode]:
        """Episodes whose snapshots are read when they are needed."""
        for file in files:
            if file not in self._opened:
                self._opened[file] = open_episode(self.folder / file)
        return [self._opened[file] for file in files]

    @property
    def surrogate(self) -> str:
        return self.ledger.surrogate_in(self.folder)

    def adopt_experiment(self) -> None:
        write_text(self.folder / RESOLVED, to_toml(self.experiment))

    def adopt_controller(self, controller: AnyPolicy | None, method: str = "") -> None:
        """Make a controller current. Results of the one before stay under `validation/` alone."""
        for name in (RESULTS, REPORT):
            (self.folder / name).unlink(missing_ok=True)
        shutil.rmtree(self.folder / FIGURES, ignore_errors=True)
        self.ledger.controller, self.ledger.method = controller, method
        self.ledger.learned_from = self.ledger.episodes
        self.ledger.save(self.folder)

    def start_afresh(self, system: str) -> None:
        """Forget which files are current. None is deleted, so any that are asked for again are reused."""
        self.ledger = Ledger(system=system, seconds=self.ledger.seconds)
        self.adopt_controller(None)
        self.adopt_experiment()


def default_folder(experiment: Experiment, *marks: str) -> Path:
    """`runs/NAME`, marked so that a smoke run, a baseline or another seed does not displace the main run."""
    seed = f"seed{experiment.seed}" if experiment.seed else ""
    return Path("runs", "-".join(filter(None, [experiment.name, *marks, seed])))


@contextmanager
def open_run(folder: Path, experiment: Experiment, progress: Progress | None = None) -> Iterator[Run]:
    folder = folder.absolute()
    taken = [name for name in (RESOLVED, RESULTS, REPORT, FIGURES) if (folder / name).exists()]
    if taken and not Ledger.exists_in(folder):
        raise InputError(f"{folder} is not a run folder, and its {taken[0]} would be overwritten.")
    check_outside_cases(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder / LEDGER, 0), ExitStack() as held:
        remove_drafts(folder)
        yield Run(folder, experiment, progress or Progress(disable=True), held)


def stored_experiment(folder: Path, overrides: Mapping[str, Any], sections: tuple[str, ...]) -> Experiment:
    """The experiment of an existing run, with overrides of those sections that the command acts on."""
    Ledger.load(folder)
    experiment = load_experiment(folder, overrides)
    for key in overrides:
        if key.partition(".")[0] not in sections:
            raise InputError(f"{key} has no effect on this command, which takes: {', '.join(sections)}.")
    return experiment
