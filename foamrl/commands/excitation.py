"""The `excite` command: what to record on a rig."""

import math
from pathlib import Path

import numpy as np

from foamrl.config import Experiment
from foamrl.config.experiment import MAX_EPISODE_STEPS
from foamrl.config.system import Recordings
from foamrl.data.excitation import VARIED, excitation
from foamrl.data.histories import write_table
from foamrl.errors import InputError
from foamrl.storage import seed_of
from foamrl.systems.episode import Episode
from foamrl.systems.hardware import actuate
from foamrl.systems.spec import Action, Spec

# The periods of excitation that a first controller needs, and those of a log under one.
PERIODS, UNDER_CONTROL = 90, 24
# The held-out error of a free rollout from which a surrogate is not worth a trial on the rig.
POOR = 0.6


def _spec(system: Recordings) -> Spec:
    """Before there is any log, the experiment has to give the period."""
    from foamrl.data.importing import read_recordings

    if not system.period:
        try:
            return next(read_recordings(system))[1].spec
        except InputError as error:
            raise InputError(
                f"Set system.period to the flow's own, or give a log that shows it. {error}"
            ) from None
    return Spec(
        sensors=(),
        actions=tuple(
            Action(name=name, unit="", low=low, high=high) for name, (low, high) in system.actions.items()
        ),
        field=None,
        quantities=(),
        parameters={},
        control_interval=system.control_interval,
        time_scale=system.period,
    )


def write_excitation(experiment: Experiment, path: Path, duration: float | None = None) -> float:
    """An action table that starts at rest and keeps to `hardware.rate_limit`. Returns its duration."""
    system, hardware = experiment.system, experiment.hardware.model_copy(update={"lag": 0.0})
    if not (isinstance(system, Recordings) and system.actions):
        raise InputError("`excite` is for a rig: an experiment with system.sources and system.actions.")
    if path.exists():
        raise InputError(f"{path} exists already. Give --out a new file.")
    spec, interval = _spec(system), system.control_interval
    duration = PERIODS * spec.time_scale if duration is None else duration
    if not 1 <= duration / interval <= MAX_EPISODE_STEPS:
        raise InputError(
            f"--duration must be from 1 to {MAX_EPISODE_STEPS:,} control steps of {interval:g} s."
        )
    random, steps = np.random.default_rng(seed_of(experiment.seed, "excite")), round(duration / interval)
    # A wave that the actuator can follow keeps its shape, where a clipped one would turn into a triangle.
    size = min(1, hardware.rate_limit * spec.time_scale / (2 * math.pi) or 1)
    actions = [spec.rest.astype(float)]
    for wanted in excitation(random, spec, steps, bursts=VARIED):
        actions.append(actuate(hardware, interval, actions[-1], spec.rest + size * (wanted - spec.rest)))
    table = np.column_stack([interval * np.arange(steps + 1), spec.physical(np.array(actions))])
    write_table(path, ["time", *(action.name for action in spec.actions)], table)
    return steps * interval


def what_to_record(episodes: list[Episode], errors: dict[str, float]) -> str:
    period, error = episodes[0].spec.time_scale, errors["lstm_rollout"]
    recorded = sum(episode.duration for episode in episodes)
    if recorded < PERIODS * period / 2 or error > POOR:
        return (
            f"The logs hold {recorded / period:.0f} periods, and forecasts from them are {error:.0%} off. "
            f"Record another {PERIODS * period:.3g} s of `foamrl excite` with a new --seed, and run again."
        )
    return (
        f"Next, record {UNDER_CONTROL * period:.2g} s under this controller (`foamrl export --c`), from the "
        "uncontrolled flow on. Add that log to system.sources, and run this again."
    )
