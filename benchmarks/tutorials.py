"""Unlike tutorials of OpenFOAM, from `init` through a short `run`, with only the TOML file edited.

python benchmarks/tutorials.py FOLDER
"""

import hashlib
import sys
from pathlib import Path

from timing import command

from foamrl.foam.installation import openfoam

# A period, in seconds, that keeps each run to a few hundred time steps, and the spin-up.
TUTORIALS = {"RAS/TJunction": (0.02, 5), "RAS/pitzDaily": (0.001, 3), "laminar/movingCone": (4e-5, 0.01)}


def contents(case):
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in case.rglob("*")}


folder = Path(sys.argv[1])
for name, (period, spin_up) in TUTORIALS.items():
    case = openfoam().root / "tutorials/incompressible/pimpleFoam" / name
    before, file = contents(case), folder / f"{case.name}.toml"
    command("init", case, "--out", file)
    text = file.read_text().replace("# period = 1.0", f"period = {period}")
    file.write_text(f"{text}\n[quick]\nsystem.spin_up = {spin_up}\nvalidation.episodes = 1\n")
    wall, _ = command("run", file, "--quick", "--out", folder / case.name)
    assert contents(case) == before and (folder / case.name / "report.html").exists()
    print(f"{name}: {text.splitlines()[2].removeprefix('# ')} Ran in {wall:.0f} s.", flush=True)
