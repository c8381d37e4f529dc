"""Why a controller works, and how much it can bear, by the surrogate. docs/analysis.md has the keys."""

import math
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

import numpy as np
import torch
from torch import Tensor

from foamrl.config import Experiment
from foamrl.control.controller import Controller
from foamrl.control.gradient import Imagination
from foamrl.control.latent_system import LatentSystem, Loop
from foamrl.control.linear_loop import DELAY_STRIDE, LinearLoop, first_failure, leading_mode
from foamrl.control.linearisation import linearise, settle
from foamrl.surrogate.dataset import ramp_end
from foamrl.surrogate.model import Surrogate
from foamrl.systems.episode import Episode

# In periods: the most delay that is tried, and the length of a simulated trial of it.
MOST_DELAY, TRIAL = 0.5, 12
TRIAL_STARTS = 8
# The size of a mode that is decoded, in the latent state's units.
SMALL = 0.05


@dataclass(frozen=True)
class Explanation:
    figures: dict[str, Any]
    matrices: dict[str, np.ndarray]
    """Those of the plant and of the controller have the ensemble's members along their last axis."""
    poles: dict[str, np.ndarray]
    """Growth rate + i frequency of every mode, without control and with it. Empty without a steady state."""
    mode: np.ndarray | None
    """[channels, *grid]: the real part of the one that grows fastest without control."""


def explain(
    surrogate: Surrogate, controller: Controller, episodes: list[Episode], experiment: Experiment, calm: bool
) -> Explanation:
    """`calm` is whether the real system may be at rest, whatever the surrogate says."""
    spec, system = surrogate.spec, LatentSystem(surrogate, surrogate.dataset(episodes), experiment)
    held, at_rest = settle(system, controller)
    loops, steady = linearise(system, controller, held, experiment.hardware.delay), at_rest and calm
    figures: dict[str, Any] = dict.fromkeys(("open_loop", "closed_loop", "gain_margin"))
    poles, mode, interval = {}, None, spec.control_interval
    if steady:
        for name, matrices in {
            "open_loop": [loop.plant.a for loop in loops],
            "closed_loop": [loop.closed() for loop in loops],
        }.items():
            leading = _rates(np.array([leading_mode(matrix)[0] for matrix in matrices]), interval)
            figures[name] = _pooled(growth_rate=leading.real.tolist(), frequency=leading.imag.tolist())
            poles[name] = _rates(np.log(np.linalg.eigvals(np.array(matrices)).ravel() + 1e-12j), interval)
        figures["gain_margin"] = _pooled(
            low=[loop.gain_margin(False) for loop in loops], high=[loop.gain_margin(True) for loop in loops]
        )
        delays = [loop.delay_margin(spec.steps_in(MOST_DELAY)) for loop in loops]
        mode = _decoded(surrogate, held, leading_mode(loops[0].plant.a)[1]) if spec.field else None
    else:
        delays = _tolerated_delays(surrogate, controller, max(episodes, key=lambda e: e.steps), experiment)
    frequency = figures["open_loop"]["frequency"] if steady else 1 / spec.time_scale
    figures |= {
        "steady": steady,
        "time_unit": spec.time_unit,
        "control_interval": interval,
        **_pooled(delay_margin=[delay and delay * interval for delay in delays]),
        "response": _response(loops, controller, frequency),
    }
    return Explanation(figures, _matrices(loops, interval, steady), poles, mode)


def _rates(logarithms: np.ndarray, interval: float) -> np.ndarray:
    return (logarithms.real + 1j * logarithms.imag / (2 * math.pi)) / interval


def _pooled(**members: list[Any]) -> dict[str, Any]:
    """The members' mean and standard deviation. None is a margin that most of them have not reached."""
    found = {name: [value for value in each if value is not None] for name, each in members.items()}
    found = {name: each if 2 * len(each) > len(members[name]) else [] for name, each in found.items()}
    return {
        **{name: fmean(each) if each else None for name, each in found.items()},
        "spread": {name: pstdev(each) if each else None for name, each in found.items()},
    }


def _decoded(surrogate: Surrogate, held: Loop, vector: np.ndarray) -> np.ndarray:
    latent, known = held.latent[0], ramp_end(held.ramp[0])
    part = vector[: surrogate.latent_size]
    change = latent.new_tensor(SMALL * (part / np.linalg.norm(part)).real)
    return (surrogate.decode(latent + change, known) - surrogate.decode(latent - change, known))[0].numpy()


def _response(loops: list[LinearLoop], controller: Controller, frequency: float) -> dict[str, Any]:
    """Gains are in an actuator's unit for one of a sensor's."""
    spec = controller.spec
    turn = np.array([2 * math.pi * frequency * spec.control_interval])
    response = np.mean([loop.response(turn)[0] for loop in loops], 0) * spec.action_scale[1][:, None]
    return {
        "frequency": frequency,
        "actions": [action.name for action in spec.actions],
        "sensors": list(spec.sensors),
        "gain": abs(response).tolist(),
        "phase": np.angle(response, deg=True).tolist(),
    }


def _matrices(loops: list[LinearLoop], interval: float, steady: bool) -> dict[str, np.ndarray]:
    systems = {"k": [loop.controller(loop.delay) for loop in loops]}
    systems |= {"": [loop.plant for loop in loops]} if steady else {}
    return {"Ts": np.array(interval)} | {
        name.upper() + mark: np.stack([getattr(system, name) for system in each], -1)
        for mark, each in systems.items()
        for name in "abcd"
    }


def _tolerated_delays(
    surrogate: Surrogate, controller: Controller, episode: Episode, experiment: Experiment
) -> list[float | None]:
    """For each member, the steps of more delay that cost half of what the controller gains."""
    spec, hardware, data = surrogate.spec, experiment.hardware, surrogate.dataset([episode])
    steps, rest, rewards = spec.steps_in(TRIAL), controller.rest, dict[float | None, Tensor]()

    def resting(readings: Tensor, known: Tensor) -> Tensor:
        return rest.expand(*readings.shape[:-2], -1)

    def reward(delay: float | None) -> Tensor:
        """[members]. None is no control."""
        if delay not in rewards:
            later = hardware.model_copy(update={"delay": hardware.delay + (delay or 0)})
            system = LatentSystem(surrogate, data, experiment.model_copy(update={"hardware": later}))
            start = system.start_from(system.starts[-TRIAL_STARTS:], torch.Generator())
            imagine = Imagination(system, resting if delay is None else controller)
            rewards[delay] = imagine(start, steps)[0][steps // 2 :].mean((0, 2))
        return rewards[delay]

    def margin(member: int) -> float | None:
        half = float(reward(None)[member] + reward(0)[member]) / 2
        return first_failure(lambda delay: float(reward(delay)[member]) <= half, 2 * DELAY_STRIDE, most)

    room = episode.steps - surrogate.config.observer.history - surrogate.config.embedding - hardware.transit
    most = max(min(spec.steps_in(MOST_DELAY), room), 0)
    return list(map(margin, range(surrogate.dynamics.members)))
