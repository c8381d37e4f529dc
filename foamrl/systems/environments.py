"""The environment of an experiment."""

from collections.abc import Mapping
from typing import Any

from foamrl.config import Source, load_experiment
from foamrl.systems.flow import FlowEnv
from foamrl.systems.hardware import Env, with_hardware


def make_env(
    experiment: Source, overrides: Mapping[str, Any] | None = None, render_mode: None = None, **system: Any
) -> Env:
    """The live system, with episodes of the validation length.

    Keywords are keys of `[system]`, as in `make_env("cylinder", reynolds=80, mesh="coarse")`.
    """
    if render_mode is not None:
        # The error that Gymnasium and stable-baselines3 take to mean "try again without rendering".
        raise TypeError("make_env() got an unexpected keyword argument 'render_mode'")
    loaded = load_experiment(
        experiment, {**(overrides or {}), **{f"system.{k}": v for k, v in system.items()}}
    )
    env = FlowEnv(loaded.system, loaded.objective, loaded.system.steps_in(loaded.validation.duration))
    return with_hardware(env, loaded.hardware)
