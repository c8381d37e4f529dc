"""Read an experiment from a built-in name, a TOML file or a run folder, and apply overrides."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from foamrl.config.experiment import Experiment
from foamrl.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel has the cases inside the package, a checkout beside it.
CASES = _PACKAGE / "cases" if (_PACKAGE / "cases").is_dir() else _PACKAGE.parent / "cases"
RESOLVED = "experiment.toml"
MAX_FILE_BYTES = 10**6

Table = dict[str, Any]
Source = str | Path | Experiment


def builtin_experiments() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CASES.glob("*/*.toml")) if path.parent.name != "base"}


def load_experiment(
    source: Source, overrides: Mapping[str, Any] | None = None, *, quick: bool = False
) -> Experiment:
    """`overrides` maps dotted keys, such as `system.reynolds`, to values. It wins over `quick`."""
    table = source.model_dump() if isinstance(source, Experiment) else _read_source(source)
    if quick:
        table = _merge(table, _read(CASES / "base" / "quick.toml"))
    for key, value in (overrides or {}).items():
        table = _merge(table, reduce(lambda inner, part: {part: inner}, reversed(key.split(".")), value))
    try:
        return Experiment.model_validate(table)
    except ValidationError as error:
        problems = "\n".join(f"  {_explain(problem)}" for problem in error.errors()[:10])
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
    return tomli_w.dumps(experiment.model_dump(mode="json"))


def settings(model: type[BaseModel] = Experiment, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every dotted key of the schema, sections included."""
    for name, field in model.model_fields.items():
        yield prefix + name, field
        if hasattr(field.annotation, "model_fields"):
            yield from settings(field.annotation, f"{prefix}{name}.")  # type: ignore[arg-type]


def _read_source(source: str | Path) -> Table:
    builtins = builtin_experiments()
    path = builtins.get(source, Path(source)) if isinstance(source, str) else source
    if path.is_dir():
        path /= RESOLVED
    if not path.is_file():
        raise InputError(f"{path} does not exist. The built-in experiments are: {', '.join(builtins)}.")
    table = {"name": re.sub(r"^(?=[^A-Za-z_])|[^\w.-]", "_", path.stem, flags=re.ASCII), **_read(path)}
    if "base" not in table:
        if not isinstance(table.get("system"), dict) or "case" not in table["system"]:
            raise InputError(f'{path} names no case. Begin it with base = "cylinder" to build on that one.')
        return table
    base = str(table.pop("base"))
    if base not in builtins:
        raise InputError(f"{path}: base {base!r} is not one of: {', '.join(builtins)}.")
    return _merge(_read_source(base), table)


def _read(path: Path) -> Table:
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


def _explain(problem: ErrorDetails) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key!r}; did you mean {_nearest(key)!r}?"
    message = problem["msg"].removeprefix("Value error, ")
    if not key:
        return message
    given = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r:.60})"
    return f"{key}: {message}{given}"


def _nearest(key: str) -> str:
    def likeness(one: str, other: str) -> float:
        return difflib.SequenceMatcher(None, one.lower(), other).ratio()

    # The last part counts most, so that a key in the wrong section is found.
    leaf = key.rpartition(".")[2]
    return max(dict(settings()), key=lambda k: likeness(key, k) + 2 * likeness(leaf, k.rpartition(".")[2]))
