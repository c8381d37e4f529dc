"""`foamrl run cylinder` for several seeds, timed against the `paper` solver settings.

python benchmarks/whole_run.py FOLDER SEED... [--set key=value ...]
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

from timing import seconds_per_simulated_second

PUBLISHED_FLOW = 1216

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="a new folder for the runs")
parser.add_argument("seeds", type=int, nargs="+")
arguments, overrides = parser.parse_known_args()
arguments.folder.mkdir(parents=True)

paper = seconds_per_simulated_second("paper")
print(f"The paper's settings take {paper:.1f} s for 1 s of flow.")
print("| Seed | Drag down | Cl std | Cl mean | Flow, s | Wall, s | `paper` s | Less CFD | Less time |")
for seed in arguments.seeds:
    out = arguments.folder / f"seed{seed}"
    command = [
        sys.executable,
        "-m",
        "foamrl",
        "run",
        "cylinder",
        "--seed",
        str(seed),
        "--out",
        out,
        *overrides,
    ]
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, timeout=7200)
    wall = time.perf_counter() - began
    results = json.loads((out / "results.json").read_text())
    lift, flow = results["controlled"], results["real_time"]
    quality = f"{results['drag_reduction']:.2%} | {lift['cl_std']:.3f} | {lift['cl_mean']:.3f}"
    savings = f"{PUBLISHED_FLOW / flow:.0f}x | {PUBLISHED_FLOW * paper / wall:.0f}x"
    print(f"| {seed} | {quality} | {flow:g} | {wall:.0f} | {wall / paper:.1f} | {savings} |", flush=True)
print(f"Largest process: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.2f} GB")
