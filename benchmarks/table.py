"""Every command and public function, on a small input and on larger ones. It takes 20 minutes.

python benchmarks/table.py

Training is cut to `--quick`, so that what grows with the input stands out.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from timing import command, seconds

import foamrl
from foamrl.config.loading import parse_overrides
from foamrl.foam.installation import openfoam
from foamrl.runs.folder import RunFolder

PROBES = [[0.3 + 0.025 * column, 0.1 + 0.02 * row] for column in range(20) for row in range(10)]
INPUTS = {
    "Small": [],
    "10x episodes": ["collect.episodes=20", "rounds.budget=46"],
    "4x grid": ["system.snapshot.points=[128,64]"],
    "Fine mesh": ["system.mesh=fine"],
    "200 probes": [f"system.probes={PROBES}"],
}


def commands(work, sets):
    """Seconds by name."""
    run, sets = work / "run", [*sets, "validation.episodes=1"]
    quick = ["cylinder", "--quick", *(part for text in sets for part in ("--set", text))]
    # The spin-up is made once, and is not timed.
    foamrl.make_env(foamrl.load_experiment("cylinder", parse_overrides(sets), quick=True))
    calls = {
        "run": ["run", *quick, "--out", work / "whole"],
        "run, resumed": ["run", work / "whole"],
        "baseline": ["baseline", "ppo", *quick, "--out", work / "ppo"],
        "collect": ["collect", *quick, "--out", run],
        "fit": ["fit", run],
        "train": ["train", run],
        "validate": ["validate", run],
        "report": ["report", run],
        "export --onnx": ["export", run, "--onnx", work / "controller.onnx"],
        "export --c": ["export", run, "--c", work / "controller.c"],
        "export --case": ["export", run, "--case", work / "loop"],
        "export --csv": ["export", run, "--csv", work / "episode.csv"],
        "export --paraview": ["export", run, "--paraview", work / "series"],
        "compare": ["compare", run, "--out", work / "figure.png"],
        "status": ["status", run],
        "study": ["study", "reduction", run, "--size", 10],
        "explain": ["explain", work / "whole"],
        "sensors": ["sensors", work / "whole", "--count", 2],
        "sensors --among field": ["sensors", work / "whole", "--count", 2, "--among", "field"],
    }
    times = {name: command(*call)[0] for name, call in calls.items()}
    for index, file in enumerate(RunFolder(run).ledger.data.episodes):
        episode = foamrl.load_episode(run / file)
        table = np.c_[
            episode.time, episode.sensors, np.r_[0, episode.actions[:, 0]], episode.quantities[:, 0]
        ]
        header = ",".join(["time", *(f"p{k}" for k in range(episode.sensors.shape[1])), "omega", "cd"])
        np.savetxt(work / f"log{index}.csv", table, delimiter=",", header=header, comments="")
    (work / "logs.toml").write_text(
        'objective.linear.cd = 1\n[system]\nsources = "log*.csv"\ncontrol_interval = 0.04\n'
        'actions.omega = [-1, 1]\nquantities.cd = "cd"'
    )
    times["excite"] = command(
        "excite", work / "logs.toml", "--set", "system.period=0.34", "--out", work / "actions.csv"
    )[0]
    return times | {"import": command("import", work / "logs.toml", "--out", work / "imported")[0]}


def functions(work):
    run, action = work / "run", np.zeros(1, np.float32)
    controller, episode = foamrl.load_controller(run), foamrl.load_episode(next(run.glob("episodes/*.h5")))
    latent, batch = foamrl.make_latent_env(run), foamrl.make_latent_vec_env(run)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(work / "controller.onnx", options)
    feed = {given.name: np.zeros(given.shape, np.float32) for given in session.get_inputs()}
    latent.reset(seed=0), batch.reset()
    with foamrl.make_env(run) as env:
        calls = {
            "load_experiment": lambda: foamrl.load_experiment(run),
            "load_episode": lambda: foamrl.load_episode(next(run.glob("episodes/*.h5"))),
            "load_controller": lambda: foamrl.load_controller(run),
            "make_env": lambda: foamrl.make_env(run),
            "env.reset": env.reset,
            "env.step": lambda: env.step(action),
            "controller.act": lambda: controller.act(feed["observation"]),
            "ONNX step": lambda: session.run(None, feed),
            "forecast, 25 steps": lambda: foamrl.forecast(run, episode, np.zeros((25, 1))),
            "make_latent_env": lambda: foamrl.make_latent_env(run),
            "latent step": lambda: latent.step(action),
            "latent step of 256": lambda: batch.step(np.zeros((256, 1))),
        }
        return {name: seconds(call, 0.3) for name, call in calls.items()}


def python(program):
    return seconds(lambda: subprocess.run([sys.executable, "-c", program], check=True), 4)


torch.set_num_threads(1)
with tempfile.TemporaryDirectory() as scratch:
    columns = {}
    for label, sets in INPUTS.items():
        (work := Path(scratch, label)).mkdir()
        columns[label] = commands(work, sets) | functions(work)
    print("| | Small | " + " | ".join(list(INPUTS)[1:]) + " |\n" + "|---" * (len(INPUTS) + 1) + "|")
    for name, small in columns["Small"].items():
        ratios = " | ".join(f"{column[name] / small:.1f}x" for column in list(columns.values())[1:])
        print(f"| `{name}` | {f'{small:.1f} s' if small > 0.5 else f'{1e3 * small:.3g} ms'} | {ratios} |")

    yardstick = python("import torch, stable_baselines3")
    case = shutil.copytree(
        openfoam().root / "tutorials/incompressible/pimpleFoam/RAS/pitzDaily", Path(scratch, "case")
    )
    others = {
        "import foamrl": python("import foamrl"),
        "foamrl --help": seconds(lambda: command("--help"), 4),
        "foamrl list": seconds(lambda: command("list"), 2),
        "foamrl settings": seconds(lambda: command("settings"), 2),
        "foamrl doctor": command("doctor")[0],
        "foamrl sweep, 2 small runs": command(
            "sweep", "cylinder", "--quick", "--set", "validation.episodes=1", "--over", "seed=0,1",
            "--out", Path(scratch, "sweep"),
        )[0],
        "foamrl sweep, 3 weights": command(
            "sweep", "cylinder", "--quick", "--set", "validation.episodes=1",
            "--over", "objective.linear.power=0,10,100", "--out", Path(scratch, "weights"),
        )[0],
        "foamrl init, 12,225 cells": command("init", case, "--out", Path(scratch, "case.toml"))[0],
    }  # fmt: skip
    print(f"\n| | Time | Against `import torch, stable_baselines3`, {yardstick:.2f} s |\n|---|---|---|")
    for name, time in others.items():
        print(f"| `{name}` | {time:.2f} s | {time / yardstick:.2f} |")
