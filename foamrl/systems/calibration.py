"""How much a system varies without control: the unit of `hardware.noise`, and of an actuator's effect."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from foamrl.config import Objective
from foamrl.storage import cache_folder, key_of, make_once
from foamrl.systems.live import LiveSystem

PERIODS = 3
WAIT_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Uncontrolled:
    spread: np.ndarray
    """Each sensor's standard deviation."""
    field_spread: np.ndarray
    """That of each value of the snapshot."""
    quantities: np.ndarray
    """[steps, quantities]"""


def calibrate(live: LiveSystem) -> Uncontrolled:
    """Put the spread in the system's spec, and count the time that it takes as part of the spin-up."""
    found = uncontrolled(live)
    if not live.spec.spread:
        live.spec = live.spec.model_copy(update={"spread": tuple(found.spread.tolist())})
        live.spin_up_time += live.spec.steps_in(PERIODS) * live.spec.control_interval
    return found


def uncontrolled(live: LiveSystem) -> Uncontrolled:
    spec, steps = live.spec, live.spec.steps_in(PERIODS)

    def measure() -> Uncontrolled:
        readings, infos = [], []
        with live.environment(Objective(), steps) as env:
            env.reset(seed=0)
            for _ in range(steps):
                observation, _, terminated, truncated, info = env.step(spec.rest)
                readings.append(observation[: len(spec.sensors)])
                infos.append(info)
                if terminated or truncated:
                    break
        quantities = np.array([[info[name] for name in spec.quantities] for info in infos])
        return Uncontrolled(np.std(readings, 0), np.std([info["field"] for info in infos], 0), quantities)

    def write(path: Path) -> None:
        np.savez(path, **vars(measure()))

    # Only a system that needs a spin-up is slow enough for this to be worth keeping.
    if not live.goes_on:
        return measure()
    path = cache_folder() / "measured" / f"{key_of(live.key, live.code, steps)}.npz"
    make_once(path, write, WAIT_SECONDS)
    return Uncontrolled(**np.load(path))
