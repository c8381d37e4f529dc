"""The solver's speed: `fast` against `paper` settings, the bridge, a whole run and the latent environment.

python benchmarks/solver.py [RUN]     RUN is a finished run folder, for the latent environment
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from timing import command, seconds, seconds_per_simulated_second

import foamrl
from foamrl.data.excitation import excitation
from foamrl.foam.case import make_replayable
from foamrl.foam.developed import develop
from foamrl.foam.installation import openfoam
from foamrl.systems.rollout import Playback, rollout


def coupling(steps=100, repeats=3):
    """Whole processes on the same actions: through the bridge, and stock with a table and no output."""
    with foamrl.make_env("cylinder") as env:
        env.steps, flow = steps, env.flow
        developed = develop(openfoam(), flow)
        actions = excitation(np.random.default_rng(0), env.system, steps).astype(np.float32)
        coupled, stock = [], []
        for _ in range(repeats):
            began = time.perf_counter()
            rollout(env, Playback(actions), options={"start": 0})
            env.close()
            coupled.append(time.perf_counter() - began)

            case = Path(tempfile.mkdtemp())
            developed.case.stage(case, flow, state := developed.state(0))
            make_replayable(case, state.name, flow.control_interval, env.system.physical(actions))
            began = time.perf_counter()
            openfoam().run(case, "pimpleFoam")
            stock.append(time.perf_counter() - began)
            shutil.rmtree(case)
    return min(coupled), min(stock)


def steps_per_second(step, count):
    return count / seconds(step, 1)


def latent(folder):
    torch.set_num_threads(1)
    with foamrl.make_env(folder) as env:
        env.reset(seed=0)
        live = steps_per_second(lambda: env.step(np.zeros(1)), 1)
    print(f"live environment: {live:.0f} steps a second")
    plain = foamrl.make_latent_env(folder)
    plain.reset(seed=0)
    print(f"plain latent environment: {steps_per_second(lambda: plain.step(np.zeros(1)), 1) / live:.0f}x")
    for count in (16, 256, 4096):
        batch, actions = foamrl.make_latent_vec_env(folder, count), np.zeros((count, 1), np.float32)
        batch.reset()
        rate = steps_per_second(lambda: batch.step(actions), count)  # noqa: B023
        print(f"batch of {count}: {rate / live:,.0f}x")


if __name__ == "__main__":
    fast, paper = seconds_per_simulated_second("fast"), seconds_per_simulated_second("paper")
    print(f"wall s per simulated s: fast {fast:.2f}, paper {paper:.1f}; ratio {paper / fast:.1f}x")
    coupled, stock = coupling()
    print(f"coupled {coupled:.2f} s, stock {stock:.2f} s; coupling adds {coupled / stock - 1:.1%}")
    if len(sys.argv) > 1:
        with tempfile.TemporaryDirectory() as scratch:
            wall, memory = command("run", "cylinder", "--out", scratch)
        print(f"a whole run: {wall:.0f} s, as long as {wall / paper:.1f} s of paper flow; {memory:.1f} GB")
        latent(sys.argv[1])
