"""Whole runs of any problems and seeds with their default settings, as one table.

python benchmarks/problems.py FOLDER PROBLEM... [--seeds 0 1 2] [--jobs 2] [--set key=value ...]

A problem is a built-in experiment, a folder under problems/, or a TOML file. With several jobs at once,
the wall times are no timings.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from timing import command

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("problems", nargs="+")
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--jobs", type=int, default=1)
arguments, overrides = parser.parse_known_args()


def row(trial):
    seed, problem = trial
    file, name = Path(__file__).with_name("problems") / problem / f"{problem}.toml", Path(problem).stem
    out = arguments.folder / f"{name}-{seed}"
    try:
        wall, memory = command(
            "run", file if file.is_file() else problem, "--seed", seed, "--out", out, *overrides
        )
    except AssertionError as error:
        return [name, seed, str(error).strip().splitlines()[-1]]
    results = json.loads((out / "results.json").read_text())
    controlled, figures = results.get("controlled", {}), [""] * 7
    if "drag_reduction" in results:
        figures = [f"{results[key]:.2%}" for key in ("drag_reduction", "net_saving")]
        figures.append(f"{results['early']['drag_reduction']:.2%}" if "early" in results else "")
        before = results["uncontrolled"]["cd_mean"]
        figures += [f"{results['uncertainty'] / before:.2%}", f"{before:.3f} to {controlled['cd_mean']:.3f}"]
        figures += [f"{controlled[key]:.3f}" for key in ("cl_std", "cl_mean")]
    verdict = results["verdict"] + ", not settled" * ("drag_reduction" in results and not results["settled"])
    used = [f"{results['real_time']:.4g}", f"{results['real_periods']:.0f}", f"{wall:.0f}", f"{memory:.1f}"]
    return [name, seed, verdict, f"{controlled.get('return', float('nan')):.4g}", *figures, *used]


HEADER = [
    "Problem",
    "Seed",
    "Verdict",
    "Return",
    "Drag down",
    "Net saving",
    "First 20",
    "Uncertainty",
    "Cd",
    "Cl std",
    "Cl mean",
    "Flow",
    "Periods",
    "Wall, s",
    "Memory, GB",
]
print(f"| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|")
with ThreadPoolExecutor(arguments.jobs) as pool:
    for cells in pool.map(row, product(arguments.seeds, arguments.problems)):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
