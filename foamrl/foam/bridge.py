"""Python's end of the bridge: one pimpleFoam process, advanced one control interval at a time.

Two named pipes in the case folder carry float64 values. Python sends a command and the action.
The solver sends a count and that many values: first, whether each sampled point is in the mesh;
then, after each command, the time, the top speed, force (3), moment (3) and the sampled fields,
component by component.
"""

import os
import select
import signal
import subprocess
import time
import weakref
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Self

import numpy as np

from foamrl.config import Flow
from foamrl.errors import InputError, SolverError
from foamrl.foam.installation import OpenFoam, ending, failure
from foamrl.foam.plugin import build_plugin

# No physical flow past a body reaches this multiple of the speeds that drive it.
DIVERGED_SPEED = 20
SNAPSHOT_CHANNELS = ("u", "v", "p")


class Command(IntEnum):
    ADVANCE = 0
    WRITE = 1
    STOP = 2


@dataclass(frozen=True)
class Reading:
    time: float
    cd: float
    cl: float
    power: float
    """Power that turns the body, over that of a unit Cd at the reference velocity."""
    probes: np.ndarray
    """[sensors]"""
    snapshot: np.ndarray
    """[3, ny, nx]: u, v and p, zero outside the mesh. Empty where no snapshot was asked for."""


def _grid(flow: Flow) -> list[tuple[float, float]]:
    window = flow.snapshot
    xs, ys = np.linspace(*window.x, window.points[0]), np.linspace(*window.y, window.points[1])
    return [(x, y) for y in ys.tolist() for x in xs.tolist()]


def _dictionary(flow: Flow, interval: float, grid: list[tuple[float, float]]) -> str:
    def sample(fields: str, points: list[tuple[float, float]]) -> str:
        return f"{{ fields ({fields}); points ({' '.join(f'({x!r} {y!r} 0)' for x, y in points)}); }}"

    x, y = flow.body.centre
    return f"""bridge
{{
    type foamrlBridge; interval {interval!r}; actions 1;
    patches ({" ".join(flow.body.patches)}); CofR ({x!r} {y!r} 0);
    rho rhoInf; rhoInf 1; writeToFile false;
    samples
    {{
        probes {sample(flow.probe_field, list(flow.probes))}
        snapshot {sample("U p" if grid else "", grid)}
    }}
}}
"""


class Bridge:
    """A live solver on a prepared case. `reading` is its latest state."""

    def __init__(self, foam: OpenFoam, case: Path, flow: Flow, interval: float, snapshots: bool) -> None:
        self._case, self._flow, self._omega = case, flow, 0.0
        grid = _grid(flow) if snapshots else []
        self._rows = flow.snapshot.points[1] if snapshots else 0
        (case / "system" / "bridge").write_text(_dictionary(flow, interval, grid))
        plugin = build_plugin(foam)

        held = ExitStack()
        self.kill = weakref.finalize(self, held.close)
        try:
            self._commands = self._open_pipe(held, "commands.pipe")
            self._readings = self._open_pipe(held, "readings.pipe")
            self.process = foam.start(case, "pimpleFoam", "-lib", f'("{plugin}")')
            held.callback(self.process.wait, 60)
            held.callback(self.process.kill)
            self._check_inside(self._receive().astype(bool))
            self.reading = self._read()
        except BaseException:
            self.kill()
            raise

    def advance(self, omega: float) -> Reading:
        """Ramp the rotation to `omega` rad/s over one interval."""
        self._omega = omega
        self._send(Command.ADVANCE)
        self.reading = self._read()
        return self.reading

    def write(self) -> None:
        """Write the present state as a time folder."""
        self._send(Command.WRITE)
        self._receive()

    def close(self) -> None:
        """Let the solver finish its output, and see that it is gone."""
        if self.kill.alive:
            self._send(Command.STOP)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(2)
            self.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _open_pipe(self, held: ExitStack, name: str) -> int:
        path = self._case / name
        os.mkfifo(path, 0o600)
        held.callback(path.unlink, missing_ok=True)
        # Opened both ways, so that neither side waits for the other to connect.
        pipe = os.open(path, os.O_RDWR)
        held.callback(os.close, pipe)
        return pipe

    def _fail(self, cause: str) -> SolverError:
        self.kill()
        return failure(self._case, "pimpleFoam", cause)

    def _send(self, command: Command) -> None:
        if not self.kill.alive:
            raise SolverError("The solver has ended. Reset the environment to start another.")
        os.write(self._commands, np.array([command, self._omega], np.float64).tobytes())

    def _receive(self) -> np.ndarray:
        deadline = time.monotonic() + self._flow.stall_seconds
        try:
            return self._receive_values(int(self._receive_values(1, deadline)[0]), deadline)
        except KeyboardInterrupt:
            # Half a message would put every later reading out of step.
            self.kill()
            raise

    def _receive_values(self, count: int, deadline: float) -> np.ndarray:
        values = np.empty(count, np.float64)
        rest = values.data.cast("B")
        readable = select.poll()
        readable.register(self._readings, select.POLLIN)
        while rest:
            if readable.poll(200):
                rest = rest[os.readv(self._readings, [rest]) :]
            elif (code := self.process.poll()) == -signal.SIGFPE:
                raise self._fail("diverged (floating-point exception)")
            elif code is not None:
                raise self._fail(f"{ending(code)} before it answered")
            elif time.monotonic() > deadline:
                raise self._fail(
                    f"stalled: no answer in {self._flow.stall_seconds:g} s (system.stall_seconds)"
                )
        return values

    def _check_inside(self, inside: np.ndarray) -> None:
        probes = self._flow.probes
        if outside := [f"{index} at {list(at)}" for index, at in enumerate(probes) if not inside[index]]:
            raise InputError(f"system.probes: outside the mesh: probe {', '.join(outside)}.")
        self._grid_points = len(inside) - len(probes)
        if self._grid_points and not inside[len(probes) :].any():
            raise InputError("system.snapshot: the window lies outside the mesh.")

    def _read(self) -> Reading:
        values, body = self._receive(), self._flow.body
        now, speed, drag, lift, _, _, _, torque = values[:8].tolist()
        driving_speed = max(body.velocity, self._flow.action_limit * body.length / 2)
        if not np.isfinite(values).all() or speed > DIVERGED_SPEED * driving_speed:
            raise self._fail(
                f"diverged at t = {now:g} s, with a top speed of {speed:.3g} m/s. "
                "Try a smaller system.max_time_step or a finer mesh"
            )
        split = len(values) - 4 * self._grid_points
        grids = values[split:].reshape(4, self._rows, self._flow.snapshot.points[0])
        unit = 0.5 * body.velocity**2 * body.length * body.depth
        return Reading(
            time=now,
            cd=drag / unit,
            cl=lift / unit,
            power=-torque * self._omega / (unit * body.velocity),
            probes=values[8:split].astype(np.float32),
            snapshot=grids[[0, 1, 3]].astype(np.float32),
        )
