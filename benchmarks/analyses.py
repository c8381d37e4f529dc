"""`explain`, `sensors` and the exports of a finished run, against the live solver.

python benchmarks/analyses.py RUN [explain] [exports] [sensors]
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import command, seconds

import foamrl
from foamrl.config import Hardware
from foamrl.execution.preparation import measure
from foamrl.foam import text_output
from foamrl.foam.installation import openfoam
from foamrl.runs.writing import open_run
from foamrl.stages import sensing
from foamrl.stages.machine import repeatable_torch
from foamrl.systems.environments import open_system
from foamrl.systems.rollout import Playback, rollout

TIMER = """
#include "controller.c"
#include <stdio.h>
#include <time.h>
int main(void) {
    float seen[FOAMRL_OBSERVATIONS] = {0}, memory[FOAMRL_MEMORY];
    float action[FOAMRL_ACTIONS], value[FOAMRL_ACTIONS];
    double sum = 0;
    foamrl_reset(memory);
    for (int k = 0; k < 1000000; ++k) {
        seen[k % FOAMRL_OBSERVATIONS] = 0.01f * (k % 7);
        foamrl_step(seen, memory, action, value);
        sum += action[0];
    }
    printf("%.1f %g", (double)clock() / CLOCKS_PER_SEC, sum);
}
"""


def episode(policy, periods, start, delay=0):
    with live.environment(experiment.objective, live.spec.steps_in(periods)) as env:
        return rollout(env, policy, Hardware(delay=delay), options={"start": start})


def explain():
    wall = command("explain", run)[0]
    found, spec = json.loads((run / "explain.json").read_text()), live.spec
    # One oscillation fitted to the lift of the steady flow, four to seven periods after a faint pulse.
    measure(live, experiment.system, 30 * spec.time_scale)
    pulse = np.zeros((spec.steps_in(7), len(spec.actions)))
    pulse[:2] = 1e-3 * live.spec.authority
    lift = np.diff(episode(Playback(pulse), 7, "steady").quantity("cl"))[spec.steps_in(4) :]
    weights = np.linalg.lstsq(np.c_[lift[1:-1], lift[:-2]], lift[2:])[0]
    rate = np.log(np.roots([1, *-weights])[0]) / spec.control_interval
    # The loop has failed if, after 40 periods, a tenth of the gain is missing or of the swing is left.
    base, low, high = live.spec.base, 0, 1
    drag, swing = np.mean(base.shedding, 0)[0], np.std(base.shedding, 0)[1]
    for _ in range(5):
        middle = (low + high) / 2
        cd, cl = episode(foamrl.load_controller(run), 40, 2, middle).quantities[-spec.steps_in(3) :, :2].T
        failed = drag - cd.mean() < 0.9 * (drag - base.steady[0]) or cl.std() > 0.1 * swing
        low, high = (low, middle) if failed else (middle, high)
    ours = found["open_loop"]
    print(
        f"explain, in {wall:.0f} s: growth rate {ours['growth_rate']:.4g}, live {rate.real:.4g}; "
        f"frequency {ours['frequency']:.4g}, live {abs(rate.imag) / 2 / np.pi:.4g}; "
        f"delay margin {found['delay_margin'] / spec.control_interval:.2f} steps, live {(low + high) / 2:.2f}"
    )


def exports():
    command("export", run, "--c", work / "controller.c", "--case", work / "case")
    (work / "timer.c").write_text(TIMER)
    openfoam().run(work, "gcc", "-std=c99", "-O2", "timer.c", "-o", "timer")
    time = float(subprocess.run([work / "timer"], capture_output=True, check=True).stdout.split()[0])
    controller, reading = foamrl.load_controller(run), np.zeros(len(live.spec.sensors))
    openfoam().run(work / "case", live.solver)
    times, cd = text_output.read_columns(
        text_output.output_files(work / "case")["forces/coefficient"], ["Cd"]
    ).T
    own = episode(controller, experiment.validation.span / live.spec.time_scale, 2)
    errors = np.interp(times[-1] - own.duration + own.time[1:], times, cd) - own.quantity("cd")
    print(
        f"C: {time} microseconds a step, {1e6 * seconds(lambda: controller.act(reading)) / time:.0f} "
        f"times as fast as Python. The case's Cd is off by {abs(errors.mean()):.1e}, "
        f"at most {abs(errors).max():.1e}"
    )


def sensors():
    def gain(number):
        results = foamrl.validate(run, {"validation.episodes": 1}, controller=number)
        return f"{results['drag_reduction']:.2%} ({results['controlled']['cl_std']:.3f})"

    wall, random = command("sensors", run, "--count", 2)[0], np.random.default_rng(0)
    print(
        f"sensors, in {wall:.0f} s: {json.loads((run / 'sensors.json').read_text())['chosen']}: {gain(None)}"
    )
    for _ in range(5):
        pair = random.choice(len(live.spec.sensors), 2, replace=False).tolist()
        with open_run(run) as folder, repeatable_torch(experiment):
            first = folder.controller(1)
            basis = sensing.Basis(experiment, first.data, first.surrogate)
            number = folder.add_controller(sensing.learn_with(folder, basis, pair))
        print(f"{pair}: {gain(number)}", flush=True)


with tempfile.TemporaryDirectory() as scratch:
    work = Path(scratch)
    run = shutil.copytree(sys.argv[1], work / "run")
    experiment = foamrl.load_experiment(run)
    live = open_system(experiment.system)
    for part in (explain, exports, sensors):
        if part.__name__ in (sys.argv[2:] or [part.__name__]):
            part()
