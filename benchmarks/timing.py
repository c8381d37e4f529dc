"""The unit in which the benchmarks give time."""

import time

import numpy as np

import foamrl


def seconds_per_simulated_second(solver):
    """Of the developed, uncontrolled flow on one core, over two shedding periods. Start-up is left out."""
    with foamrl.make_env("cylinder", solver=solver) as env:
        env.reset(seed=0)
        began = time.perf_counter()
        for _ in range(env.system.steps_in(2)):
            info = env.step(np.zeros(1))[4]
        return (time.perf_counter() - began) / info["time"]
