"""The surrogate as a batch of closed loops: the differentiable stand-in for the real system."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from foamrl.config import Experiment
from foamrl.control.guidance import guided
from foamrl.surrogate.assessment import context_steps
from foamrl.surrogate.dataset import Dataset, ramp_end
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.observer import SensorFaults
from foamrl.surrogate.scan import Tensors
from foamrl.surrogate.training import draw
from foamrl.systems.hardware import actuate, delayed
from foamrl.systems.objective import reward

# In refining: the share of the white noise that is left, and the RMS factor on the sensor head's errors
# for each sensor and at most. The more sensors, the more ways there are to read something into those errors.
WHITE, EACH, MOST = 0.1, 0.5, 4.0


class Loop(NamedTuple):
    """Every tensor begins [members, starts]: each ensemble member runs its own loop from each start."""

    latent: Tensor
    ramp: Tensor
    readings: Tensor
    """[..., history + transit, sensors], as the faulty sensors gave them."""
    commands: Tensor
    """[..., history, known]: the controller's own actions, and the signals."""
    output: Tensor
    cell: Tensor
    """This and `output` are the memory of the dynamics."""


@dataclass(frozen=True)
class State:
    loop: Loop
    time: Tensor
    row: Tensor
    """Of the data, as if the rollout had followed the recorded flow."""
    faults: SensorFaults

    def continuing(self, other: State, chosen: Tensor) -> State:
        """With the `chosen` starts, [starts], replaced by the other's, cut off from their gradients."""

        def mixed(ours: Tensor, theirs: Tensor) -> Tensor:
            return torch.where(chosen.view(-1, *[1] * (ours.dim() - 2)), theirs.detach(), ours)

        loop = Loop(*map(mixed, self.loop, other.loop, strict=True))
        return State(loop, mixed(self.time, other.time), mixed(self.row, other.row), self.faults)


def _shifted(history: Tensor, newest: Tensor) -> Tensor:
    return torch.cat([history[..., 1:, :], newest.unsqueeze(-2)], -2)


