"""Episodes from recorded data."""

import glob
import hashlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from foamrl.config.experiment import MAX_EPISODE_BYTES, MAX_EPISODE_STEPS
from foamrl.config.system import Recordings
from foamrl.data.actions import actions_of, read_action_table
from foamrl.data.columns import Series, matching, natural_order, plain_name
from foamrl.data.filtering import is_fast, main_period, mean_before
from foamrl.data.own_episodes import own_episode
from foamrl.data.sensors import counts, named_otherwise
from foamrl.data.soundness import check_drag, check_moved
from foamrl.data.sources import Source, open_source
from foamrl.errors import InputError
from foamrl.systems.episode import ARRAYS, Episode
from foamrl.systems.spec import Action, BaseFlow, Spec

__all__ = ["check_drag", "episode_key", "read_action_table", "read_recordings"]

log = logging.getLogger(__name__)

# The share of a control step by which written times may be off.
ROUNDING = 1e-3


def read_recordings(config: Recordings) -> Iterator[tuple[Path, Episode]]:
    """One episode from each source, all under the spec of the first."""
    paths = list(dict.fromkeys(path for source in config.sources for path in _expand(source)))
    spec, actions = None, []
    for path in paths:
        is_own = path.suffix.lower() in (".h5", ".hdf5") and path.is_file()
        episode = own_episode(path, config) if is_own else _episode(path, config)
        spec = spec or episode.spec
        _check_alike(path, episode.spec, paths[0], spec)
        actions.append(episode.actions)
        if path == paths[-1]:
            check_moved(spec, actions)
        yield path, replace(episode, spec=spec)


def _check_alike(path: Path, spec: Spec, first: Path, model: Spec) -> None:
    if list(map(plain_name, spec.sensors)) != list(map(plain_name, model.sensors)):
        raise InputError(f"{path} has other sensors than {first}. List the common ones in system.sensors.")
    if spec.field != model.field:
        raise InputError(f"{path} and {first} do not have snapshots on the same grid.")
    if not np.array_equal(spec.action_scale, model.action_scale) or spec.signals != model.signals:
        raise InputError(f"{path} and {first} do not have the same actuators, ranges and known signals.")
    if spec.averaged != model.averaged:
        fast, other = (path, first) if spec.averaged else (first, path)
        raise InputError(
            f"The readings of {fast} are means over the control interval, and those of {other} are not. "
            "Set system.readings to `mean` or `instant` for all."
        )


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


def _read(
    path: Path, source: Source, config: Recordings, others: list[str]
) -> tuple[list[str], dict[str, Series]]:
    """The sensors' names, and the columns of the sensors and of `others`."""
    listed = [name for pattern in config.sensors for name in matching(pattern, source.names, path)]
    spare = [] if listed else sorted(set(source.spare) - set(others), key=natural_order)
    sensors = listed or [name for name in spare if source.simulated or not named_otherwise(name)]
    columns = source.read(list(dict.fromkeys([*sensors, *others])))
    if not listed and not source.simulated:
        sensors = [name for name in sensors if name.startswith("fields/") or not counts(columns[name])]
    if left := ", ".join(sorted(set(spare) - set(sensors))):
        log.info("%s: taken as counters, clocks or forces, not as sensors: %s", path, left)
    if not sensors:
        raise InputError(f"{path} has no column left to be a sensor. List some in system.sensors.")
    return sensors, {name: columns[name] for name in (*sensors, *others)}


def _episode(path: Path, config: Recordings) -> Episode:
    source, interval = open_source(path, config), config.control_interval
    actions = [matching(name, source.names, path)[0] for name in config.actions]
    quantities = [matching(name, source.names, path)[0] for name in config.quantities.values()]
    sensors, columns = _read(path, source, config, [*actions, *quantities])
    for series in columns.values():
        series.check(interval)
    grid, snapshots = source.snapshots() or (None, None)
    if snapshots:
        snapshots.check(interval)

    fast = {name for name in (*sensors, *quantities) if is_fast(columns[name], interval)}
    averaged = {"auto": bool(fast) and not source.simulated, "mean": True, "instant": False}[config.readings]
    means = fast if averaged else set()

    sampled = [series for series in (*columns.values(), snapshots) if series and not series.knots]
    first, last = max(series.time[0] for series in sampled), min(series.time[-1] for series in sampled)
    # A mean needs a whole interval before it.
    first = max([first, *(columns[name].time[0] + interval for name in means)])
    # Where it can, each step falls on a snapshot, or else on a multiple of the interval from the first time.
    anchor = (snapshots or columns[actions[0] if actions else sensors[0]]).time[0]
    first = anchor + interval * np.ceil((first - anchor) / interval - ROUNDING)
    steps = int((last - first) / interval + ROUNDING)
    if not 1 <= steps <= MAX_EPISODE_STEPS or (
        snapshots and steps * snapshots.values[0].nbytes > MAX_EPISODE_BYTES
    ):
        raise InputError(
            f"{path}: its columns overlap for {max(steps, 0):,} control steps of {interval:g} s. "
            f"An episode has from 1 to {MAX_EPISODE_STEPS:,} steps, and at most 2 GB of snapshots."
        )
    times = first + interval * np.arange(steps + 1)

    def table(names: list[str]) -> np.ndarray:
        return np.transpose(
            [mean_before(columns[n], times, interval) if n in means else columns[n].at(times) for n in names]
        )

    measured = table(quantities)
    # Nothing but its mean forces is known of the flow. With those it is learned as a live one is.
    is_wake = {"cd", "cl"} <= set(config.quantities)
    spec = Spec(
        base=BaseFlow(time=0, shedding=(tuple(measured.mean(0).tolist()),)) if is_wake else None,
        sensors=tuple(sensors),
        actions=tuple(
            Action(name=name, unit="", low=low, high=high) for name, (low, high) in config.actions.items()
        ),
        field=grid,
        quantities=config.quantity_names,
        parameters={},
        control_interval=interval,
        time_scale=config.period or main_period([columns[name] for name in sensors], times),
        averaged=averaged,
    )
    return Episode(
        spec=spec,
        time=interval * np.arange(steps + 1),
        sensors=table(sensors).astype(np.float32),
        fields=snapshots.at(times).astype(np.float32) if snapshots else np.zeros((steps + 1, 0), np.float32),
        quantities=measured,
        actions=actions_of([columns[name] for name in actions], spec, times, config.held),
        ending="end of the data",
    )
