"""Read run folders and results of format version 1, which foamrl 0.2.0 wrote."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from foamrl.config import Objective
from foamrl.config.experiment import Validation
from foamrl.config.loading import RESOLVED, read_table
from foamrl.config.upgrades import upgraded
from foamrl.data.episodes import open_episode
from foamrl.errors import InputError
from foamrl.report.summary import NOT_VALIDATED, Results
from foamrl.runs.policies import AnyPolicy
from foamrl.runs.records import (
    LEDGER,
    ControllerRecord,
    Data,
    Ledger,
    Round,
    Settings,
    SurrogateRecord,
    ValidationRecord,
    changes,
)
from foamrl.runs.results import RESULTS, comparison, read_results, usage_of
from foamrl.runs.verdict import judge
from foamrl.storage import read_model

USAGE = ("real_steps", "real_time", "time_unit", "training", "versions")


class _Ledger(BaseModel):
    method: str
    given: bool
    excitation: tuple[str, ...]
    on_policy: tuple[str, ...]
    surrogate: str | None
    errors: dict[str, float]
    controller: AnyPolicy | None
    learned_from: tuple[str, ...]
    rounds: tuple[Round, ...]
    seconds: dict[str, float]


def from_version_1(folder: Path) -> tuple[Ledger, dict[str, ControllerRecord]]:
    """The ledger, and the records by key. Controllers that had been replaced are found by their results."""
    old, toml = read_model(folder / LEDGER, _Ledger), folder / RESOLVED
    if not toml.exists():
        return Ledger(seconds=old.seconds), {}
    settings = upgraded(read_table(toml))
    data = _data((*old.excitation, *old.on_policy), settings, old.rounds)
    surrogate = _surrogate(old.surrogate, data, settings, old.errors) if old.surrogate else None

    stored = {path.parent: read_results(path) for path in folder.glob(f"validation/*/{RESULTS}")}
    current = old.controller and old.controller.model_dump(exclude={"past"})
    records: dict[str, ControllerRecord] = {}
    by_policy: dict[str, ControllerRecord] = {}
    validations = []
    # Own conditions first, since those describe the controller. Wall time only ever grew.
    for place, results in sorted(stored.items(), key=lambda s: (s[1]["folder"] != ".", s[1]["wall_seconds"])):
        label, own = str(results["controller"]), results["folder"] == "."
        made = upgraded(settings | {"seed": results["seed"]} | results["conditions"] | results["learning"])
        if own or label not in by_policy:
            its_own = settings if not own and results["controller"] == current else made
            by_policy[label] = _record(results, its_own, surrogate)
        record = records.setdefault(by_policy[label].key, by_policy[label])
        differences = changes(record.conditions, {name: made[name] for name in record.conditions})
        number, name = list(records).index(record.key) + 1, f"validation/{place.name}"
        validations.append(ValidationRecord(controller=number, folder=name, changes=differences))

    if current and str(current) not in by_policy:
        by_policy[str(current)] = record = ControllerRecord(
            policy=old.controller,
            method=old.method,
            given=old.given,
            experiment=settings,
            data=_data(old.learned_from, settings, old.rounds),
            surrogate=surrogate,
            usage=_usage(folder, old.learned_from, settings),
        )
        records[record.key] = record
    ledger = Ledger(
        controllers=tuple(records),
        validations=tuple(validations),
        current=list(records).index(by_policy[str(current)].key) + 1 if current else None,
        data=data,
        surrogate=surrogate,
        seconds=old.seconds,
    )
    return ledger, records


def _data(files: tuple[str, ...], settings: Settings, rounds: Any) -> Data:
    first = ("episodes/excitation-", "episodes/imported-")
    return Data(
        excitation=tuple(file for file in files if file.startswith(first)),
        on_policy=tuple(file for file in files if not file.startswith(first)),
        settings={name: settings[name] for name in ("collect", "rounds") if name in settings},
        rounds=rounds,
    )


def _surrogate(file: str, data: Data, settings: Settings, errors: dict[str, float]) -> SurrogateRecord:
    made_by = {"surrogate": settings.get("surrogate", {})}
    return SurrogateRecord(file=file, episodes=data.episodes, settings=made_by, errors=errors)


def _record(results: Results, settings: Settings, latest: SurrogateRecord | None) -> ControllerRecord:
    data = _data(tuple(entry["file"] for entry in results["training"]), settings, results["rounds"])
    # Only the latest surrogate's file was listed. Its errors tell whether it is this controller's.
    errors = results["surrogate_errors"]
    file = latest.file if latest and latest.errors == errors else ""
    return ControllerRecord(
        policy=results["controller"],
        method=results["method"],
        given=results["given"],
        experiment=settings,
        data=data,
        surrogate=_surrogate(file, data, settings, errors) if errors else None,
        usage={"divergences": [], **{key: results[key] for key in USAGE}},
    )


def _usage(folder: Path, files: tuple[str, ...], settings: Settings) -> dict[str, Any]:
    # A Python objective is known only to the process that was given it.
    objective = Objective.model_validate(settings["objective"] | {"function": ""})
    return usage_of({file: open_episode(folder / file) for file in files}, objective)


def with_verdict(results: Results, folder: Path) -> Results:
    """Results that have none get it from their episodes or, failing that, from their figures alone."""
    if "verdict" in results:
        return results
    results = {"number": None, "changes": {}, "divergences": [], "surrogate": None} | results
    if not results["validated"]:
        return results | {"verdict": NOT_VALIDATED, "settled": False}
    conditions, sides = results["conditions"], (results["uncontrolled"], results["controlled"])
    objective, config = Objective.model_validate(conditions["objective"]), conditions["validation"]
    try:
        still, controlled = ({file: open_episode(folder / file) for file in side["files"]} for side in sides)
        return results | comparison(still, controlled, objective, Validation.model_validate(config))
    except InputError:
        for figures in (figures for side in sides for figures in side["episodes"]):
            figures |= {"reward_error": figures["reward_std"] / 2, "reward_drift": 0, "reward_scatter": 0}
        settled = sides[1]["settling_time"] <= config["duration"] - config["window"]
        return results | judge(*sides) | {"settled": settled}
