"""A flow as a rig: learn from CSV logs alone, record two more under the controllers, and learn again.

python benchmarks/from_logs.py FOLDER SEED... [--flow EXPERIMENT]
"""

import argparse
from pathlib import Path

import tomli_w

import foamrl
from foamrl.commands.excitation import write_excitation
from foamrl.data.histories import write_histories
from foamrl.data.importing import read_action_table
from foamrl.systems.rollout import Playback, rollout

# Control steps: 30 s and 8 s of the cylinder.
FIRST, LATER = 750, 200

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("seeds", type=int, nargs="+")
parser.add_argument("--flow", default="cylinder")
arguments = parser.parse_args()

with foamrl.make_env(arguments.flow) as env:
    spec, objective = env.system, foamrl.load_experiment(arguments.flow).objective
system = {
    "sources": "log*.csv",
    "control_interval": spec.control_interval,
    "period": round(spec.time_scale, 2),
    "actions": {action.name: [action.low, action.high] for action in spec.actions},
    "quantities": {name: name for name in spec.quantities if name in {"cd", "cl", *objective.linear}},
}


def record(policy, steps, seed, file):
    with foamrl.make_env(arguments.flow, {"validation.duration": steps * spec.control_interval}) as env:
        write_histories(rollout(env, policy, seed=seed), file)


print("| Seed | Logs, s | Drag down | Cl std |\n|---|---|---|---|")
for seed in arguments.seeds:
    (folder := arguments.folder / f"seed{seed}").mkdir(parents=True)
    file, actions, run = folder / "rig.toml", folder / "actions.csv", folder / "run"
    file.write_text(tomli_w.dumps({"system": system, "objective": objective.model_dump()}))
    write_excitation(foamrl.load_experiment(file, {"seed": seed}), actions, FIRST * spec.control_interval)
    policy = Playback(read_action_table(actions, spec, FIRST))
    for number in range(3):
        record(policy, LATER if number else FIRST, 3 * seed + number, folder / f"log{number}.csv")
        learned, policy = foamrl.run(file, run, seed), foamrl.load_controller(run)
        if number != 1:
            live = foamrl.validate(arguments.flow, policy=run, out=arguments.folder / "live")
            figures = f"{live['drag_reduction']:.2%} | {live['controlled']['cl_std']:.3f}"
            print(f"| {seed} | {learned['real_time']:g} | {figures} |", flush=True)
