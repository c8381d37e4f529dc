"""A live pimpleFoam case as a Gymnasium environment."""

import shutil
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from foamrl.config import FLOW_QUANTITIES, Flow, Objective
from foamrl.errors import InputError
from foamrl.foam.bridge import SNAPSHOT_CHANNELS, Bridge
from foamrl.foam.case import FOREVER, make_replayable, render_case, write_files
from foamrl.foam.developed import STARTS, develop
from foamrl.foam.installation import openfoam
from foamrl.storage import atomic, key_of
from foamrl.systems.actions import checked_action
from foamrl.systems.objective import reward
from foamrl.systems.spec import Action, Grid, Spec

# Phases of one shedding period. Validation starts are ordered so that the first few lie far apart.
VALIDATION_STARTS = (2, 14, 22, 6, 30, 18, 10, 26)
TRAINING_STARTS = tuple(start for start in range(STARTS) if start not in VALIDATION_STARTS)
KEPT_FOLDERS = 80


def flow_spec(flow: Flow) -> Spec:
    """The spec of a flow. Its time scale is measured, so this develops the flow if need be."""
    window = flow.snapshot
    return Spec(
        sensors=flow.sensors,
        actions=(Action(name="omega", unit="rad/s", low=-flow.action_limit, high=flow.action_limit),),
        field=Grid(channels=SNAPSHOT_CHANNELS, shape=window.points[::-1], extent=(window.y, window.x)),
        quantities=FLOW_QUANTITIES,
        parameters={"reynolds": flow.reynolds},
        control_interval=flow.control_interval,
        time_scale=develop(openfoam(), flow).spin_up.period,
    )


def flow_key(flow: Flow) -> str:
    """A digest of everything about the flow that affects an episode, the OpenFOAM build included."""
    return key_of(flow.model_dump(exclude={"stall_seconds"}), develop(openfoam(), flow).folder.name)


class FlowEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """One solver process an episode, started from the developed flow.

    The observation is the probes' readings. `info` holds `time`, `field`, `cd`, `cl` and `power`.
    `reset` takes `options={"start": k}`, a phase from 0 to 31; otherwise it draws a training phase.
    With `keep_case`, `close` leaves the last episode there as a stock OpenFOAM case.
    """

    def __init__(self, flow: Flow, objective: Objective, steps: int, keep_case: Path | None = None) -> None:
        self.flow, self.objective, self.steps, self.keep_case = flow, objective, steps, keep_case
        self.developed = develop(openfoam(), flow)
        self.system = flow_spec(flow)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(self.system.sensors),))
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))
        self.solver: Bridge | None = None
        self._write_interval = -(-steps // KEPT_FOLDERS) * flow.control_interval if keep_case else FOREVER
        self._files = render_case(
            flow, coupled=True, text_output=keep_case is not None, write_interval=self._write_interval
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        options = dict(options or {})
        start = options.pop("start", self.np_random.choice(TRAINING_STARTS))
        if options or start not in range(STARTS):
            raise InputError(f"The only option of reset is 'start', a whole number from 0 to {STARTS - 1}.")
        self.close()
        self._scratch = tempfile.TemporaryDirectory(prefix="foamrl-")
        case = Path(self._scratch.name)
        write_files(case, self._files)
        self.developed.restore(case, self.flow, int(start))
        self.solver = Bridge(openfoam(), case, self.flow, self.flow.control_interval, snapshots=True)
        self._omega: list[float] = []
        self._recent: deque[list[float]] = deque(maxlen=self.objective.window)
        return self._observe(self.solver)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.solver is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        action = checked_action(action, (1,))
        omega = float(action[0]) * self.flow.action_limit
        self.solver.advance(omega)
        self._omega.append(omega)
        observation, info = self._observe(self.solver)
        value = float(reward(self.objective, FLOW_QUANTITIES, np.array(self._recent), action))
        return observation, value, False, len(self._omega) >= self.steps, info

    def close(self) -> None:
        if self.solver is None:
            return
        self.solver.close()
        self.solver = None
        with self._scratch as case:
            if self.keep_case and self._omega:
                make_replayable(Path(case), self.flow, np.array(self._omega), self._write_interval)
                Path(case, "system", "bridge").unlink()
                Path(case, "case.foam").touch()
                with atomic(self.keep_case) as draft:
                    shutil.copytree(case, draft)

    def _observe(self, solver: Bridge) -> tuple[np.ndarray, dict[str, Any]]:
        reading = solver.reading
        quantities = {name: getattr(reading, name) for name in FLOW_QUANTITIES}
        self._recent.extend([list(quantities.values())] * (1 if self._recent else self.objective.window))
        return reading.probes, {"time": reading.time, "field": reading.snapshot, **quantities}
