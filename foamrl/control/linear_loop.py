"""A linear plant under a linear controller: its modes, its frequency response and its margins."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# A mode that turns by less than this in a step is a drift, of which a surrogate knows little.
SLOWEST_TURN = 0.05
# Steps of the search for a margin: in delay, in control steps, and in gain, in octaves.
DELAY_STRIDE, GAIN_STRIDE, MOST_OCTAVES, BISECTIONS = 0.25, 0.5, 5, 5


@dataclass(frozen=True)
class StateSpace:
    """x' = a x + b u and y = c x + d u, from one control step to the next."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray


def leading_mode(matrix: np.ndarray) -> tuple[complex, np.ndarray]:
    """The logarithm of the eigenvalue, and the eigenvector, of the oscillation that grows fastest."""
    values, vectors = np.linalg.eig(matrix)
    index = _sizes(values).argmax()
    return complex(np.log(complex(values[index]))), vectors[:, index]


def _sizes(values: np.ndarray) -> np.ndarray:
    return abs(values) * (np.angle(values) > SLOWEST_TURN)


def first_failure(fails: Callable[[float], bool], stride: float, most: float) -> float | None:
    """The least value from 0 on that fails, if any up to `most` does."""
    high = next((float(x) for x in np.arange(0, most + stride / 2, stride) if fails(x)), None)
    if not high:
        return high
    low = high - stride
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if fails(middle) else (middle, high)
    return (low + high) / 2


@dataclass(frozen=True)
class LinearLoop:
    """The controller is u[k] = sum over i of taps[i] y[k - i] + echoes[i] u[k - 1 - i]."""

    plant: StateSpace
    taps: np.ndarray
    """[history, actions, sensors]"""
    echoes: np.ndarray
    """[history, actions, actions]"""
    delay: float = 0.0
    """Steps by which the readings are late already."""

    def controller(self, delay: float = 0.0, gain: float = 1.0) -> StateSpace:
        """In the observer's canonical form. Part of a step of `delay` interpolates."""
        whole, share = int(delay), delay % 1
        taps = sum(
            gain * weight * np.pad(self.taps, ((whole + k, 2 - k), (0, 0), (0, 0)))
            for k, weight in enumerate((1 - share, share))
        )
        assert isinstance(taps, np.ndarray)
        echoes = np.pad(self.echoes, ((0, whole + 1), (0, 0), (0, 0))).reshape(-1, self.echoes.shape[-1])
        size, actions = echoes.shape
        c = np.eye(actions, size)
        return StateSpace(
            np.eye(size, k=actions) + echoes @ c, taps[1:].reshape(size, -1) + echoes @ taps[0], c, taps[0]
        )

    def closed(self, delay: float = 0.0, gain: float = 1.0) -> np.ndarray:
        """The matrix of the plant's state and the controller's, with more `delay`."""
        p, k = self.plant, self.controller(self.delay + delay, gain)
        return np.block([[p.a + p.b @ k.d @ p.c, p.b @ k.c], [k.b @ p.c, k.a]])

    def response(self, turns: np.ndarray) -> np.ndarray:
        """[turns, actions, sensors]: the controller's, to oscillations of so many radians a step."""
        lags = np.exp(-1j * np.outer(turns, np.arange(len(self.taps) + 1)))
        own = np.eye(self.echoes.shape[-1]) - np.tensordot(lags[:, 1:], self.echoes, 1)
        return np.linalg.solve(own, np.tensordot(lags[:, :-1], self.taps, 1))

    def _grows(self, delay: float = 0.0, gain: float = 1.0) -> bool:
        return bool(_sizes(np.linalg.eigvals(self.closed(delay, gain))).max() > 1)

    def delay_margin(self, most: float) -> float | None:
        """Steps of more delay at which an oscillation grows."""
        return first_failure(self._grows, DELAY_STRIDE, most)

    def gain_margin(self, upwards: bool) -> float | None:
        """The factor on the action at which an oscillation grows."""
        sign = 1 if upwards else -1
        octaves = first_failure(lambda x: self._grows(gain=2 ** (sign * x)), GAIN_STRIDE, MOST_OCTAVES)
        return None if octaves is None else 2 ** (sign * octaves)
