"""The cylinder as a rig: learn from CSV logs alone, record two more under the controllers, and learn again.

python benchmarks/from_logs.py FOLDER SEED...
"""

import sys
from pathlib import Path

import gymnasium

import foamrl
from foamrl.commands.excitation import write_excitation
from foamrl.data.histories import write_histories
from foamrl.data.importing import read_action_table
from foamrl.systems.rollout import Playback, rollout

EXPERIMENT = """
base = "cylinder"

[system]
sources = "log*.csv"
control_interval = 0.04
period = 0.34
actions = { omega = [-5, 5] }
quantities = { cd = "cd", cl = "cl" }
"""
FIRST, LATER = 30, 8


def rig(seconds):
    return gymnasium.make("foamrl/Cylinder-v0", overrides={"validation.duration": seconds})


print("| Seed | Logs, s | Drag down | Cl std |\n|---|---|---|---|")
for seed in map(int, sys.argv[2:]):
    (folder := Path(sys.argv[1], f"seed{seed}")).mkdir(parents=True)
    (file := folder / "rig.toml").write_text(EXPERIMENT)
    write_excitation(foamrl.load_experiment(file, {"seed": seed}), folder / "actions.csv", FIRST)
    for number in range(3):
        with rig(LATER if number else FIRST) as env:
            if number:
                policy = foamrl.load_controller(folder / "run")
            else:
                policy = Playback(read_action_table(folder / "actions.csv", env.unwrapped.system, 25 * FIRST))
            write_histories(rollout(env, policy, seed=3 * seed + number), folder / f"log{number}.csv")
        learned = foamrl.run(file, folder / "run", seed)
        if number != 1:
            live = foamrl.validate("cylinder", policy=folder / "run", out=folder.with_name("live"))
            figures = f"{live['drag_reduction']:.2%} | {live['controlled']['cl_std']:.3f}"
            print(f"| {seed} | {learned['real_time']:g} | {figures} |", flush=True)
