"""`run.json`: which files of a run folder are current. Paths are from the run folder."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from foamrl.errors import InputError
from foamrl.runs.policies import AnyPolicy
from foamrl.storage import FORMAT_VERSION, check_format, read_model, write_text

LEDGER = "run.json"


class Round(BaseModel):
    number: int
    real_time: float
    """Simulated time used up to and with this round's episodes."""
    predicted_return: float
    real_return: float
    steps: int | None = None
    """How many both returns are summed over. 0.1.0 did not record it."""
    score: float
    """How the controller was judged in the real system: higher is better."""
    errors: dict[str, float]
    """Of this round's surrogate on this round's episodes, which it had not seen."""
    chosen: bool = False


class _Versioned(BaseModel):
    format_version: int


class Ledger(BaseModel):
    format_version: int = FORMAT_VERSION
    method: str = ""
    """What made the controller: a learner, or a baseline."""
    given: bool = False
    """Whether the controller was made elsewhere."""
    system: str = ""
    """The key of the system that the episodes are from, where it is known."""
    excitation: list[str] = []
    on_policy: list[str] = []
    surrogate: str | None = None
    errors: dict[str, float] = {}
    controller: AnyPolicy | None = None
    learned_from: list[str] = []
    """The episodes that there were when the controller was made."""
    rounds: list[Round] = []
    seconds: dict[str, float] = {}
    """Wall time by stage, summed over every command run in this folder."""

    @property
    def episodes(self) -> list[str]:
        return [*self.excitation, *self.on_policy]

    def surrogate_in(self, folder: Path) -> str:
        """The current surrogate's file. `folder` is for the message if there is none."""
        if self.surrogate is None:
            raise InputError(f"{folder} has no surrogate yet. Run `foamrl fit` first.")
        return self.surrogate

    def save(self, folder: Path) -> None:
        write_text(folder / LEDGER, self.model_dump_json(indent=1))

    @staticmethod
    def exists_in(folder: Path) -> bool:
        return (folder / LEDGER).is_file()

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / LEDGER
        if not cls.exists_in(folder):
            raise InputError(f"{folder} is not a run folder: it has no {LEDGER}.")
        check_format(path, read_model(path, _Versioned).format_version)
        return read_model(path, cls)
