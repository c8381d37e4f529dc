"""A run folder while one command works in it. Records are only ever added."""

import logging
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.progress import Progress

from foamrl.config import Experiment
from foamrl.config.loading import RESOLVED, to_toml
from foamrl.errors import InputError
from foamrl.foam.folders import check_outside_cases
from foamrl.pace import Reminder
from foamrl.report.summary import EXPLANATION, FIGURES, MATRICES, REPORT, Results
from foamrl.runs.folder import RunFolder, is_run
from foamrl.runs.records import (
    LEDGER,
    LEDGER_VERSION,
    ControllerRecord,
    Data,
    Ledger,
    SurrogateRecord,
    ValidationRecord,
)
from foamrl.runs.results import RESULTS, read_results, save_results
from foamrl.storage import exclusive, key_of, remove_drafts, write_text

log = logging.getLogger(__name__)


class OpenRun(RunFolder):
    def __init__(self, folder: Path, progress: Progress) -> None:
        super().__init__(folder)
        self._progress = progress
        if self.version != LEDGER_VERSION:
            for record in self._records.values():
                self._save_record(record)
            if (folder / RESOLVED).exists():
                write_text(folder / RESOLVED, to_toml(self.experiment()))
            self._update()
        # A command that was killed may have left the files at the top behind the ledger.
        self._show_current()

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            seconds = self.ledger.seconds
            self._update(seconds=seconds | {stage: seconds.get(stage, 0) + time.perf_counter() - began})

    def take_times_of(self, source: RunFolder) -> None:
        """For a folder whose work was done in another."""
        ours, theirs = self.ledger.seconds, source.ledger.seconds
        self._update(seconds=ours | {stage: max(time, ours.get(stage, 0)) for stage, time in theirs.items()})

    @contextmanager
    def task(self, description: str, total: int | None) -> Iterator[Callable[..., None]]:
        """A progress bar. What is yielded moves it one step on, or to the step that it is given."""

        reached = 0

        def move(done: int | None = None) -> None:
            nonlocal reached
            reached = reached + 1 if done is None else done
            self._progress.update(task, completed=reached)
            remind(reached / total if total else 0)

        def note(line: str) -> None:
            log.info(line)
            with (self.folder / "progress.log").open("a") as file:
                file.write(f"{time.strftime('%F %T')} {line}\n")

        task, remind = self._progress.add_task(description, total=total), Reminder(description, note)
        try:
            yield move
        finally:
            self._progress.remove_task(task)

    def add_controller(self, record: ControllerRecord) -> int:
        """Returns its number. It does not become current."""
        if record.key not in self.ledger.controllers:
            self._save_record(record)
            self._update(controllers=(*self.ledger.controllers, record.key))
        return self.ledger.controllers.index(record.key) + 1

    def add_validation(self, results: Results) -> None:
        save_results(self.folder / results["folder"], results)
        entry = ValidationRecord(
            controller=results["number"], folder=results["folder"], changes=results["changes"]
        )
        earlier = (other for other in self.ledger.validations if other.folder != entry.folder)
        self._update(validations=(*earlier, entry))
        self._show_current()

    def point_to(
        self, experiment: Experiment, data: Data, surrogate: SurrogateRecord | None, current: int | None
    ) -> None:
        """Say what the next command starts from. A surrogate goes only with the episodes that it is of."""
        if surrogate and not (surrogate.file and set(surrogate.episodes) <= set(data.episodes)):
            surrogate = None
        text = to_toml(experiment)
        write_text(self.folder / RESOLVED, text)
        self._update(settings=key_of(text), data=data, surrogate=surrogate, current=current)
        self._show_current()

    def use(self, number: int, experiment: Experiment | None = None) -> None:
        """Make a controller current, with its episodes, its surrogate and, by default, its settings."""
        record = self.controller(number)
        self.point_to(experiment or record.restored(), record.data, record.surrogate, number)

    def _save_record(self, record: ControllerRecord) -> None:
        write_text(self.record_file(record.key), record.model_dump_json(indent=1))

    def _update(self, **changes: object) -> None:
        ledger = self.ledger.model_copy(update=changes)
        write_text(self.folder / LEDGER, ledger.model_dump_json(indent=1))
        self.ledger = ledger

    def _show_current(self) -> None:
        """The results at the top are a copy of the current controller's, and the report there is of those."""

        def subject(results: Results) -> list[object]:
            return [
                results.get("controller"),
                results.get("conditions"),
                results.get("controlled", {}).get("files"),
            ]

        if not self.ledger.current:
            return
        results, shown = self.results(), {}
        with suppress(InputError):
            shown = read_results(self.folder / RESULTS)
        if subject(shown) != subject(results):
            for name in (REPORT, EXPLANATION, MATRICES):
                (self.folder / name).unlink(missing_ok=True)
            shutil.rmtree(self.folder / FIGURES, ignore_errors=True)
        if shown != results:
            save_results(self.folder, results)


@contextmanager
def open_run(folder: Path, progress: Progress | None = None) -> Iterator[OpenRun]:
    """Makes the folder if need be, and keeps other processes out of it."""
    folder = folder.absolute()
    taken = [name for name in (RESOLVED, RESULTS, REPORT, FIGURES) if (folder / name).exists()]
    if taken and not is_run(folder):
        raise InputError(f"{folder} is not a run folder, and its {taken[0]} would be overwritten.")
    check_outside_cases(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder / LEDGER, 0):
        remove_drafts(folder)
        if not is_run(folder):
            write_text(folder / LEDGER, Ledger().model_dump_json())
        yield OpenRun(folder, progress or Progress(disable=True))
