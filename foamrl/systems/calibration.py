"""How much each sensor varies without control, which is the unit of `hardware.noise`."""

from pathlib import Path

import numpy as np

from foamrl.config import Objective
from foamrl.storage import cache_folder, key_of, make_once
from foamrl.systems.live import LiveSystem

PERIODS = 3
WAIT_SECONDS = 6 * 3600


def calibrate(live: LiveSystem) -> None:
    """Put the spread in the system's spec, and count the time that it takes as part of the spin-up."""
    steps = live.spec.steps_in(PERIODS)

    def measure() -> np.ndarray:
        readings = []
        with live.environment(Objective(), steps) as env:
            env.reset(seed=0)
            for _ in range(steps):
                observation, _, terminated, truncated, _ = env.step(live.spec.rest)
                readings.append(observation[: len(live.spec.sensors)])
                if terminated or truncated:
                    break
        return np.std(readings, 0)

    def write(path: Path) -> None:
        np.save(path, measure())

    # Only a system that needs a spin-up is slow enough for this to be worth keeping.
    if live.spin_up_time:
        path = cache_folder() / "spreads" / f"{key_of(live.key, live.code, steps)}.npy"
        make_once(path, write, WAIT_SECONDS)
        spread = np.load(path)
    else:
        spread = measure()
    live.spec = live.spec.model_copy(update={"spread": tuple(spread.tolist())})
    live.spin_up_time += steps * live.spec.control_interval
