"""Turn the templates under `cases/` into an OpenFOAM case folder."""

import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from PyFoam.Basics.TemplateFile import TemplateFile

from foamrl.config import CASES, Flow
from foamrl.errors import InputError, SolverError
from foamrl.foam.installation import OpenFoam

FOREVER = 1e9
LIVE_ACTION = "type foamrlAction;\ncomponent 0;\n"


@cache
def _template(text: str) -> TemplateFile:
    return TemplateFile(content=text, engine="jinja2")


def render_case(
    flow: Flow,
    *,
    coupled: bool = False,
    text_output: bool = False,
    end_time: float = FOREVER,
    write_interval: float = FOREVER,
) -> dict[str, str]:
    """The text of each file of the case, by its path in the case folder."""
    if not (CASES / flow.case / "0").is_dir():
        raise InputError(f"system.case: there is no built-in case named {flow.case!r}.")
    values = {
        **dict(flow),
        "refinement": flow.refinement,
        "time_step": flow.time_step,
        "coupled": coupled,
        "text_output": text_output,
        "end_time": end_time,
        "write_interval": write_interval,
    }
    files = {"constant/action0": LIVE_ACTION}
    for folder in (CASES / "base", CASES / flow.case):
        for path in sorted(folder.glob("[0cs]*/*")):
            files[str(path.relative_to(folder))] = _template(path.read_text()).getString(values) + "\n"
    return files


def write_files(case: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (case / name).parent.mkdir(parents=True, exist_ok=True)
        (case / name).write_text(text)


def build_mesh(foam: OpenFoam, case: Path) -> None:
    # A failed blockMesh would leave an older mesh for the solver to run on.
    shutil.rmtree(case / "constant" / "polyMesh", ignore_errors=True)
    foam.run(case, "blockMesh")
    foam.run(case, "renumberMesh", "-overwrite", "-no-fields")


def restore(case: Path, flow: Flow, mesh: Path, state: Path) -> None:
    """Give the case a mesh, and make the time folder `state` its time 0."""
    # The backward scheme quietly restarts at first order without the previous step's fields.
    needed = ["U", "p", "phi", *(["U_0", "phi_0"] if flow.solver == "fast" else [])]
    if missing := [name for name in needed if not (state / name).is_file()]:
        raise SolverError(f"The start state {state} lacks {', '.join(missing)}. Delete {state.parent}.")
    shutil.copytree(mesh, case / "constant" / "polyMesh")
    shutil.copytree(state, case / "0", dirs_exist_ok=True, ignore=shutil.ignore_patterns("uniform"))
    # The scheme also reads the previous step's length, and is first order while the index is below 2.
    clock = f'value 0;\nname "0";\nindex 2;\ndeltaT {flow.time_step};\ndeltaT0 {flow.time_step};\n'
    header = "FoamFile { version 2.0; format ascii; class dictionary; object time; }\n"
    write_files(case, {"0/uniform/time": header + clock})


def make_replayable(case: Path, flow: Flow, omega: np.ndarray, write_interval: float = FOREVER) -> None:
    """Make a coupled case stock: `omega[k]`, in rad/s, is reached at the end of control step k."""
    rows = "".join(
        f"    ({step * flow.control_interval!r} {float(value)!r})\n" for step, value in enumerate([0, *omega])
    )
    end_time = len(omega) * flow.control_interval
    files = render_case(flow, text_output=True, end_time=end_time, write_interval=write_interval)
    table = f"type table;\nvalues\n(\n{rows});\n"
    write_files(case, {"system/controlDict": files["system/controlDict"], "constant/action0": table})
