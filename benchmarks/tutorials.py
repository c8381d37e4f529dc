"""Unlike tutorials of OpenFOAM, from `init` through a short `run`, with only the TOML file edited.

python benchmarks/tutorials.py FOLDER
"""

import hashlib
import sys
from pathlib import Path

from timing import command

from foamrl.foam.installation import openfoam

# A period, in seconds, that keeps each run to a few hundred time steps, and more settings.
TUTORIALS = {
    "RAS/TJunction": (0.02, "system.spin_up = 5"),
    "RAS/pitzDaily": (0.001, "system.spin_up = 3"),
    # The cone would run over the proposed probes.
    "laminar/movingCone": (
        4e-5,
        "system = { spin_up = 0.01, probes = [[-0.001, 0.0022], [-0.007, 0.0022]] }",
    ),
}


def contents(case):
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in case.rglob("*")}


folder = Path(sys.argv[1])
for name, (period, more) in TUTORIALS.items():
    case = openfoam().root / "tutorials/incompressible/pimpleFoam" / name
    before, file = contents(case), folder / f"{case.name}.toml"
    command("init", case, "--out", file)
    text = file.read_text().replace("# period = 1.0", f"period = {period}")
    file.write_text(f"{text}\n[quick]\n{more}\nvalidation.episodes = 1\n")
    wall, _ = command("run", file, "--quick", "--out", folder / case.name)
    assert contents(case) == before and (folder / case.name / "report.html").exists()
    print(f"{name}: {text.splitlines()[2].removeprefix('# ')} Ran in {wall:.0f} s.", flush=True)
