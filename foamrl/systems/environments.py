"""From an experiment to its live system and environments. Each kind is imported only when it is used."""

from collections.abc import Mapping
from typing import Any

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
    loaded, live, steps = open_experiment(experiment, overrides, objective, system)
    return with_hardware(live.environment(loaded.objective, steps), loaded.hardware)


def open_experiment(
    source: Source,
    overrides: Mapping[str, Any] | None,
    objective: RewardFunction | None,
    system: Mapping[str, Any],
) -> tuple[Experiment, LiveSystem, int]:
    keys = {**(overrides or {}), **{f"system.{key}": value for key, value in system.items()}}
    experiment = load_experiment(source, keys)
    live = open_system(experiment.system)
    experiment = settled(experiment, live.spec, objective)
    if experiment.hardware.noise:
        calibrate(live)
    return experiment, live, experiment.system.steps_in(experiment.validation.span)
