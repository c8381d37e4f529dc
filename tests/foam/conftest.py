"""Tiny cases whose flows are known."""

import numpy as np
import pytest

import foamrl
from foamrl.foam import text_output
from foamrl.foam.dictionaries import header
from foamrl.foam.installation import openfoam
from foamrl.foam.templates import build_mesh, render_case, write_files

CORNERS = "(0 0 0) (1 0 0) (1 1 0) (0 1 0) (0 0 1) (1 0 1) (1 1 1) (0 1 1)"
SIDES = {"left": "0 4 7 3", "right": "1 2 6 5", "bottom": "0 1 5 4", "top": "3 7 6 2"}
SOLVERS = """
solvers
{
    "(p|pcorr).*" { solver PCG; preconditioner DIC; tolerance 1e-12; relTol 0; }
    "(U|s|cell).*" { solver PBiCGStab; preconditioner DILU; tolerance 1e-12; relTol 0; }
}
"(PIMPLE|PISO)" { nOuterCorrectors 2; nCorrectors 3; pRefCell 0; pRefValue 0; }
"""
SCHEMES = """
ddtSchemes { default backward; } gradSchemes { default Gauss linear; } divSchemes { default Gauss linear; }
laplacianSchemes { default Gauss linear corrected; } interpolationSchemes { default linear; }
snGradSchemes { default corrected; }
"""


def field(name, kind, dimensions, value, conditions):
    return (
        f"FoamFile {{ format ascii; class {kind}; object {name}; }}\ndimensions [{dimensions} 0 0 0 0];\n"
        f'internalField uniform {value};\nboundaryField {{\n#includeEtc "caseDicts/setConstraintTypes"\n'
        f"{conditions} }}\n"
    )


@pytest.fixture
def box(tmp_path):
    """A unit square of depth 1, as an experiment. By default it is Couette's flow under a lid at 1 m/s."""

    def make(u="", p="", *, periodic=True, cells="4 8 1", more=None, name="box", level=0, speed=0, **system):
        kinds = dict.fromkeys(SIDES, "wall")
        kinds["left"] = "cyclic; neighbourPatch right" if periodic else "patch"
        kinds["right"] = "cyclic; neighbourPatch left" if periodic else "patch"
        patches = " ".join(f"{side} {{ type {kinds[side]}; faces (({SIDES[side]})); }}" for side in SIDES)
        texts = {
            "system/blockMeshDict": f"vertices ({CORNERS});"
            f"blocks (hex (0 1 2 3 4 5 6 7) ({cells}) simpleGrading (1 1 1)); boundary ({patches});"
            f"defaultPatch {{ name sides; type {'empty' if cells.endswith(' 1') else 'symmetry'}; }}",
            "system/controlDict": "application pimpleFoam; startFrom latestTime; startTime 0; stopAt endTime;"
            "endTime 1; deltaT 0.02; writeControl runTime; writeInterval 1; writePrecision 12;",
            "system/fvSchemes": SCHEMES,
            "system/fvSolution": SOLVERS,
            "constant/transportProperties": "transportModel Newtonian; nu 1;",
            "constant/turbulenceProperties": "simulationType laminar;",
        }
        files = {path: header("dictionary") + text for path, text in texts.items()}
        u = u or "top { type fixedValue; value uniform (1 0 0); }"
        files["0/U"] = field(
            "U", "volVectorField", "0 1 -1", f"({speed} 0 0)", f'".*" {{ type noSlip; }} {u}'
        )
        files["0/p"] = field("p", "volScalarField", "0 2 -2", level, f'".*" {{ type zeroGradient; }} {p}')
        for path, text in (more or {}).items():
            whole = field(path[2:], *text) if isinstance(text, tuple) else None
            files[path] = whole or f"{files.get(path, header('dictionary'))}\n{text}\n"
        write_files(tmp_path / name, files)
        (tmp_path / f"{name}.toml").write_text(f"""
            objective.linear.cd = 1
            [system]
            folder = "{name}"
            spin_up = 2
            control_interval = 0.1
            actuators = []
            sensors = [{{ field = "U", components = ["x"], at = [[0.4, 0.5625]] }}]
            body = {{ patches = ["bottom"], centre = [0.5, 0.5], length = 1, velocity = 1, depth = 1 }}
            snapshot = {{ x = [0.1, 0.9], y = [0.1, 0.9], points = [4, 4] }}
        """)
        return foamrl.load_experiment(tmp_path / f"{name}.toml", {"system": system})

    return make


@pytest.fixture
def written_out(tmp_path):
    """A built-in flow on a very coarse mesh, as a user's case and a table for `[system]`.

    `merged` makes one wall patch, `all`, of all its body's patches. `more` is added to its files.
    """

    def make(name, merged=False, more=None, mesh=0.5):
        flow, case = foamrl.load_experiment(name).system, tmp_path / f"{name}-{merged}"
        files = render_case(flow.model_copy(update={"mesh": mesh}))
        for path, text in (more or {}).items():
            files[path] = f"{files.get(path, header('dictionary'))}\n{text}\n"
        write_files(case, files)
        build_mesh(openfoam(), case)
        if merged:
            names = " ".join(flow.body.patches)
            patch = f"name all; patchInfo {{ type wall; }} constructFrom patches; patches ({names});"
            write_files(
                case, {"system/createPatchDict": f"{header('d')} pointSync false; patches ({{ {patch} }});"}
            )
            (case / "0").rename(case / "fields")
            openfoam().run(case, "createPatch", "-overwrite")
            (case / "fields").rename(case / "0")
        system = flow.model_dump(
            include={"actuators", "probes", "body", "snapshot", "action_limit"}, exclude_none=True
        )
        system["body"]["patches"] = ["all"] if merged else flow.body.patches
        unit = flow.body.length / flow.body.velocity
        return case, {**system, "folder": str(case), "spin_up": 0.01, "period": unit}

    return make


@pytest.fixture
def coefficients():
    """What stock forceCoeffs wrote in a case, by column."""

    def read(case):
        files = text_output.output_files(case)["forces/coefficient"]
        names = text_output.column_names(files[-1])
        return dict(zip(["Time", *names], text_output.read_columns(files, names).T, strict=True))

    return read


@pytest.fixture
def play():
    """The episode of an experiment under these actions, from its first start."""
    from foamrl.systems.environments import open_system
    from foamrl.systems.rollout import Playback, rollout

    def run(experiment, actions, **options):
        actions = np.zeros((actions, len(experiment.system.leaders))) if isinstance(actions, int) else actions
        with open_system(experiment.system).environment(experiment.objective, len(actions), **options) as env:
            return rollout(env, Playback(np.array(actions)), options={"start": 0})

    return run
