"""Episodes from recorded data, and action tables."""

import glob
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamrl.config.experiment import MAX_EPISODE_BYTES, MAX_EPISODE_STEPS
from foamrl.config.system import Recordings
from foamrl.data.columns import Series, matching, natural_order, plain_name
from foamrl.data.sources import open_source
from foamrl.data.tables import Table
from foamrl.errors import InputError
from foamrl.systems.episode import ARRAYS, Episode
from foamrl.systems.spec import Action, Spec

# The share of its range by which an action may pass a limit, for rounding.
SLACK = 1e-3


def read_recordings(config: Recordings) -> Iterator[tuple[Path, Episode]]:
    """One episode from each source, all under the spec of the first."""
    paths, spec = [path for source in config.sources for path in _expand(source)], None
    for path in dict.fromkeys(paths):
        episode = _episode(path, config)
        spec = spec or episode.spec.model_copy(update={"time_scale": config.period or _main_period(episode)})
        if list(map(plain_name, episode.spec.sensors)) != list(map(plain_name, spec.sensors)):
            raise InputError(
                f"{path} has other sensors than {paths[0]}. List the common ones in system.sensors."
            )
        if episode.spec.field != spec.field:
            raise InputError(f"{path} and {paths[0]} do not have snapshots on the same grid.")
        yield path, replace(episode, spec=spec)


def episode_key(episode: Episode) -> str:
    digest = hashlib.sha256(episode.spec.model_dump_json().encode())
    for name in ARRAYS:
        digest.update(np.ascontiguousarray(getattr(episode, name)).ravel().data)
    return digest.hexdigest()[:12]


def _expand(source: str) -> list[Path]:
    # Only `*` is special: brackets are common in folder names.
    found = [source] if Path(source).exists() else glob.glob(glob.escape(source).replace("[*]", "*"))
    if not found:
        raise InputError(f"system.sources: {source} does not exist.")
    return [Path(name) for name in sorted(found, key=natural_order)]


def _episode(path: Path, config: Recordings) -> Episode:
    source, interval = open_source(path, config), config.control_interval
    actions = [matching(name, source.names, path)[0] for name in config.actions]
    quantities = [matching(name, source.names, path)[0] for name in config.quantities.values()]
    sensors = [name for pattern in config.sensors for name in matching(pattern, source.names, path)]
    sensors = sensors or sorted(set(source.spare) - {*actions, *quantities}, key=natural_order)
    if not sensors:
        raise InputError(f"{path} has no column left to be a sensor. List some in system.sensors.")
    columns = source.read(list(dict.fromkeys([*sensors, *actions, *quantities])))
    for series in columns.values():
        series.check(interval)
    grid, snapshots = source.snapshots() or (None, None)
    if snapshots:
        snapshots.check(interval)

    sampled = [series for series in (*columns.values(), snapshots) if series and not series.knots]
    first, last = max(series.time[0] for series in sampled), min(series.time[-1] for series in sampled)
    # Where it can, each step falls on a snapshot, or else on a multiple of the interval from the first time.
    anchor = (snapshots or columns[actions[0] if actions else sensors[0]]).time[0]
    first = anchor + interval * np.ceil((first - anchor) / interval - 1e-6)
    steps = int((last - first) / interval + 1e-6)
    if not 1 <= steps <= MAX_EPISODE_STEPS or (
        snapshots and steps * snapshots.values[0].nbytes > MAX_EPISODE_BYTES
    ):
        raise InputError(
            f"{path}: its columns overlap for {max(steps, 0):,} control steps of {interval:g} s. "
            f"An episode has from 1 to {MAX_EPISODE_STEPS:,} steps, and at most 2 GB of snapshots."
        )
    times = first + interval * np.arange(steps + 1)

    def table(names: list[str]) -> np.ndarray:
        return np.array([columns[name].at(times) for name in names]).T

    spec = Spec(
        sensors=tuple(sensors),
        actions=tuple(
            Action(name=name, unit="", low=low, high=high) for name, (low, high) in config.actions.items()
        ),
        field=grid,
        quantities=config.quantity_names,
        parameters={},
        control_interval=interval,
        time_scale=interval,
    )
    return Episode(
        spec=spec,
        time=times - first,
        sensors=table(sensors).astype(np.float32),
        fields=snapshots.at(times).astype(np.float32) if snapshots else np.zeros((steps + 1, 0), np.float32),
        quantities=table(quantities),
        actions=_actions([columns[name] for name in actions], spec, times, config.held),
        ending="end of the data",
    )


def _actions(columns: list[Series], spec: Spec, times: np.ndarray, held: bool) -> np.ndarray:
    """[steps, actions], in [-1, 1], for the steps between `times`."""
    for series, action in zip(columns, spec.actions, strict=True):
        slack = SLACK * (action.high - action.low)
        if (beyond := (series.values < action.low - slack) | (series.values > action.high + slack)).any():
            raise InputError(
                f"{series.origin} is {series.values[beyond][0]:g} at t = {series.time[beyond][0]:g}, "
                f"outside the range of {action.name}, {action.low:g} to {action.high:g}."
            )
    values = [series.held_at(times[:-1]) if held else series.at(times[1:]) for series in columns]
    return (
        spec.normalised(np.reshape(values, (len(columns), len(times) - 1)).T).clip(-1, 1).astype(np.float32)
    )


def _main_period(episode: Episode) -> float:
    """Of the strongest frequency in the sensors that fits three times into the episode."""
    readings = episode.sensors - episode.sensors.mean(0)
    padded = 4 * len(readings)
    power = abs(np.fft.rfft(readings * np.hanning(len(readings))[:, None], padded, axis=0)) ** 2
    frequency = np.fft.rfftfreq(padded, episode.spec.control_interval)
    fits = frequency >= min(3 / episode.duration, frequency[-1])
    power = fits * (power / power.sum(0).clip(1e-30)).sum(1)
    return 1 / frequency[max(int(power.argmax()), 1)]


def read_action_table(path: Path, spec: Spec, steps: int) -> np.ndarray:
    """[steps, actions] from a table of values in the actuators' units, taken as linear between rows."""
    table, times = Table(path, "time"), spec.control_interval * np.arange(steps + 1)
    lone = len(table.names) == len(spec.actions) == 1
    names = table.names if lone else [matching(action.name, table.names, path)[0] for action in spec.actions]
    columns = list(table.read(names, knots=True).values())
    for series in columns:
        series.check(spec.control_interval)
        if series.time[0] > times[1] * (1 + 1e-6) or series.time[-1] < times[-1] * (1 - 1e-6):
            raise InputError(
                f"{path} covers t = {series.time[0]:g} to {series.time[-1]:g}; "
                f"it must cover 0 to {times[-1]:g}."
            )
    return _actions(columns, spec, times, held=False)
