"""From samples that come faster than the control steps to one value a step, without aliasing."""

import numpy as np

from foamrl.data.columns import Series

# A series is fast from this many samples a control step.
FAST = 1.5
# An actuator's column is noisy if its third differences exceed this share of its spread.
ROUGH = 0.005
# Control steps in the shortest period that a controller can follow.
FOLLOWED_STEPS = 4


def is_fast(series: Series, interval: float) -> bool:
    return not series.knots and bool(FAST * np.median(np.diff(series.time)) <= interval)


def mean_before(series: Series, times: np.ndarray, interval: float, held: bool = False) -> np.ndarray:
    """The mean over the interval that ends at each time.

    A sample stands for the time since the one before, or if it is `held`, until the next.
    """
    level, elapsed = series.values[0], series.time - series.time[0]
    values = series.values[:-1] if held else series.values[1:]
    integral = np.r_[0, np.cumsum((values - level) * np.diff(elapsed))]
    ends = times - series.time[0]
    return (
        level
        + (np.interp(ends, elapsed, integral) - np.interp(ends - interval, elapsed, integral)) / interval
    )


def actuator_values(series: Series, times: np.ndarray, held: bool, filtered: bool) -> np.ndarray:
    """[steps]: the action of each step between `times`, in the actuator's unit."""
    interval = (times[-1] - times[0]) / (len(times) - 1)
    if not (filtered and is_fast(series, interval) and _is_noisy(series, interval)):
        return series.held_at(times[:-1]) if held else series.at(times[1:])
    return mean_before(series, times[1:], interval, held=True) if held else _ramps(series, times)[1:]


def _is_noisy(series: Series, interval: float) -> bool:
    """A command is smooth between the control steps, and is taken as it is. A measurement is not."""
    values = series.at(np.linspace(series.time[0], series.time[-1], len(series.time)))
    eighth = max(1, int(interval / np.median(np.diff(series.time)) / 8))
    thirds = [abs(np.diff(values[::stride], 3)) for stride in (1, eighth)]
    # A low quantile passes over the corners and jumps of a command.
    return any(len(third) and np.quantile(third, 0.2) > ROUGH * values.std() for third in thirds)


def _ramps(series: Series, times: np.ndarray) -> np.ndarray:
    """[times]: the corners of the ramps that fit best. A mean would put the actuator half a step late."""
    from scipy.linalg import solveh_banded

    count, inside = len(times), (series.time >= times[0]) & (series.time <= times[-1])
    place, values = np.interp(series.time[inside], times, np.arange(count)), series.values[inside]
    step = place.astype(int).clip(max=count - 2)
    late = place - step

    def total(at_start: np.ndarray, at_end: np.ndarray) -> np.ndarray:
        return np.bincount(step, at_start, count) + np.bincount(step + 1, at_end, count)

    # The small terms settle a corner that has no sample near it.
    bands = [np.bincount(step + 1, late * (1 - late), count), total((1 - late) ** 2, late**2) + 1e-6]
    return solveh_banded(np.array(bands), total((1 - late) * values, late * values) + 1e-6 * series.at(times))


def main_period(sensors: list[Series], times: np.ndarray) -> float:
    """Of the sensors' strongest frequency that fits three times between `times`, and that they resolve.

    The spectra are of all the samples, so that nothing faster folds into them.
    """
    steps, duration = len(times) - 1, times[-1] - times[0]
    cycles = np.arange(2 * steps + 1) / 4
    power = np.zeros(len(cycles))
    for series in sensors:
        count = max(steps, round(np.ptp(np.searchsorted(series.time, times[[0, -1]]))))
        values = series.at(np.linspace(times[0], times[-1], count, endpoint=False))
        spectrum = abs(np.fft.rfft((values - values.mean()) * np.hanning(count), 4 * count)) ** 2
        power += spectrum[: len(cycles)] / max(spectrum.sum(), 1e-30)
    power *= cycles >= min(3, cycles[-1])
    # What is too fast to follow is hum, unless there is nothing slower.
    slower = power * (cycles <= steps / FOLLOWED_STEPS)
    strongest = (slower if slower.max() > 0.01 * power.max() else power).argmax()
    return float(duration / cycles[max(int(strongest), 1)])
