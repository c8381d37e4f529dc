"""From an experiment to its live system and environments. Each kind is imported only when it is used."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from foamrl.config import Experiment, Flow, Source, load_experiment
from foamrl.config.objective import RewardFunction
from foamrl.config.system import Environment, Equation, System
from foamrl.config.times import in_periods, in_seconds
from foamrl.errors import InputError
from foamrl.foam.draft import Draft
from foamrl.systems.calibration import calibrate
from foamrl.systems.hardware import Env, with_hardware
from foamrl.systems.live import LiveSystem
from foamrl.systems.objective import with_objective
from foamrl.systems.spec import Spec


def open_system(config: System, draft: Draft | None = None) -> LiveSystem:
    """Set the system up. For a flow that may mean installing, compiling, meshing and spinning up."""
    if isinstance(config, Flow):
        from foamrl.systems.flow import FlowSystem

        return FlowSystem(config, draft)
    if isinstance(config, Equation):
        from foamrl.systems.equations import EQUATIONS

        return EQUATIONS[config.equation](config)
    if isinstance(config, Environment):
        from foamrl.systems.foreign import ForeignSystem

        return ForeignSystem(config)
    raise InputError(
        "This experiment has recorded data and no live system. `foamrl import` reads the data. "
        "To test its controller: foamrl validate EXPERIMENT --policy RUN"
    )


def settled(experiment: Experiment, spec: Spec, objective: RewardFunction | None = None) -> Experiment:
    """The experiment with every time in seconds, checked against what the system has turned out to be."""
    if problem := experiment.missing_sensor(len(spec.sensors)):
        raise InputError(f"{problem}.")
    times = dict(in_periods(experiment))
    seconds = {key: in_seconds(time, spec.time_scale, spec.control_interval) for key, time in times.items()}
    if "system.control_interval" in times:
        seconds["system.control_interval"] = spec.control_interval
    return with_objective(load_experiment(experiment, seconds) if seconds else experiment, spec, objective)


def make_env(
    experiment: Source,
    overrides: Mapping[str, Any] | None = None,
    render_mode: None = None,
    objective: RewardFunction | None = None,
    **system: Any,
) -> Env:
    """The live system, with episodes of the validation length.

    Keywords are keys of `[system]`, as in `make_env("cylinder", reynolds=80, mesh="coarse")`.
    """
    if render_mode is not None:
        # The error that Gymnasium and stable-baselines3 take to mean "try again without rendering".
        raise TypeError("make_env() got an unexpected keyword argument 'render_mode'")
    loaded, lives, steps = open_experiment(experiment, overrides, objective, system)
    envs = [with_hardware(live.environment(loaded.objective, steps), loaded.hardware) for live in lives]
    return envs[0] if len(envs) == 1 else _Varying(envs)


class _Varying(gymnasium.Wrapper[np.ndarray, np.ndarray, np.ndarray, np.ndarray]):
    """Each episode is in one of a range's systems, drawn at random."""

    def __init__(self, envs: list[Env]) -> None:
        super().__init__(envs[0])
        self._envs, self._random = envs, np.random.default_rng()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        self._random = self._random if seed is None else np.random.default_rng(seed)
        self.env.close()
        self.env = self._envs[self._random.integers(len(self._envs))]
        return self.env.reset(seed=int(self._random.integers(2**31)), options=options)


def open_members(
    experiment: Experiment, objective: RewardFunction | None
) -> tuple[Experiment, list[LiveSystem]]:
    """The settled experiment, and a system for each value of its range. Periods are those of the first."""
    first = open_system(experiment.system.members[0])
    experiment = settled(experiment, first.spec, objective)
    return experiment, [first, *map(open_system, experiment.system.members[1:])]


def open_experiment(
    source: Source,
    overrides: Mapping[str, Any] | None,
    objective: RewardFunction | None,
    system: Mapping[str, Any],
) -> tuple[Experiment, list[LiveSystem], int]:
    keys = {**(overrides or {}), **{f"system.{key}": value for key, value in system.items()}}
    experiment, lives = open_members(load_experiment(source, keys), objective)
    for live in lives if experiment.hardware.noise else ():
        calibrate(live)
    return experiment, lives, experiment.system.steps_in(experiment.validation.span)
