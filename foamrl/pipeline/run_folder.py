"""A run folder while a command works in it."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.progress import Progress

from foamrl.config import Experiment, load_experiment
from foamrl.config.loading import RESOLVED, to_toml
from foamrl.data.episodes import load_episode
from foamrl.errors import InputError
from foamrl.pipeline.executor import LocalExecutor
from foamrl.pipeline.jobs import Feedback, Job, Swing
from foamrl.pipeline.ledger import LEDGER, Ledger
from foamrl.storage import exclusive, write_text
from foamrl.systems.episode import Episode

RESULTS = "results.json"
REPORT = "report.html"


@dataclass
class Run:
    folder: Path
    experiment: Experiment
    ledger: Ledger
    executor: LocalExecutor
    progress: Progress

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
            self.executor.run(jobs, move)
        return [job.file for job in jobs]

    def load(self, files: list[str]) -> list[Episode]:
        return [load_episode(self.folder / file) for file in files]

    def adopt_experiment(self) -> None:
        write_text(self.folder / RESOLVED, to_toml(self.experiment))

    def adopt_controller(self, controller: Feedback | Swing | None, method: str = "") -> None:
        """Make a controller current. Results of the one before stay under `validation/` alone."""
        for name in (RESULTS, REPORT):
            (self.folder / name).unlink(missing_ok=True)
        self.ledger.controller, self.ledger.method = controller, method
        self.ledger.learned_from = self.ledger.episodes
        self.ledger.save(self.folder)

    def start_afresh(self) -> None:
        """Forget which files are current. None is deleted, so any that are asked for again are reused."""
        self.ledger = Ledger(seconds=self.ledger.seconds)
        self.adopt_controller(None)
        self.adopt_experiment()


def default_folder(experiment: Experiment, *marks: str) -> Path:
    """`runs/NAME`, marked so that a smoke run, a baseline or another seed does not displace the main run."""
    seed = f"seed{experiment.seed}" if experiment.seed else ""
    return Path("runs", "-".join(filter(None, [experiment.name, *marks, seed])))


@contextmanager
def open_run(folder: Path, experiment: Experiment, progress: Progress | None = None) -> Iterator[Run]:
    folder = folder.absolute()
    known = Ledger.exists_in(folder)
    if not known and (taken := [name for name in (RESOLVED, RESULTS, REPORT) if (folder / name).exists()]):
        raise InputError(f"{folder} is not a run folder, and its {taken[0]} would be overwritten.")
    if (folder / "system" / "controlDict").exists():
        raise InputError(f"{folder} is an OpenFOAM case. Choose another folder for the run.")
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder / LEDGER, 0), closing(LocalExecutor(folder, experiment.workers)) as executor:
        ledger = Ledger.load(folder) if Ledger.exists_in(folder) else Ledger()
        yield Run(folder, experiment, ledger, executor, progress or Progress(disable=True))


def stored_experiment(folder: Path, overrides: Mapping[str, Any], sections: tuple[str, ...]) -> Experiment:
    """The experiment of an existing run, with overrides of those sections that the command acts on."""
    Ledger.load(folder)
    experiment = load_experiment(folder, overrides)
    for key in overrides:
        if key.partition(".")[0] not in sections:
            raise InputError(f"{key} has no effect on this command, which takes: {', '.join(sections)}.")
    return experiment
