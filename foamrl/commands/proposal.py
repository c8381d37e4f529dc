"""The `init` command: a commented experiment for a user's case."""

import json
import os
from pathlib import Path

import jinja2

from foamrl.config import CASES
from foamrl.config.loading import name_for
from foamrl.errors import FoamrlError, InputError
from foamrl.foam.case import prepare_own
from foamrl.foam.folders import check_outside_cases
from foamrl.foam.guesses import guess
from foamrl.foam.installation import openfoam
from foamrl.foam.own_case import check_is_case
from foamrl.storage import write_text


def write_proposal(folder: Path, out: Path | None) -> Path:
    folder = folder.resolve()
    check_is_case(folder)
    path = out or Path(f"{name_for(folder.name)}.toml")
    check_outside_cases(path)
    if path.exists():
        raise InputError(f"{path} exists already. Give --out another file.")
    case = prepare_own(openfoam(), folder)
    try:
        flow = guess(openfoam(), folder, case)
    except FoamrlError as error:
        raise type(error)(f"{folder}: {error}") from None
    environment = jinja2.Environment(keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    # JSON's strings, numbers and lists are TOML's too.
    environment.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    template = environment.from_string((CASES / "base" / "proposal.jinja").read_text("utf-8"))
    relative = os.path.relpath(folder, path.resolve().parent)
    write_text(
        path, template.render(flow=flow, survey=case.survey, folder=min(relative, str(folder), key=len))
    )
    return path