class LatentSystem:
    """Rollouts start from the states recorded in `data`.

    For `refining`, most of the white noise of training gives way to the sensor head's own errors on the data,
    magnified. White noise would drown faint signals. Without any, a policy comes to rely on those errors.
    """

    def __init__(
        self, surrogate: Surrogate, data: Dataset, experiment: Experiment, refining: bool = False
    ) -> None:
        self.surrogate, self.spec, self.members = surrogate, surrogate.spec, surrogate.dynamics.members
        self._objective, self._agent = experiment.objective, experiment.agent
        self._guidance = guided(experiment, self.spec)
        self._units = data.ramp.new_tensor(self.spec.authority)
        self._hardware, observer = experiment.hardware, surrogate.config.observer
        self._observer = observer.model_copy(update={"noise": observer.noise * (WHITE if refining else 1)})
        self.window = max(self._objective.window, self._guidance.window)
        """Steps of quantities that a reward looks back on."""
        whole = not (observer.probes or self._hardware.dead)
        self.shared = bool(self.spec.row and whole)
        self.symmetric = bool(
            self.spec.mirror and whole and not self._objective.function and "cl" not in self._objective.linear
        )
        """Whether the mirror image of a loop is as possible and as good."""
        self.alive = data.sensors.new_ones(len(self.spec.sensors))
        self.alive[list(self._hardware.dead)] = 0
        self._periods = self.spec.control_interval / self.spec.time_scale
        self._data, self._time, self._sensors, self._ramp = data, data.time, data.sensors, data.ramp
        self._latents, self._actions = surrogate.encode(data), len(self.spec.actions)
        magnified = min(EACH * len(self.spec.sensors), MOST)
        self._errors = (
            magnified * (data.sensors - surrogate.sensors(self._latents, data.ramp)) if refining else None
        )

        context = context_steps(surrogate.config, self._hardware)
        self.starts = data.windows(context + 1, context)
        """[starts, steps]: the rows that lead up to each state with enough of a past to start from."""
        self.first_starts = self.starts[data.step[self.starts[:, 0]] == 0]
        """Those that go back to the beginning of an episode."""
        recent = surrogate.quantities(self._latents, data.ramp)[self.starts.T]
        last = data.known[self.starts[:, -1], : self._actions] * self._units
        self.recorded_rewards = reward(self._objective, self.spec.quantities, recent, last)
        self.best = self.starts[self.recorded_rewards.topk(math.ceil(len(last) / 3)).indices]
        """The best third of the starts, the best first."""

    @property
    def _motions(self) -> Tensor:
        """[steps, latent]: the latent state's change in each recorded step."""
        now, following = self._data.windows(2).T
        return self._latents[following] - self._latents[now]

    @property
    def usual_motion(self) -> float:
        """How far the latent state goes in a step of a lively flow."""
        return float(self._motions.norm(dim=1).quantile(0.9))

    def reset(self, count: int, random: torch.Generator) -> State:
        rows = draw(self.starts, (count,), random)
        focused = torch.rand(count, 1, generator=random, device=random.device) < self._agent.focus
        return self.start_from(torch.where(focused, draw(self.best, (count,), random), rows), random)

    def start_from(self, starts: Tensor, random: torch.Generator) -> State:
        rows = starts.expand(self.members, -1, -1)
        config = self._observer
        recent = rows[..., -self.surrogate.dynamics.warm_up_steps - 1 :].movedim(-1, 0)
        faults = SensorFaults(
            config, self._hardware, self.spec, self.surrogate.sensor_scaling.spread, rows.shape[:2], random
        )
        output, cell = self.surrogate.dynamics.warm_up(self._latents[recent], self._ramp[recent])
        loop = Loop(
            latent=self._latents[recent[-1]],
            ramp=self._ramp[recent[-1]],
            readings=faults(self._sensors[rows[..., -config.history - self._hardware.transit :]]),
            commands=ramp_end(self._ramp[rows[..., -config.history :]]),
            output=output,
            cell=cell,
        )
        return State(loop, self._time[recent[-1]], recent[-1], faults)

    def recorded_steps(self, random: torch.Generator) -> tuple[Loop, Loop, Tensor]:
        """Every step of the data: the loops before and after it, and its shaped reward, [members, steps]."""
        windows = self._data.windows(self.starts.shape[1] + 1, self.starts.shape[1] - 1)
        before, after = (self.start_from(rows, random).loop for rows in (windows[:, :-1], windows[:, 1:]))
        recent = self._data.quantities[windows.T][:, None]
        return before, after, self.reward(recent, before.latent, after.latent, after.ramp, shaped=True)

    def seen(self, loop: Loop) -> tuple[Tensor, Tensor]:
        """What the controller has: the readings that have arrived, and its own last actions."""
        return delayed(self._hardware, loop.readings), loop.commands

    def outside(self, state: State, steps: int) -> Tensors:
        """What the loop does not decide: the next steps' signals and sensor faults, with time in front."""
        ahead = self.spec.control_interval * np.arange(1, steps + 1)[:, None, None]
        signals = torch.from_numpy(self.spec.signals_at(state.time.cpu().numpy() + ahead)).to(state.time)
        alive, error = (part.movedim(-2, 0) for part in state.faults.draw(steps))
        if self._errors is not None:
            rows = state.row + torch.arange(1, steps + 1, device=state.row.device)[:, None, None]
            error = error + alive * self._errors[rows % len(self._errors)] * state.faults.draw_factor()
        return signals, alive, error

    def step(self, loop: Loop, command: Tensor, outside: Tensors) -> Loop:
        signals, alive, error, *more = outside
        before, command = ramp_end(loop.ramp), command / self._units
        position = self._driven(loop, command, *more)
        if self._hardware.lag or self._hardware.rate_limit:
            ends = before[..., : self._actions] * self._units, position * self._units
            position = actuate(self._hardware, self.spec.control_interval, *ends) / self._units
        ramp = torch.cat([before, position, signals], -1)
        latent, (output, cell) = self.surrogate.dynamics(loop.latent, ramp, (loop.output, loop.cell))
        reading = torch.addcmul(error, self.surrogate.sensors(latent, ramp), alive)
        return Loop(
            latent=latent,
            ramp=ramp,
            readings=_shifted(loop.readings, reading),
            commands=_shifted(loop.commands, torch.cat([command, signals], -1)),
            output=output,
            cell=cell,
        )

    def _driven(self, loop: Loop, command: Tensor, *outside: Tensor) -> Tensor:
        """What reaches the actuators."""
        return command

    def later(self, state: State, loop: Loop, steps: int) -> State:
        return State(loop, state.time + steps * self.spec.control_interval, state.row + steps, state.faults)

    def advance(self, state: State, command: Tensor) -> State:
        outside = tuple(part[0] for part in self.outside(state, 1))
        return self.later(state, self.step(state.loop, command, outside), 1)

    def reward(self, recent: Tensor, before: Tensor, latent: Tensor, ramp: Tensor, shaped: bool) -> Tensor:
        """[..., members, starts], for steps from `before` to `latent`. `recent` is [window, ..., quantities].

        With `shaped`, the learner's own costs are taken off the objective.
        """
        position, guidance = ramp_end(ramp)[..., : self._actions], self._guidance
        value = reward(self._objective, self.spec.quantities, recent, position * self._units)
        if not shaped:
            return value
        speed = (latent - before).norm(dim=-1) / (2 * math.pi * self._periods)
        change = (position - ramp[..., : self._actions]).square().sum(-1)
        shaping = guidance.reward(self.spec.quantities, recent, position * self._units)
        return value + shaping - guidance.cost_of_motion(speed) - guidance.roughness * change
