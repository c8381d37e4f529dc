"""A run's controller under conditions that it was not trained for, one episode each.

python benchmarks/conditions.py RUN
"""

import sys
from pathlib import Path

from foamrl.commands import judging

CONDITIONS = [
    {"validation.duration": 40},
    {"system.mesh": "fine"},
    {"hardware.noise": 0.05},
    {"system.reynolds": 80},
    {"system.reynolds": 120},
    {"system.reynolds": 150},
    {"hardware.dead": [0]},
    {"hardware.dead": [4]},
    {"hardware.dead": [11]},
    {"hardware.delay": 1},
    {"system.solver": "paper"},
]

print("| `--set` | Drag down | Cl std, uncontrolled | Cl std | Cl mean |")
for condition in CONDITIONS:
    results = judging.validate(Path(sys.argv[1]), {"validation.episodes": 1, **condition}, keep_case=False)
    ((key, value),), still, controlled = condition.items(), results["uncontrolled"], results["controlled"]
    print(
        f"| `{key}={value}` | {results['drag_reduction']:.2%} | {still['cl_std']:.3f} "
        f"| {controlled['cl_std']:.3f} | {controlled['cl_mean']:.3f} |",
        flush=True,
    )
