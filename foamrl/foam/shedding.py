"""The cycles of a force history."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Cycles:
    """One value for each whole cycle of the lift."""

    period: np.ndarray
    cd_mean: np.ndarray
    cl_rms: np.ndarray


def cycles(time: np.ndarray, cd: np.ndarray, cl: np.ndarray) -> Cycles:
    """Split a history where the lift rises through its mean, between samples."""
    swing = cl - cl.mean()
    before = np.flatnonzero((swing[:-1] < 0) & (swing[1:] >= 0))
    share = swing[before] / (swing[before] - swing[before + 1])
    edges = time[before] + share * np.diff(time)[before]

    def mean(values: np.ndarray) -> np.ndarray:
        integral = np.cumsum(np.r_[0, np.diff(time) * (values[1:] + values[:-1]) / 2])
        return np.diff(np.interp(edges, time, integral)) / np.diff(edges)

    return Cycles(np.diff(edges), mean(cd), np.sqrt(mean(swing**2)))
