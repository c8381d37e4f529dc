"""foamrl's own episode files as sources. They are on control steps already, so columns are only chosen."""

from dataclasses import replace
from math import isclose
from pathlib import Path

import numpy as np

from foamrl.config.system import Recordings
from foamrl.data.actions import actions_of
from foamrl.data.columns import Series, matching
from foamrl.data.episodes import load_episode
from foamrl.errors import InputError
from foamrl.systems.episode import Episode


def own_episode(path: Path, config: Recordings) -> Episode:
    """With the file's own sensors, actuators and period, where the experiment lists none."""
    episode = load_episode(path)
    own = episode.spec
    if not isclose(own.control_interval, config.control_interval, rel_tol=1e-6):
        raise InputError(
            f"{path} has steps of {own.control_interval:.9g}. Set system.control_interval to that."
        )
    if config.readings not in ("auto", readings := "mean" if own.averaged else "instant"):
        raise InputError(f"{path} was recorded with `{readings}` readings. Set system.readings to that.")

    def places(patterns: list[str], names: tuple[str, ...]) -> list[list[int]]:
        index = {name: place for place, name in enumerate(names)}
        return [[index[name] for name in matching(pattern, index, path)] for pattern in patterns]

    sensors = [place for found in places([*config.sensors], own.sensors) for place in found]
    sensors = sensors or list(range(len(own.sensors)))
    quantities = [found[0] for found in places([*config.quantities.values()], own.quantities)]
    ranges = config.actions or {action.name: (action.low, action.high) for action in own.actions}
    actuators = [found[0] for found in places([*ranges], tuple(action.name for action in own.actions))]
    spec = own.model_copy(
        update={
            "actions": tuple(
                own.actions[place].model_copy(update={"name": name, "low": low, "high": high})
                for place, (name, (low, high)) in zip(actuators, ranges.items(), strict=True)
            ),
            "quantities": config.quantity_names,
            "time_scale": config.period or own.time_scale,
            "field": own.field if episode.fields.size else None,
            **{
                key: tuple(values[place] for place in sensors)
                for key in ("sensors", "positions", "spread")
                if len(values := getattr(own, key)) == len(own.sensors)
            },
        }
    )
    values = own.physical(episode.actions.astype(float))
    columns = [
        Series(f"{path}: action {own.actions[place].name!r}", episode.time[1:], values[:, place], knots=True)
        for place in actuators
    ]
    if not episode.steps or not np.isfinite(episode.sensors[:, sensors]).all():
        raise InputError(f"{path} has no steps, or readings that are NaN or infinite.")
    return replace(
        episode,
        spec=spec,
        sensors=episode.sensors[:, sensors],
        quantities=episode.quantities[:, quantities],
        actions=actions_of(columns, spec, episode.time),
    )
