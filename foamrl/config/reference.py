"""Every setting with its default and its meaning, from the schema."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tomli_w
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from foamrl.config import BuiltinFlow, Experiment, Flow, OwnFlow
from foamrl.config.loading import section_of, settings
from foamrl.config.system import Environment, Equation, Recordings
from foamrl.config.times import Periods
from foamrl.errors import InputError

GROUPS: dict[str, type[BaseModel]] = {
    "Any flow": Flow,
    "A built-in flow": BuiltinFlow,
    "Your own case": OwnFlow,
    "An equation": Equation,
    "A Gymnasium environment": Environment,
    "Recorded data": Recordings,
    "Every experiment": Experiment,
}


class Setting(NamedTuple):
    group: str
    key: str
    default: str
    """As TOML, or "(required)". Empty where the meaning says what it is."""
    meaning: str


def _written(value: Any) -> str:
    if isinstance(value, Periods):
        return f'"{value:g} periods"'
    if isinstance(value, tuple):
        return f"[{', '.join(map(_written, value))}]"
    return "{}" if value == {} else tomli_w.dumps({"v": to_jsonable_python(value)})[4:].strip()


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "(required)"
    return "" if field.default is None or section_of(field) else _written(field.default)


def _meaning(model: Any, key: str) -> str:
    """A section that only changes a default leaves the meaning to its base class."""
    *path, name = key.split(".")
    for part in path:
        model = section_of(model.model_fields[part])
    fields = (getattr(base, "model_fields", {}).get(name) for base in model.__mro__)
    return next((field.description for field in fields if field and field.description), "")


def _all_settings() -> Iterator[Setting]:
    for group, model in GROUPS.items():
        prefix = "" if model is Experiment else "system."
        elsewhere = {"system", *(Flow.model_fields if model in (BuiltinFlow, OwnFlow) else ())}
        for key, field in settings(model, ""):
            meaning = _meaning(model, key)
            if key.partition(".")[0] not in elsewhere and (meaning or not section_of(field)):
                yield Setting(group, prefix + key, _default(field), meaning)


def settings_about(words: Sequence[str]) -> list[Setting]:
    """Those whose group, key or meaning has all of the words, in any letter case."""
    found = [
        setting
        for setting in _all_settings()
        if all(word.lower() in f"{setting.group} {setting.key} {setting.meaning}".lower() for word in words)
    ]
    if not found:
        raise InputError(f"No setting mentions {' and '.join(map(repr, words))}. Give no word to list all.")
    return found
