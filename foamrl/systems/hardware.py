"""Imperfect sensors and actuators, between a policy and the real system."""

import math
from collections import deque
from typing import Any

import gymnasium
import numpy as np

from foamrl.config import Hardware
from foamrl.systems.actions import checked_action
from foamrl.systems.spec import Spec

Env = gymnasium.Env[np.ndarray, np.ndarray]


def actuate(hardware: Hardware, interval: float, position: Any, command: Any) -> Any:
    """Where an actuator at `position` is one control interval later. Takes arrays or tensors."""
    if hardware.lag:
        command = command + (position - command) * math.exp(-interval / hardware.lag)
    if hardware.rate_limit:
        reach = hardware.rate_limit * interval
        command = position + (command - position).clip(-reach, reach)
    return command


def delayed(hardware: Hardware, readings: Any) -> Any:
    """What has arrived, [..., steps, sensors], of [..., steps + transit, sensors]. Arrays or tensors."""
    steps, share = readings.shape[-2] - hardware.transit, hardware.transit - hardware.delay
    late = readings[..., :steps, :]
    return late + (readings[..., 1 : steps + 1, :] - late) * share if share else late


class ImperfectHardware(gymnasium.Wrapper[np.ndarray, np.ndarray, np.ndarray, np.ndarray]):
    """Adds noise, dead sensors and delay to observations, and lag and a rate limit to actions."""

    def __init__(self, env: Env, hardware: Hardware) -> None:
        super().__init__(env)
        self._hardware = hardware
        self._system: Spec = env.get_wrapper_attr("system")
        self._noise = hardware.noise * np.array(self._system.spread) if hardware.noise else 0.0

    def reset(self, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self._in_transit: deque[np.ndarray] = deque(maxlen=self._hardware.transit + 1)
        self._position = self.env.get_wrapper_attr("held")
        return self._sense(observation), info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        command = checked_action(action, self._position.shape)
        self._position = actuate(self._hardware, self._system.control_interval, self._position, command)
        observation, reward, terminated, truncated, info = self.env.step(self._position)
        return self._sense(observation), reward, terminated, truncated, info

    def _sense(self, observation: np.ndarray) -> np.ndarray:
        reading, signals = np.split(observation, [len(self._system.sensors)])
        reading = reading + self._noise * self.np_random.standard_normal(reading.shape)
        reading[list(self._hardware.dead)] = 0
        self._in_transit.extend([reading] * (1 if self._in_transit else self._hardware.transit + 1))
        return np.concatenate([delayed(self._hardware, np.array(self._in_transit, np.float32))[0], signals])


def with_hardware(env: Env, hardware: Hardware) -> Env:
    return env if hardware == Hardware() else ImperfectHardware(env, hardware)
