"""Learn from CSV logs of the cylinder alone, and validate in live pimpleFoam.

python benchmarks/from_logs.py FOLDER SEED...
"""

import sys
from pathlib import Path

import numpy as np

import foamrl
from foamrl.commands import learning

EXPERIMENT = """
base = "cylinder"

[system]
sources = "log*.csv"
control_interval = 0.04
actions = { omega = [-5, 5] }
quantities = { cd = "Cd", cl = "Cl" }
"""

folder = Path(sys.argv[1])
excited = foamrl.load_experiment("cylinder", {"collect": {"episodes": 4, "duration": 15}})
for index, file in enumerate(learning.collect(excited, folder / "source").episodes):
    episode = foamrl.load_episode(folder / "source" / file)
    table = np.c_[
        episode.time, episode.sensors, 5 * np.r_[0, episode.actions[:, 0]], episode.quantities[:, :2]
    ]
    header = ",".join(["time", *(f"p{probe}" for probe in range(12)), "omega", "Cd", "Cl"])
    np.savetxt(folder / f"log{index}.csv", table, "%.6g", ",", header=header, comments="")
(folder / "logs.toml").write_text(EXPERIMENT)

print("| Seed | Flow, s | Drag down | Cl std |")
for seed in map(int, sys.argv[2:]):
    learned = foamrl.run(folder / "logs.toml", folder / f"seed{seed}", seed)
    live = foamrl.validate("cylinder", policy=folder / f"seed{seed}", out=folder / "live")
    print(
        f"| {seed} | {learned['real_time']:g} | {live['drag_reduction']:.2%} "
        f"| {live['controlled']['cl_std']:.3f} |",
        flush=True,
    )
