"""Cases in the shapes that other people's have, from `init`, with the edit that it asks for, to `run`.

python benchmarks/shapes.py FOLDER [NAME ...]

The names `open-cylinder` and `bluff-base` get a whole run, and the others `--quick`. OpenFOAM's own
`cylinder2D` holds code, so it needs an ordinary user, and takes half an hour.
"""

import hashlib
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
from timing import command

import foamrl
from foamrl.foam import text_output
from foamrl.foam.installation import openfoam
from foamrl.foam.templates import render_case, write_files
from foamrl.systems.environments import open_system

FORCES = """
functions {{ theirs {{ type forceCoeffs; libs (forces); patches ({}); rho rhoInf; rhoInf 1; magUInf {};
lRef {}; Aref {}; dragDir (1 0 0); liftDir (0 1 0); CofR (0 0 0); }} }}
"""
CONTROLS, MESH, U = "system/controlDict", "system/blockMeshDict", "0/U"


def built_in(name, *references):
    files = render_case(foamrl.load_experiment(name, {"system.mesh": 0.6}).system)
    return files | {CONTROLS: files[CONTROLS] + FORCES.format(*references)}


def read(case):
    return {str(path.relative_to(case)): path.read_text() for path in case.rglob("*") if path.is_file()}


def merged(files, *patches):
    """With these patches, the last of the mesh, as one wall that has the first one's name."""
    for patch in patches[1:]:
        files[MESH] = re.sub(rf"\); }}\s*{patch} {{ type wall; faces \(", "", files[MESH])
    return files


def added(files, path, text):
    return files | {path: f"{files.get(path, '')}\n{text}\n"}


def cylinder():
    return built_in("cylinder", "cylinder", 1, 0.1, 0.001)


def from_openfoam_org():
    files = added(cylinder(), CONTROLS, "functions {\n#includeFunc residuals(p, U)\n}")
    files["constant/momentumTransport"] = files.pop("constant/turbulenceProperties")
    return added(files, U, "boundaryField { cylinder { type agentRotatingWall; value uniform (0 0 0); } }")


def authors_own():
    files = added(cylinder(), CONTROLS, 'libs ("libTheirs.so");')
    files = added(files, U, "boundaryField { inlet { type theirInlet; value uniform (1 0 0); } }")
    script = '#!/bin/bash\n. "${THEIRS:?}/RunFunctions"\nrunApplication blockMesh\nrunApplication pimpleFoam'
    return added(files, "Allrun", script)


def closed():
    """Every boundary has a prescribed velocity."""
    profile = '{ type expression; expression "vector(6*pos().y()*(0.41 - pos().y())/sqr(0.41), 0, 0)"; }'
    files = added(
        cylinder(), U, f"boundaryField {{ outlet {{ type uniformFixedValue; uniformValue {profile} }} }}"
    )
    files = added(files, "0/p", "boundaryField { outlet { type zeroGradient; } }")
    return added(files, "system/fvSolution", "PIMPLE { pRefCell 0; pRefValue 0; }")


PROBLEMS = Path(__file__).with_name("problems")
SHAPES = {
    "jets": lambda: built_in("cylinder-jets", 'cylinder ".*Jet"', 1.5, 0.1, 0.001),
    "pinball": lambda: merged(built_in("pinball", "front", 1, 1, 1), "front", "top", "bottom"),
    "square": lambda: built_in("square", "square", 1, 1, 1),
    "openfoam-org": from_openfoam_org,
    "authors-own": authors_own,
    "closed": closed,
    "cylinder2D": lambda: read(openfoam().root / "tutorials/incompressible/pimpleFoam/laminar/cylinder2D"),
    "open-cylinder": lambda: read(PROBLEMS / "open-cylinder/case"),
    "bluff-base": lambda: merged(read(PROBLEMS / "bluff-base/case"), "body", "bottomJet", "topJet"),
}


def digests(case):
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in case.rglob("*")}


def mismatch(file, kept):
    """The larger of the errors in Cd and Cl, over Cd, against the case's forceCoeffs or else a stock one."""
    theirs = "theirs" in (file.with_suffix("") / CONTROLS).read_text()
    experiment = foamrl.load_experiment(file, {"system.functions": ["theirs"] * theirs}, quick=True)
    with open_system(experiment.system).environment(experiment.objective, 1, kept) as env:
        env.reset(seed=0)
        info = env.step(env.system.rest)[4]
    files = text_output.output_files(kept)["theirs/coefficient" if theirs else "forces/coefficient"]
    stock = text_output.read_columns(files, ["Cd", "Cl"])[-1, 1:]
    shutil.rmtree(kept)
    return abs(stock - np.array([info["cd"], info["cl"]])).max() / abs(stock[0])


folder = Path(sys.argv[1])
for name in sys.argv[2:] or SHAPES:
    case, file, out = folder / name, folder / f"{name}.toml", folder / f"{name}-run"
    write_files(case, SHAPES[name]())
    before, whole = digests(case), (PROBLEMS / name).exists()
    command("init", case, "--out", file)
    file.write_text(re.sub(r"(?m)^# (?=conditions\.)", "", file.read_text()))
    wall, _ = command("run", file, "--out", out, *["--quick"] * (not whole))
    results = json.loads((out / "results.json").read_text())
    error = "" if whole else f"; coefficients within {mismatch(file, folder / 'kept' / name):.1e}"
    assert digests(case) == before
    print(f"{name}: {results['drag_reduction']:.2%} less drag in {wall:.0f} s{error}", flush=True)
