"""Actions from the recorded values of actuators, and from action tables."""

from pathlib import Path

import numpy as np

from foamrl.data.columns import Series, matching
from foamrl.data.filtering import actuator_values
from foamrl.data.tables import Table
from foamrl.errors import InputError
from foamrl.systems.spec import Spec

# The share of its range by which an action may pass a limit, for rounding.
SLACK = 1e-3


def actions_of(columns: list[Series], spec: Spec, times: np.ndarray, held: bool = False) -> np.ndarray:
    """[steps, actions], in [-1, 1], for the steps between `times`."""
    needed, rounding = times[:-1] if held else times[1:], 1e-3 * spec.control_interval
    for series, action in zip(columns, spec.actions, strict=True):
        start, end = series.time[[0, -1]]
        if start > needed[0] + rounding or end < needed[-1] - rounding - 1e-6 * (times[-1] - times[0]):
            raise InputError(
                f"{series.origin.partition(': column ')[0]} covers t = {start:.13g} to {end:.13g}; "
                f"it must cover {times[0]:.13g} to {times[-1]:.13g}. Actions are not filled in."
            )
        slack = SLACK * (action.high - action.low)
        if (beyond := (series.values < action.low - slack) | (series.values > action.high + slack)).any():
            raise InputError(
                f"{series.origin} is {series.values[beyond][0]:g} at t = {series.place(beyond.argmax())}, "
                f"outside the range of {action.name}, {action.low:g} to {action.high:g}."
            )
    values = [actuator_values(series, times, held, spec.averaged) for series in columns]
    return spec.normalised(np.reshape(values, (len(columns), len(needed))).T).clip(-1, 1).astype(np.float32)


def read_action_table(path: Path, spec: Spec, steps: int) -> np.ndarray:
    """[steps, actions] from a table of values in the actuators' units, taken as linear between rows."""
    table, times = Table(path, "time"), spec.control_interval * np.arange(steps + 1)
    lone = len(table.names) == len(spec.actions) == 1
    names = table.names if lone else [matching(action.name, table.names, path)[0] for action in spec.actions]
    columns = list(table.read(names, knots=True).values())
    for series in columns:
        series.check(spec.control_interval)
    return actions_of(columns, spec, times)
