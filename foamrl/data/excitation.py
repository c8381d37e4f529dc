"""Open-loop signals that show the surrogate how the system answers its actuators."""

import numpy as np

from foamrl.systems.spec import Spec

BURST_PERIODS = 1.5


def correlated_noise(random: np.random.Generator, spec: Spec, steps: int) -> np.ndarray:
    """[steps, actions] of unit variance, with a memory of a sixth of the system's period."""
    memory = np.exp(-6 * spec.control_interval / spec.time_scale)
    noise = random.standard_normal((steps, len(spec.actions)))
    for step in range(1, steps):
        noise[step] = memory * noise[step - 1] + np.sqrt(1 - memory**2) * noise[step]
    return noise


def excitation(random: np.random.Generator, spec: Spec, steps: int, offset: float = 0.3) -> np.ndarray:
    """[steps, actions]: bursts of sinusoids near the system's frequency, steady offsets and noise."""
    periods = np.arange(1, steps + 1) * spec.control_interval / spec.time_scale
    burst = (periods // BURST_PERIODS).astype(int)

    def draw(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, (burst[-1] + 1, len(spec.actions)))[burst]

    wave = draw(0.4, 1.1) * np.sin(2 * np.pi * (draw(0.55, 1.45) * periods[:, None] + draw(0, 1)))
    steady = draw(-offset, offset)
    # A large offset leaves less room to swing in.
    return np.clip(
        wave * np.minimum(1, 1.3 - abs(steady)) + steady + 0.3 * correlated_noise(random, spec, steps), -1, 1
    )


class Sinusoid:
    """A policy that ignores the sensors and swings every actuator about its rest. `frequency` is in Hz."""

    def __init__(self, spec: Spec, amplitude: float, frequency: float) -> None:
        self._rest, self._amplitude = spec.rest, amplitude
        self._advance = 2 * np.pi * frequency * spec.control_interval
        self.reset()

    def reset(self) -> None:
        self._steps = 0

    def act(self, observation: np.ndarray) -> np.ndarray:
        self._steps += 1
        return self._rest + np.float32(self._amplitude * np.sin(self._advance * self._steps))
