"""The surrogate as a batch of closed loops: the differentiable stand-in for the real system."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from foamrl.config import Experiment
from foamrl.control.guidance import guided
from foamrl.surrogate.assessment import context_steps
from foamrl.surrogate.dataset import Dataset, ramp_end
from foamrl.surrogate.dynamics import Memory
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.observer import SensorFaults
from foamrl.surrogate.training import draw, normal
from foamrl.systems.hardware import actuate
from foamrl.systems.objective import reward


@dataclass(frozen=True)
class State:
    """Every tensor begins [members, starts]: each ensemble member runs its own loop from each start."""

    time: Tensor
    latent: Tensor
    level: Tensor
    """The latent state's running mean over about a period."""
    ramp: Tensor
    memory: Memory
    readings: Tensor
    """[..., history + delay, sensors], as the faulty sensors gave them."""
    commands: Tensor
    """[..., history, known]: the controller's own actions, and the signals."""
    faults: SensorFaults
    random: torch.Generator

    @property
    def seen(self) -> tuple[Tensor, Tensor]:
        """What the controller has: the readings that have arrived, and its own last actions."""
        return self.readings[..., : self.commands.shape[-2], :], self.commands

    def continuing(self, other: "State", chosen: Tensor) -> "State":
        """With the `chosen` starts, [starts], replaced by the other's, cut off from their gradients."""

        def mixed(ours: Tensor, theirs: Tensor) -> Tensor:
            return torch.where(chosen.view(-1, *[1] * (ours.dim() - 2)), theirs.detach(), ours)

        tensors = {
            name: mixed(ours, getattr(other, name))
            for name, ours in vars(self).items()
            if isinstance(ours, Tensor)
        }
        return replace(self, **tensors, memory=tuple(map(mixed, self.memory, other.memory)))  # type: ignore[arg-type]


def _shifted(history: Tensor, newest: Tensor) -> Tensor:
    return torch.cat([history[..., 1:, :], newest], -2) if history.shape[-2] > 1 else newest


class LatentSystem:
    """Rollouts start from the states recorded in `data`."""

    def __init__(self, surrogate: Surrogate, data: Dataset, experiment: Experiment) -> None:
        self.surrogate, self.spec, self.members = surrogate, surrogate.spec, surrogate.dynamics.members
        self._objective, self._agent = experiment.objective, experiment.agent
        self._guidance = guided(experiment, self.spec)
        self._units = data.ramp.new_tensor(self.spec.authority)
        self._hardware = experiment.hardware
        self.window = max(self._objective.window, self._guidance.shaping.window)
        """Steps of quantities that a reward looks back on."""
        whole = not (surrogate.config.observer.probes or self._hardware.dead)
        self.symmetric = bool(
            self.spec.mirror and whole and not self._objective.function and "cl" not in self._objective.linear
        )
        """Whether the mirror image of a loop is as possible and as good."""
        self._periods = self.spec.control_interval / self.spec.time_scale
        self._time, self._sensors, self._ramp = data.time, data.sensors, data.ramp
        self._latents, self._actions = surrogate.encode(data), len(self.spec.actions)

        self.starts = data.windows(context_steps(surrogate.config, self._hardware) + 1)
        """[starts, steps]: the rows that lead up to each state with enough of a past to start from."""
        recent = surrogate.quantities(self._latents, data.ramp)[self.starts.T]
        last = data.known[self.starts[:, -1], : self._actions] * self._units
        self.recorded_rewards = reward(self._objective, self.spec.quantities, recent, last)
        self._best = self.starts[self.recorded_rewards.topk(math.ceil(len(last) / 3)).indices]

    def reset(self, count: int, random: torch.Generator) -> State:
        rows = draw(self.starts, (count,), random)
        focused = torch.rand(count, 1, generator=random, device=random.device) < self._agent.focus
        return self.start_from(torch.where(focused, draw(self._best, (count,), random), rows), random)

    def start_from(self, starts: Tensor, random: torch.Generator) -> State:
        rows = starts.expand(self.members, -1, -1)
        config = self.surrogate.config.observer
        recent = rows[..., -self.surrogate.dynamics.warm_up_steps - 1 :].movedim(-1, 0)
        faults = SensorFaults(
            config, self._hardware, self.spec, self.surrogate.sensor_scaling.spread, rows.shape[:2], random
        )
        return State(
            time=self._time[recent[-1]],
            latent=self._latents[recent[-1]],
            level=self._latents[rows].mean(-2),
            ramp=self._ramp[recent[-1]],
            memory=self.surrogate.dynamics.warm_up(self._latents[recent], self._ramp[recent]),
            readings=faults(self._sensors[rows[..., -config.history - self._hardware.delay :]]),
            commands=ramp_end(self._ramp[rows[..., -config.history :]]),
            faults=faults,
            random=random,
        )

    def advance(self, state: State, command: Tensor, shaped: bool) -> State:
        """With `shaped`, the flow is made harder to control than the surrogate believes it is."""
        before, time = ramp_end(state.ramp), state.time
        position = command = command / self._units
        if self._hardware.lag or self._hardware.rate_limit:
            ends = before[..., : self._actions] * self._units, command * self._units
            position = actuate(self._hardware, self.spec.control_interval, *ends) / self._units
        signals = []
        if self.spec.signals:
            time = time + self.spec.control_interval
            signals = [torch.from_numpy(self.spec.signals_at(time.cpu().numpy())).to(command)]
            command = torch.cat([command, *signals], -1)
        ramp = torch.cat([before, position, *signals], -1)
        latent, memory = self.surrogate.dynamics(state.latent, ramp, state.memory)
        if shaped and self._agent.disturbance:
            latent = latent.add(normal(latent.shape, state.random), alpha=self._agent.disturbance)
        if shaped and self._agent.margin:
            latent = latent.lerp(state.level, -self._agent.margin * self._periods)
        reading = state.faults(self.surrogate.sensors(latent, ramp).unsqueeze(-2))
        return State(
            time=time,
            latent=latent,
            level=state.level.lerp(latent, min(self._periods, 1)) if self._agent.margin else state.level,
            ramp=ramp,
            memory=memory,
            readings=_shifted(state.readings, reading),
            commands=_shifted(state.commands, command.unsqueeze(-2)),
            faults=state.faults,
            random=state.random,
        )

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
        shaping = reward(guidance.shaping, self.spec.quantities, recent, position * self._units)
        return value + shaping - guidance.unsteadiness * speed - guidance.roughness * change
