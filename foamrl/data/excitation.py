"""Open-loop signals that show the surrogate how the system answers its actuators."""

import numpy as np

from foamrl.systems.spec import Spec

# A burst's length in periods, the ends of its frequency over the system's own, and the noise.
# A flow that is learned in rounds gets so few periods of excitation that they need more variety.
USUAL, VARIED = (3, 0.7, 1.3, 0.25), (1.5, 0.55, 1.45, 0.3)


def correlated_noise(random: np.random.Generator, spec: Spec, steps: int) -> np.ndarray:
    """[steps, actions] of unit variance, with a memory of a sixth of the system's period."""
    memory = np.exp(-6 * spec.control_interval / spec.time_scale)
    noise = random.standard_normal((steps, len(spec.actions)))
    for step in range(1, steps):
        noise[step] = memory * noise[step - 1] + np.sqrt(1 - memory**2) * noise[step]
    return noise


def excitation(
    random: np.random.Generator, spec: Spec, steps: int, offset: float = 0.3, bursts: tuple[float, ...] = ()
) -> np.ndarray:
    """[steps, actions]: bursts of sinusoids near the system's frequency, steady offsets and noise."""
    length, slowest, fastest, noise = bursts or (VARIED if spec.base else USUAL)
    periods = np.arange(1, steps + 1) * spec.control_interval / spec.time_scale
    burst = (periods // length).astype(int)

    def draw(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, (burst[-1] + 1, len(spec.actions)))[burst]

    wave = draw(0.4, 1.1) * np.sin(2 * np.pi * (draw(slowest, fastest) * periods[:, None] + draw(0, 1)))
    steady = draw(-offset, offset)
    # A large offset leaves less room to swing in.
    return np.clip(
        wave * np.minimum(1, 1.3 - abs(steady)) + steady + noise * correlated_noise(random, spec, steps),
        -1,
        1,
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
