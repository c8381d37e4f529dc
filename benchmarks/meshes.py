"""The uncontrolled mean drag of built-in flows on their own mesh, and on the next finer level.

python benchmarks/meshes.py EXPERIMENT...
"""

import sys

import foamrl
from foamrl.foam.developed import develop
from foamrl.foam.installation import openfoam

print("| Flow | Cells | Mean Cd | Finer: cells | Mean Cd | Difference |\n|---|---|---|---|---|---|")
for name in sys.argv[1:]:
    # A range shares the mesh of its highest Re.
    flows = [
        foamrl.load_experiment(name, {"system.mesh": mesh}).system.members[-1] for mesh in ("default", "fine")
    ]
    own, finer = (develop(openfoam(), flow) for flow in flows)
    cells = " | ".join(f"{flow.case.survey.cells:,} | {flow.spin_up.cd_mean:.3f}" for flow in (own, finer))
    print(f"| `{name}` | {cells} | {own.spin_up.cd_mean / finer.spin_up.cd_mean - 1:+.1%} |", flush=True)
