"""Write the tables at the end of experiment.md from the schema: `python docs/make_settings.py`."""

import re
from pathlib import Path

import tomli_w
from pydantic_core import to_jsonable_python

from foamrl.config import BuiltinFlow, Experiment, Flow, OwnFlow
from foamrl.config.loading import section_of, settings
from foamrl.config.system import Environment, Equation, Recordings
from foamrl.config.times import Periods

PAGE = Path(__file__).with_name("experiment.md")
START = "## Settings\n"
SYSTEMS = {
    "Any flow": (Flow, ()),
    "A built-in flow": (BuiltinFlow, Flow.model_fields),
    "Your own case": (OwnFlow, Flow.model_fields),
    "An equation": (Equation, ()),
    "A Gymnasium environment": (Environment, ()),
    "Recorded data": (Recordings, ()),
}
# Of the networks' own sections, only the keys that users change are listed.
NETWORKS = re.compile(r"(surrogate|agent)\.\w+\.")
CHANGED = re.compile(
    r"surrogate\.(observer\.(history|probes|noise|dropout)|dynamics\.(kind|physics))|.*td3\.real"
)


def written(value):
    if isinstance(value, Periods):
        return f'"{value:g} periods"'
    if isinstance(value, tuple):
        return f"[{', '.join(map(written, value))}]"
    return "{}" if value == {} else tomli_w.dumps({"v": to_jsonable_python(value)})[4:].strip()


def table(title, model, prefix="", inherited=()):
    rows = ""
    for key, field in settings(model, prefix):
        top = key.removeprefix(prefix).partition(".")[0]
        if top in (*inherited, "system") or (model is Recordings and key.startswith("system.snapshot.")):
            continue
        if (section_of(field) and not field.description) or (
            NETWORKS.match(key) and not CHANGED.fullmatch(key)
        ):
            continue
        default = (
            " (required)" if field.is_required() else f": `{written(field.default)}`" if shown(field) else ""
        )
        rows += f"| `{key}`{default} | {field.description or meaning(model, key.removeprefix(prefix))} |\n"
    return f"\n### {title}\n\n| Key and default | Meaning |\n|---|---|\n{rows}"


def shown(field):
    return field.default is not None and not section_of(field)


def meaning(model, key):
    """That of the same setting in the section's base class."""
    *path, name = key.split(".")
    for part in path:
        model = section_of(model.model_fields[part])
    return next(filter(None, (base.model_fields[name].description for base in model.__mro__)))


def page():
    tables = [table(title, model, "system.", inherited) for title, (model, inherited) in SYSTEMS.items()]
    return (
        PAGE.read_text().partition(START)[0] + START + "".join(tables) + table("Every experiment", Experiment)
    )


if __name__ == "__main__":
    PAGE.write_text(page())
