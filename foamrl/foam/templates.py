"""Turn the templates under `cases/` into a meshed OpenFOAM case."""

import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from unittest.mock import patch

from foamrl.config import CASES, BuiltinFlow
from foamrl.errors import InputError
from foamrl.foam.installation import OpenFoam

# PyFoam asks `tput` for twenty colours, which prints twenty errors where there is no terminal.
with patch("os.popen", side_effect=OSError):
    from PyFoam.Basics.TemplateFile import TemplateFile


@cache
def _template(path: Path) -> TemplateFile:
    macros = (CASES / "base" / "lattice.jinja").read_text() if path.name == "blockMeshDict" else ""
    return TemplateFile(content=macros + path.read_text(), engine="jinja2")


def render_case(flow: BuiltinFlow) -> dict[str, str]:
    """The text of each file by its path. `cylinder-jets` lies over `cylinder`, and that over `base`."""
    if not (CASES / flow.case / "system" / "blockMeshDict").is_file():
        raise InputError(f"system.case: there is no built-in case named {flow.case!r}.")
    values = {
        **dict(flow),
        "refinement": flow.refinement,
        "time_step": flow.time_step,
        "turbulent": flow.turbulent,
    }
    paths = {
        str(path.relative_to(CASES / layer)): path
        for layer in ("base", flow.case.partition("-")[0], flow.case)
        for path in sorted((CASES / layer).glob("[0cs]*/*"))
    }
    return {name: _template(path).getString(values).strip() + "\n" for name, path in paths.items()}


def write_files(case: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (case / name).parent.mkdir(parents=True, exist_ok=True)
        (case / name).write_text(text)


def build_mesh(foam: OpenFoam, case: Path) -> None:
    # A failed blockMesh would leave an older mesh for the solver to run on.
    shutil.rmtree(case / "constant" / "polyMesh", ignore_errors=True)
    foam.run(case, "blockMesh")
    foam.run(case, "renumberMesh", "-overwrite", "-no-fields")
