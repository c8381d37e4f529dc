"""Read an experiment from a built-in name, a TOML file or a run folder, and apply overrides."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, get_args

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from foamrl.config.experiment import SYSTEMS, Experiment, kind_of
from foamrl.config.flow import DRAFT_CHOICES
from foamrl.config.system import CASES
from foamrl.config.upgrades import is_of_version_1, upgraded, without_removed
from foamrl.errors import InputError

RESOLVED = "experiment.toml"
MAX_FILE_BYTES = 10**6

QUICK_SYSTEMS: dict[str | None, Any] = {
    "case": {"system": {"mesh": "coarse"}},
    # Validation runs on the case's own settings, however slow they are.
    "folder": {
        "system": {"spin_up": 20},
        "validation": {"episodes": 1, "duration": "3 periods", "window": "2 periods"},
    },
}

Table = dict[str, Any]
Source = str | Path | Experiment


def builtin_experiments() -> dict[str, Path]:
    return {
        path.stem: path
        for path in sorted(CASES.glob("*/*.toml"), key=lambda path: path.stem)
        if path.parent.name != "base"
    }


def load_experiment(
    source: Source | Table, overrides: Mapping[str, Any] | None = None, *, quick: bool = False
) -> Experiment:
    """`overrides` maps dotted keys, such as `system.reynolds`, to values. It wins over `quick`."""
    if isinstance(source, str | Path):
        table = _read_source(source)
    else:
        table = source.model_dump() if isinstance(source, Experiment) else dict(source)
    own_quick = table.pop("quick", {})
    if quick:
        table = _merge(table, read_table(CASES / "base" / "quick.toml"))
        table = _merge(table, QUICK_SYSTEMS.get(kind_of(table.get("system")), {}))
        table = _merge(table, own_quick)
    for key, value in (overrides or {}).items():
        table = _merge(table, reduce(lambda inner, part: {part: inner}, reversed(key.split(".")), value))
    try:
        return Experiment.model_validate(table)
    except ValidationError as error:
        problems = "\n".join(f"  {_explain(problem, table)}" for problem in error.errors()[:10])
        raise InputError(f"The experiment is not valid:\n{problems}") from None


def parse_overrides(assignments: Iterable[str]) -> Table:
    """Read `key=value` texts. A value is TOML, or else plain text."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise InputError(f"--set takes key=value, not {assignment!r}.")
        try:
            (overrides[key],) = tomllib.loads(f"value = {text}").values()
        except ValueError:
            overrides[key] = text
    return overrides


def to_toml(experiment: Experiment) -> str:
    return tomli_w.dumps(experiment.model_dump(mode="json", exclude_none=True))


def settings(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every dotted key of a section, with those of its sections and lists of tables, but not the system's."""
    for name, field in model.model_fields.items():
        yield prefix + name, field
        if (section := section_of(field)) and name != "system":
            yield from settings(section, f"{prefix}{name}.")


def section_of(field: FieldInfo) -> type[BaseModel] | None:
    kinds: tuple[Any, ...] = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if kind and hasattr(kind, "model_fields")), None)


def _read_source(source: str | Path) -> Table:
    builtins = builtin_experiments()
    path = builtins.get(source, Path(source)) if isinstance(source, str) else source
    if (path / "system" / "controlDict").exists():
        raise InputError(f"{path} is an OpenFOAM case. `foamrl init` writes an experiment for it.")
    if path.is_dir():
        path /= RESOLVED
    if not path.is_file():
        raise InputError(f"{path} does not exist. The built-in experiments are: {', '.join(builtins)}.")
    table = {"name": name_for(path.stem), **read_table(path)}
    if path.name == RESOLVED and is_of_version_1(path.parent):
        table = without_removed(upgraded(table))
    if isinstance(system := table.get("system"), dict):
        _anchor_paths(system, path.parent)
    if "base" not in table:
        if not kind_of(system):
            raise InputError(
                f'{path} names no case. Begin it with base = "cylinder" to build on that one, '
                f"or give [system] one of: {', '.join(SYSTEMS)}."
            )
        if kind_of(system) == "environment":
            return _merge(read_table(CASES / "base" / "environment.toml"), table)
        return table
    base = str(table.pop("base")).lower()
    if base not in builtins:
        raise InputError(f"{path}: base {base!r} is not one of: {', '.join(builtins)}.")
    under = _read_source(base)
    if kind_of(system) not in (None, kind_of(under["system"])):
        # Another kind of system takes only the base's ways of learning.
        under = {key: value for key, value in under.items() if key not in ("system", "quick")}
    return _merge(under, table)


def name_for(text: str) -> str:
    """`text` as an experiment's name."""
    return re.sub(r"^(?=[^A-Za-z_])|[^\w.-]", "_", text, flags=re.ASCII)[:80]


def _anchor_paths(system: Table, folder: Path) -> None:
    def anchored(value: Any) -> Any:
        return str(folder / Path(value).expanduser()) if isinstance(value, str) and value else value

    if "folder" in system:
        system["folder"] = anchored(system["folder"])
    if str(system.get("draft", "auto")).lower() not in DRAFT_CHOICES:
        system["draft"] = anchored(system["draft"])
    if "sources" in system:
        sources = system["sources"]
        system["sources"] = list(map(anchored, sources if isinstance(sources, list) else [sources]))


def read_table(path: Path) -> Table:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than 1 MB, the limit for an experiment file.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


def _merge(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return {**under, **{key: _merge(under.get(key), value) for key, value in over.items()}}


def _explain(problem: ErrorDetails, table: Table) -> str:
    place = list(problem["loc"])
    if place[:1] == ["system"]:
        # pydantic names the kind of system next.
        del place[1:2]
    key = ".".join(map(str, place))
    if problem["type"] == "extra_forbidden":
        system = SYSTEMS[kind_of(table.get("system")) or "case"]
        known = dict([*settings(Experiment), *settings(system, "system.")])
        return f"unknown key {key!r}; did you mean {_nearest(key, known)!r}?"
    message = problem["msg"].removeprefix("Value error, ")
    if not key:
        return message
    given = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r:.60})"
    return f"{key}: {message}{given}"


def _nearest(key: str, known: Iterable[str]) -> str:
    def likeness(one: str, other: str) -> float:
        return difflib.SequenceMatcher(None, one.lower(), other).ratio()

    # The last part counts most, so that a key in the wrong section is found.
    leaf = key.rpartition(".")[2]
    return max(known, key=lambda k: likeness(key, k) + 2 * likeness(leaf, k.rpartition(".")[2]))
