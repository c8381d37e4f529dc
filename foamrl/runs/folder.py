"""A run folder, as any process may read it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from foamrl.config import Experiment, load_experiment
from foamrl.config.loading import RESOLVED
from foamrl.data.episodes import open_episode
from foamrl.errors import InputError
from foamrl.report.summary import Results
from foamrl.runs import migration
from foamrl.runs.policies import AnyPolicy
from foamrl.runs.records import (
    LEDGER,
    LEDGER_VERSION,
    ControllerRecord,
    Data,
    Ledger,
    SurrogateRecord,
    settings_of,
)
from foamrl.runs.results import RESULTS, read_results, unvalidated_results, usage_of
from foamrl.storage import key_of, read_model
from foamrl.systems.episode import Episode


class _Versioned(BaseModel):
    format_version: int


def is_run(folder: Path) -> bool:
    return (folder / LEDGER).is_file()


class RunFolder:
    def __init__(self, folder: Path) -> None:
        if not is_run(folder):
            raise InputError(f"{folder} is not a run folder: it has no {LEDGER}.")
        self.folder = folder
        self._records: dict[str, ControllerRecord] = {}
        self._opened: dict[str, Episode] = {}
        self.version = read_model(folder / LEDGER, _Versioned).format_version
        if self.version == LEDGER_VERSION:
            self.ledger = read_model(folder / LEDGER, Ledger)
        elif self.version == 1:
            self.ledger, self._records = migration.from_version_1(folder)
        else:
            raise InputError(
                f"{folder / LEDGER} has format version {self.version}; "
                f"this foamrl reads up to version {LEDGER_VERSION}."
            )

    def experiment(self, overrides: Mapping[str, Any] | None = None) -> Experiment:
        """The settings that the next command starts from."""
        return load_experiment(self.folder, overrides)

    @property
    def edited(self) -> bool:
        """Whether someone else has changed those settings."""
        return key_of((self.folder / RESOLVED).read_text("utf-8")) != self.ledger.settings

    def load(self, files: Iterable[str]) -> list[Episode]:
        """Episodes whose snapshots are read when they are needed."""
        for file in (files := list(files)):
            if file not in self._opened:
                self._opened[file] = open_episode(self.folder / file)
        return [self._opened[file] for file in files]

    @property
    def surrogate(self) -> SurrogateRecord:
        if self.ledger.surrogate is None:
            raise InputError(f"{self.folder} has no surrogate yet. Run `foamrl fit` first.")
        return self.ledger.surrogate

    @property
    def numbers(self) -> range:
        return range(1, len(self.ledger.controllers) + 1)

    def number(self, wanted: int | None = None) -> int:
        """That of a controller that exists. The default is the current one."""
        if wanted is None and self.ledger.current:
            return self.ledger.current
        if wanted is None or not self.numbers:
            raise InputError(f"{self.folder} has no controller yet. Run `foamrl train` first.")
        if wanted not in self.numbers:
            raise InputError(f"{self.folder} has no controller {wanted}. It has 1 to {self.numbers[-1]}.")
        return wanted

    def controller(self, number: int | None = None) -> ControllerRecord:
        key = self.ledger.controllers[self.number(number) - 1]
        if key not in self._records:
            self._records[key] = read_model(self.record_file(key), ControllerRecord)
        return self._records[key]

    def record_file(self, key: str) -> Path:
        return self.folder / "controllers" / key / "record.json"

    def describe(
        self,
        policy: AnyPolicy | None,
        method: str,
        experiment: Experiment,
        data: Data,
        surrogate: SurrogateRecord | None = None,
        given: bool = False,
    ) -> ControllerRecord:
        """The settings of earlier stages are taken from their records, whatever the experiment now says."""
        files = data.spent
        episodes = dict(zip(files, self.load(files), strict=True))
        return ControllerRecord(
            policy=policy,
            method=method,
            given=given,
            experiment=settings_of(experiment) | data.settings | (surrogate.settings if surrogate else {}),
            data=data,
            surrogate=surrogate,
            usage=usage_of(episodes, experiment.objective),
        )

    def results(self, number: int | None = None) -> Results:
        """A controller's latest validation under its own conditions, or else what is known without one."""
        number = self.number(number)
        own = [entry for entry in self.ledger.validations if entry.controller == number and not entry.changes]
        if own:
            results = self.results_in(own[-1].folder)
        else:
            results = unvalidated_results(self.controller(number), number, self.ledger.seconds)
            results["folder"] = f"controllers/{self.ledger.controllers[number - 1]}"
        return results | ({"folder": "."} if number == self.ledger.current else {})

    def results_in(self, place: str) -> Results:
        (entry,) = (entry for entry in self.ledger.validations if entry.folder == place)
        results = migration.with_verdict(read_results(self.folder / place / RESULTS), self.folder)
        surrogate = self.controller(entry.controller).surrogate
        listed = {"number": entry.controller, "changes": entry.changes, "folder": place}
        return results | listed | {"surrogate": surrogate and surrogate.file}

    def all_results(self) -> list[Results]:
        """The latest of each controller under each set of conditions, its own first."""
        latest = {(entry.controller, key_of(entry.changes)): entry for entry in self.ledger.validations}
        others = [self.results_in(entry.folder) for entry in latest.values() if entry.changes]
        return sorted([*map(self.results, self.numbers), *others], key=lambda results: results["number"])


def find_results(path: Path) -> tuple[Path, list[Results]]:
    """The run folder and the validated results of `path`: a run, one of its validations, or their file."""
    if is_run(path):
        run = RunFolder(path)
        found = sorted(run.all_results(), key=lambda results: results["number"] != run.ledger.current)
        root = path
    else:
        file = (path if path.is_file() else path / RESULTS).absolute()
        results, root = read_results(file), next(filter(is_run, file.parents[:3]), file.parent)
        place = file.parent.relative_to(root).as_posix()
        if is_run(root) and any(entry.folder == place for entry in RunFolder(root).ledger.validations):
            results = RunFolder(root).results_in(place)
        found = [migration.with_verdict(results, root)]
    if not (found := [results for results in found if results["validated"]]):
        raise InputError(
            f"{path} is not validated, so it has no result to show. Run `foamrl validate` first."
        )
    return root, found
