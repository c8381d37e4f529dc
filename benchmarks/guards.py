"""What each guard against model error is worth: retrain on finished runs' episodes, and validate once.

python benchmarks/guards.py RUN...
"""

import shutil
import sys
import tempfile
from pathlib import Path

from foamrl.commands import judging, learning

# Overrides of `fit --block dynamics`, and of `train`.
VARIANTS = {
    "default": ({}, {}),
    "one model": ({"surrogate.dynamics.members": 1}, {"agent.gradient.batch": 36}),
    "disturbance and margin": ({}, {"agent.disturbance": 0.02, "agent.margin": 0.17}),
}

for label, (fit, train) in VARIANTS.items():
    cells = []
    for run in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(shutil.copytree(run, Path(scratch, "run")))
            learning.fit(folder, fit, ["dynamics"])
            learning.train(folder, train)
            results = judging.validate(folder, {"validation.episodes": 1}, keep_case=False)
        cells.append(f"{results['drag_reduction']:.2%}, {results['controlled']['cl_std']:.3f}")
    print(f"| {label} | {' | '.join(cells)} |", flush=True)
