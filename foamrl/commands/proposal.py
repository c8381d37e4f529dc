"""The `init` command: a commented experiment for a user's case."""

import json
import logging
import os
from pathlib import Path

import jinja2

from foamrl.commands.estimate import estimate
from foamrl.config import CASES, load_experiment
from foamrl.config.loading import name_for
from foamrl.errors import FoamrlError, InputError
from foamrl.foam.case import prepare_own
from foamrl.foam.folders import check_outside_cases
from foamrl.foam.guesses import guess
from foamrl.foam.installation import openfoam
from foamrl.foam.own_case import check_is_case
from foamrl.report.layout import draw_layout
from foamrl.storage import write_text

log = logging.getLogger(__name__)

# Of a bluff body's wake, in widths over the speed, and how many it usually takes to develop.
STROUHAL_PERIOD, SPIN_UP_PERIODS = 5, 25


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_toml(inner)}' for key, inner in value.items())} }}"
    return json.dumps(value, ensure_ascii=False)


def write_proposal(folder: Path, out: Path | None) -> Path:
    folder = folder.resolve()
    check_is_case(folder)
    path = out or Path(f"{name_for(folder.name)}.toml")
    check_outside_cases(path)
    for file in (path, picture := path.with_name(f"{path.stem}-layout.png")):
        if file.exists():
            raise InputError(f"{file} exists already. Give --out another file.")
    case = prepare_own(openfoam(), folder)
    try:
        proposal = guess(openfoam(), folder, case)
    except FoamrlError as error:
        raise type(error)(f"{folder}: {error}") from None
    environment = jinja2.Environment(keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters["toml"] = _toml
    template = environment.from_string((CASES / "base" / "proposal.jinja").read_text("utf-8"))
    relative = os.path.relpath(folder, path.resolve().parent)
    flow, folder_text = proposal.flow, min(relative, str(folder), key=len)
    draw_layout(flow, case, picture)
    write_text(path, template.render(**vars(proposal), survey=case.survey, folder=folder_text))
    for key, source in proposal.sources.items():
        value = list(map(flow.name_of, flow.actuators)) if key == "actuators" else getattr(flow.body, key)
        log.info("%s = %s: %s", key, _toml(value), source)
    log.info("%s shows the body, actuators, sensors and window.", picture)
    period = STROUHAL_PERIOD * proposal.width / proposal.speed
    log.info(
        estimate(
            load_experiment(path), case.survey.cells, period, proposal.pace, proposal.pace, SPIN_UP_PERIODS
        )
    )
    for condition in proposal.foreign:
        log.warning("%s\n%s has that line as a comment. Check it, and remove its #.", condition, path)
    return path
