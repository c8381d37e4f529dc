"""More workers, more ranks, and datasets of 10 times the default and of 8 GB.

python benchmarks/scale.py RUN     RUN is a finished `cylinder` run. It needs 8 GB in $TMPDIR.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from timing import command

import foamrl
from foamrl.config import Hardware
from foamrl.data.episodes import save_episode
from foamrl.data.excitation import Sinusoid
from foamrl.runs.folder import RunFolder
from foamrl.runs.writing import open_run
from foamrl.surrogate.fitting import Fitting
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.training import Lesson
from foamrl.systems.rollout import rollout


def enlarged(run, folder, enough):
    """A copy of the run with its episodes repeated as new files, until `enough(copies, bytes)`."""
    shutil.copytree(run, folder)
    with open_run(folder) as work:
        data, copies, more = work.ledger.data, 1, []
        size = sum((folder / file).stat().st_size for file in data.episodes)
        while not enough(copies, copies * size):
            for file in data.episodes:
                episode = foamrl.load_episode(folder / file)
                # An exact repeat would be left out of the dataset.
                episode.sensors[0, 0] += 1e-6 * copies
                more.append(file.replace(".h5", f"-{copies}.h5"))
                save_episode(folder / more[-1], episode)
            copies += 1
        data = data.model_copy(update={"on_policy": (*data.on_policy, *more)})
        work.point_to(work.experiment(), data, work.surrogate, work.ledger.current)
    return folder


def epoch(folder):
    """Seconds for the CAE to see as many snapshots as there are, and for all of them to be encoded."""
    run, began = RunFolder(folder), time.perf_counter()
    model = Surrogate.load(folder / run.surrogate.file)
    fitting = Fitting(model, model.dataset(run.load(run.ledger.data.episodes)), Hardware())
    fitting.cae(Lesson(0, len(fitting.rows) / model.config.cae.batch / model.config.cae.steps))
    assert len(fitting.latents) == len(fitting.rows)
    return time.perf_counter() - began


def forces(ranks):
    with foamrl.make_env("cylinder", {"validation": {"duration": 2}}, ranks=ranks) as env:
        began = time.perf_counter()
        return rollout(env, Sinusoid(env.system, 1.0, 3.0), seed=0).quantities, time.perf_counter() - began


torch.set_num_threads(1)
with tempfile.TemporaryDirectory() as scratch:
    run, work = Path(sys.argv[1]), Path(scratch)
    collect = ["collect", "cylinder", "--set", "collect.episodes=8"]
    one, two = (command(*collect, "--set", f"workers={n}", "--out", work / str(n))[0] for n in (1, 2))
    print(f"Collecting 8 episodes: {one:.1f} s on 1 worker, {two:.1f} s on 2; {one / two:.2f}x", flush=True)
    (serial, alone), (parallel, shared) = forces(1), forces(2)
    print(
        f"2 ranks over 2 s: Cd and Cl within {np.abs(serial - parallel).max():.1e}; "
        f"{alone / shared:.2f}x as fast"
    )

    tenfold = enlarged(run, work / "tenfold", lambda copies, _: copies == 10)
    small, large = (min(epoch(folder) for _ in range(3)) for folder in (run, tenfold))
    print(
        f"An epoch: {small:.2f} s, and {large:.2f} s with 10x the episodes; {large / small:.1f}x", flush=True
    )
    huge = enlarged(run, work / "huge", lambda _, size: size >= 8e9)
    for stage in ("fit", "train"):
        wall, memory = command(stage, huge)
        count = len(RunFolder(huge).ledger.data.episodes)
        print(f"{stage} on 8 GB in {count} episodes: {wall:.0f} s, {memory:.2f} GB", flush=True)
