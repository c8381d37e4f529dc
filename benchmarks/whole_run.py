"""`foamrl run` for several seeds, with the report's share. The cylinder is set against published work.

python benchmarks/whole_run.py EXPERIMENT FOLDER SEED... [--set key=value ...]
"""

import argparse
import json
from pathlib import Path

from timing import command, seconds_per_simulated_second

from foamrl.report.summary import is_flow

PUBLISHED_FLOW = 1216

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("experiment")
parser.add_argument("folder", type=Path, help="a new folder for the runs")
parser.add_argument("seeds", type=int, nargs="+")
arguments, overrides = parser.parse_known_args()
arguments.folder.mkdir(parents=True)

paper = seconds_per_simulated_second("paper") if arguments.experiment == "cylinder" else None
if paper:
    print(f"The paper's settings take {paper:.1f} s for 1 s of flow.")
for seed in arguments.seeds:
    out = arguments.folder / f"seed{seed}"
    wall, memory = command("run", arguments.experiment, "--seed", seed, "--out", out, *overrides)
    results = json.loads((out / "results.json").read_text())
    controlled, flow = results["controlled"], results["real_time"]
    # The report is written straight after the results.
    report, before = (out / "report.html").stat(), (out / "results.json").stat()
    if is_flow(results):
        row = {
            "Seed": seed,
            "Drag down": f"{results['drag_reduction']:.2%}",
            "Cl std": f"{controlled['cl_std']:.3f}",
            "Cl mean": f"{controlled['cl_mean']:.3f}",
            "Net saving": f"{results['net_saving']:.2%}",
            "Flow, s": f"{flow:.0f}",
        }
    else:
        row = {"Seed": seed, "Return": f"{controlled['return']:.4g}", "Steps": results["real_steps"]}
    row |= {
        "Wall, s": f"{wall:.0f}",
        "Memory, GB": f"{memory:.1f}",
        "Report": f"{report.st_size / 1e6:.1f} MB, {(report.st_mtime - before.st_mtime) / wall:.1%}",
    }
    if paper:
        row |= {
            "Wall, as s of `paper` flow": f"{wall / paper:.1f}",
            "Less CFD": f"{PUBLISHED_FLOW / flow:.0f}x",
            "Less time": f"{PUBLISHED_FLOW * paper / wall:.0f}x",
        }
    if seed == arguments.seeds[0]:
        print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
    print(f"| {' | '.join(map(str, row.values()))} |", flush=True)
