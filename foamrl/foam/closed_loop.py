"""A case in which the stock solver runs the closed loop by itself."""

import math
import shutil
from pathlib import Path

import jinja2

from foamrl.config import Flow
from foamrl.foam import dictionaries
from foamrl.foam.bridge import Bridge
from foamrl.foam.case import MESH, append
from foamrl.foam.developed import DevelopedFlow
from foamrl.foam.installation import OpenFoam
from foamrl.foam.plugin import SOURCE, build_plugin, compile_command
from foamrl.foam.survey import entry_of
from foamrl.foam.templates import write_files
from foamrl.storage import scratch_folder

WRITTEN = 40
PLUGIN, LIBRARY = "foamrl/libfoamrlBridge.so", "foamrl/libcontroller.so"
COMPILE = ("g++", "-x", "c", "-O2", "-shared", "-fPIC", "foamrl/loop.c", "-o", LIBRARY)
LOOP = jinja2.Template("""\
/* From the numbers that the function object measures, through the controller, to each actuator. */
#include "controller.c"

static const long places[] = { {{ places | join(", ") }} };
static const double linkage[][FOAMRL_ACTIONS] = {
{%- for row in linkage %} { {{ row | join(", ") }} },{% endfor %} };

void foamrl_decide(const double *message, double *actuators)
{
    static float memory[FOAMRL_MEMORY];
    float observation[FOAMRL_OBSERVATIONS], action[FOAMRL_ACTIONS], values[FOAMRL_ACTIONS];
    FOAMRL_EACH(FOAMRL_OBSERVATIONS) observation[k] = (float)message[places[k]];
    foamrl_step(observation, memory, action, values);
    for (long i = 0; i < {{ linkage | length }}; ++i)
    {
        actuators[i] = 0;
        FOAMRL_EACH(FOAMRL_ACTIONS) actuators[i] += linkage[i][k] * values[k];
    }
}
""")
REBUILD = """\
#!/bin/sh -e
# Compiles both libraries again, for the OpenFOAM that is active.
cd "${{0%/*}}"
api=${{FOAM_API:-{api}}}
src=$WM_PROJECT_DIR/src
[ -d "$src/OpenFOAM/lnInclude" ] || src=$WM_PROJECT_DIR/include/OpenFOAM-$api/src
{plugin}
{controller}
"""


def write_closed_loop(
    foam: OpenFoam, flow: Flow, developed: DevelopedFlow, start: int, steps: int, controller: str, case: Path
) -> None:
    """`controller` is C source. The case is to run for `steps` from a start of the developed flow."""
    survey, state, interval = developed.case.survey, developed.state(start), flow.control_interval
    alone = flow.model_copy(update={"ranks": 1})
    with scratch_folder() as work:
        developed.stage(work, alone, state)
        with Bridge(foam, work, alone, survey, interval) as solver:
            places = solver.decode.sensor_places

    developed.stage(case, flow, state, write_interval=math.ceil(steps / WRITTEN) * interval, text=True)
    (case / dictionaries.RECORDS).rmdir()
    (case / "survey.json").unlink()
    (case / MESH).unlink()
    shutil.copytree(developed.case.folder / MESH, case / MESH)
    bridge = dictionaries.bridge(flow, survey, interval, True, [0.0] * len(flow.actuators))
    anywhere = "$src", "${FOAM_LIBBIN:-$WM_PROJECT_DIR/lib}", "$api"
    built = "${WM_PRECISION_OPTION:-DP}", "${WM_LABEL_SIZE:-32}"
    plugin = " ".join(f'"{word}"' if "$" in word else word for word in compile_command(
        f"foamrl/{SOURCE.name}", PLUGIN, *anywhere, *built
    ))  # fmt: skip
    files = {
        "system/bridge": f'{bridge}foamrl {{ controller "{LIBRARY}"; }}\n',
        "system/decomposeParDict": dictionaries.decomposition(max(flow.ranks, 2)),
        "foamrl/controller.c": controller,
        "foamrl/loop.c": LOOP.render(places=places, linkage=flow.linkage) + "\n",
        f"foamrl/{SOURCE.name}": SOURCE.read_text(),
        "Allwmake": REBUILD.format(api=foam.api, plugin=plugin, controller=" ".join(COMPILE)),
        "case.foam": "",
    }
    write_files(case, files)
    (case / "Allwmake").chmod(0o755)
    shutil.copy(build_plugin(foam), case / PLUGIN)
    own = entry_of(foam, case, "libs").partition("(")[2].rpartition(")")[0]
    end = float(state.name) + steps * interval
    append(case / "system/controlDict", f'libs ({own} "<case>/{PLUGIN}");\nendTime {end!r};\n')
    foam.run(case, *COMPILE)
    (case / f"log.{COMPILE[0]}").unlink()
