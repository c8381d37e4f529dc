"""Python's end of the bridge: one solver, advanced one control interval at a time.

Two named pipes in the case folder carry float64 values. Python sends a command, the speed that counts as a
blow-up, and each actuator's value. The solver sends a count and that many values: first the layout of the
samples; then, after each command, the time, the flow's speeds, the forces, the powers and the sampled
fields, component by component. readings.py reads both.
"""

import os
import select
import signal
import subprocess
import time
import weakref
from contextlib import ExitStack, suppress
from enum import IntEnum
from pathlib import Path
from typing import Self

import numpy as np

from foamrl.config import Flow
from foamrl.config.actuators import KINDS
from foamrl.errors import DivergedError, SolverError
from foamrl.foam import dictionaries
from foamrl.foam.blow_up import before_blow_up
from foamrl.foam.installation import OpenFoam, ending, failure
from foamrl.foam.plugin import build_plugin
from foamrl.foam.readings import Decoder, Reading
from foamrl.foam.survey import Survey

# No physical flow past a body reaches this multiple of the speeds that drive it.
DIVERGED_SPEED = 20
EVERY_STEP = 0.0


class Command(IntEnum):
    ADVANCE = 0
    WRITE = 1
    STOP = 2
    ADVANCE_TO_OUTPUT = 3


class Bridge:
    """A live solver on a staged case. `reading` is its latest state."""

    def __init__(
        self,
        foam: OpenFoam,
        case: Path,
        flow: Flow,
        survey: Survey,
        interval: float,
        sampling: bool = True,
        held: np.ndarray | None = None,
    ) -> None:
        """`held` is the actions in force in the case's state, in the actuators' units. None is rest."""
        self._foam, self._case, self._flow, self._program = foam, case, flow, survey.program
        self._linkage = np.array(flow.linkage).reshape(len(flow.actuators), len(flow.leaders))
        self.actuators = np.zeros(len(flow.actuators)) if held is None else self._linkage @ held
        """The value that each was last sent."""
        self._speed_limit, self._times = np.inf, (0.0, 0.0)
        """The times are those of the first reading and of the last sound one."""
        self._stretch = "the spin-up" if interval == EVERY_STEP else "the episode"
        text = dictionaries.bridge(flow, survey, interval, sampling, self.actuators.tolist())
        (case / "system" / "bridge").write_text(text)
        self._plugin = ("-lib", f'("{build_plugin(foam)}")')
        if flow.ranks > 1:
            (case / "system" / "decomposeParDict").write_text(dictionaries.decomposition(flow.ranks))
            foam.run(case, "decomposePar", "-latestTime", *self._plugin, seconds=flow.stall_seconds)

        opened = ExitStack()
        self.kill = weakref.finalize(self, opened.close)
        try:
            self._commands = self._open_pipe(opened, "commands.pipe")
            self._readings = self._open_pipe(opened, "readings.pipe")
            self.process = foam.start(case, self._program, *self._plugin, ranks=flow.ranks)
            opened.callback(self.process.wait, 60)
            opened.callback(self.process.kill)
            self.decode = Decoder(flow, self._receive())
            self.reading = self._read()
            self._times = self.reading.time, self.reading.time
            # A flow that is still developing may be far from the speeds that it will have.
            margin = DIVERGED_SPEED**2 if interval == EVERY_STEP else DIVERGED_SPEED
            self._speed_limit = margin * max(_driving_speed(flow), self.reading.top_speed)
        except BaseException:
            self.kill()
            raise

    def advance(self, actions: np.ndarray | None = None, output: bool = False) -> Reading:
        """Ramp to `actions`, in the actuators' units, over one interval. The default is rest.

        With `output` the first time step is an output time, as some models need to write their state.
        """
        self.actuators = 0 * self.actuators if actions is None else self._linkage @ actions
        self._send(Command.ADVANCE_TO_OUTPUT if output else Command.ADVANCE)
        self.reading = self._read()
        self._times = self._times[0], self.reading.time
        return self.reading

    def reconstruct(self) -> None:
        """After `close`, join what several ranks have written."""
        if self._flow.ranks > 1:
            self._foam.run(self._case, "reconstructPar", *self._plugin, seconds=self._flow.stall_seconds)

    def write(self) -> None:
        """Write the present state as a time folder. It is whole only after a step with `output`."""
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

    def _fail(self, cause: str, diverged: bool = False) -> SolverError:
        """A blow-up can also end as a stall, or as some fatal error of the solver."""
        self.kill()
        when, courant, runaway = before_blow_up(self._case / f"log.{self._program}", *self._times)
        if not (diverged or runaway):
            return failure(self._case, self._program, cause)
        cause = (
            f"diverged {when - self._times[0]:.6g} s into {self._stretch}, at a maximum Courant number of "
            f"{courant:.3g}: it then {cause}. Try a smaller time step, smaller actions or a finer mesh"
        )
        return failure(self._case, self._program, cause, DivergedError)

    def _send(self, command: Command) -> None:
        if not self.kill.alive:
            raise SolverError("The solver has ended. Reset the environment to start another.")
        os.write(
            self._commands, np.array([command, self._speed_limit, *self.actuators], np.float64).tobytes()
        )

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
            # mpirun passes a rank's signal on as an exit code.
            elif (code := self.process.poll()) in (-signal.SIGFPE, signal.SIGFPE, 128 + signal.SIGFPE):
                raise self._fail("had a floating-point exception", diverged=True)
            elif code is not None:
                raise self._fail(f"{ending(code)} before it answered")
            elif time.monotonic() > deadline:
                raise self._fail(
                    f"stalled: no answer in {self._flow.stall_seconds:g} s (system.stall_seconds)"
                )
        return values

    def _read(self) -> Reading:
        values = self._receive()
        if not np.isfinite(values).all() or values[1] > self._speed_limit:
            reached = f"a speed of {values[1]:.3g} m/s" if np.isfinite(values).all() else "infinite values"
            raise self._fail(f"reached {reached}", diverged=True)
        return self.decode(values)


def _driving_speed(flow: Flow) -> float:
    body, leaders = flow.body, flow.leaders.values()
    return body.velocity * max(
        [1, *(KINDS[a.kind].speed * flow.limit_of(a) / body.size_of(a.kind) for a in leaders)]
    )
