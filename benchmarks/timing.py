"""How the benchmarks take time."""

import os
import subprocess
import sys
import threading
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


def seconds(call, least=0.5):
    """The median time of a call, over at least `least` seconds of them."""
    times, began = [], time.perf_counter()
    while time.perf_counter() - began < least:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def command(*arguments):
    """Wall seconds and peak memory in GB of `foamrl ARGUMENTS`, which is killed after two hours."""
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "foamrl", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        limit = threading.Timer(7200, process.kill)
        limit.daemon = True
        limit.start()
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        limit.cancel()
    assert status == 0, messages.decode()
    return time.perf_counter() - began, usage.ru_maxrss / 1e6
