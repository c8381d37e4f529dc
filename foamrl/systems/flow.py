"""A live OpenFOAM case as a system."""

import math
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from foamrl.config import Flow, Objective
from foamrl.config.actuators import KINDS
from foamrl.config.times import in_seconds
from foamrl.errors import InputError
from foamrl.foam.bridge import Bridge
from foamrl.foam.case import make_replayable
from foamrl.foam.code import digest_of_code
from foamrl.foam.developed import STARTS, develop, develop_draft
from foamrl.foam.dictionaries import FOREVER, in_space
from foamrl.foam.draft import Draft
from foamrl.foam.folders import is_state
from foamrl.foam.installation import openfoam
from foamrl.storage import atomic, key_of, naming_full_disk, scratch_folder
from foamrl.systems.episode import END_OF, STEADY_START
from foamrl.systems.live import STEADY, LiveEnv, LiveSystem, Measurement
from foamrl.systems.spec import Action, Grid, Row, Spec

# Phases of one shedding period. Validation starts are ordered so that the first few lie far apart.
VALIDATION_STARTS = (2, 14, 22, 6, 30, 18, 10, 26)
TRAINING_STARTS = tuple(start for start in range(STARTS) if start not in VALIDATION_STARTS)
KEPT_FOLDERS = 80
LAST_ACTION, SUBSTEPS = "action.npy", "substeps"
# With what they need of `foam`, the code that makes an episode.
CODE = (
    "systems/flow.py",
    "systems/live.py",
    "systems/actions.py",
    "config/flow.py",
    "config/actuators.py",
    "config/times.py",
)


class FlowSystem(LiveSystem):
    """A start is a phase of the developed flow, from 0 to 31."""

    substeps, goes_on = (1, 2, 4), True
    steady_state: Path | None = None

    def __init__(self, flow: Flow, draft: Draft | None = None) -> None:
        self.developed = develop(openfoam(), flow)
        survey, window = self.developed.case.survey, flow.snapshot
        period = flow.period or self.developed.spin_up.period
        # An adaptive step fits any interval, so that is only rounded to two digits or so.
        grain = 10.0 ** (math.floor(math.log10(period)) - 2) if survey.adaptive else survey.time_step
        interval = in_seconds(flow.control_interval, period, grain)
        self.flow = flow.model_copy(update={"control_interval": interval})
        if draft:
            self.draft, self.developed = draft, develop_draft(openfoam(), self.flow, self.developed, draft)
        # The case's key stands for its folder and its mesh, whatever they are called.
        settings = self.flow.model_dump(exclude={"stall_seconds", "folder", "mesh", "draft"})
        self.key, self.code = key_of(settings, self.developed.case.key), digest_of_code(*CODE)
        self.solver, self.spin_up_time = survey.program, self.developed.spin_up.simulated_time
        places, runs = flow.sensor_places, [len(g.at) for g in flow.sensor_groups for _ in g.parts]
        self.spec = Spec(
            sensors=tuple(f"{name}({', '.join(f'{x:g}' for x in at)})" for name, at in places),
            actions=tuple(
                Action(name=name, unit=KINDS[a.kind].unit, low=-flow.limit_of(a), high=flow.limit_of(a))
                for name, a in flow.leaders.items()
            ),
            field=Grid.of(window),
            quantities=flow.quantity_names,
            parameters=flow.parameter_values,
            control_interval=interval,
            time_scale=period,
            averaged=flow.averaged,
            row=Row.of(flow.segments, runs, len(flow.leaders)) if flow.segments > 1 else None,
            draft=str(draft or ""),
            positions=in_space([at for _, at in places], window, survey)[:, window.axes].tolist(),
        )

    @property
    def versions(self) -> dict[str, str]:
        return {"openfoam": openfoam().api}

    def environment(
        self, objective: Objective, steps: int, keep_case: Path | None = None, substeps: int = 1
    ) -> FlowEnv:
        return FlowEnv(self, objective, steps, keep_case, substeps)

    def training_start(self, random: np.random.Generator) -> float:
        return int(random.choice(TRAINING_STARTS))

    def validation_starts(self, count: int) -> list[float]:
        return list(VALIDATION_STARTS[:count])


class FlowEnv(LiveEnv):
    """One solver process an episode, started from the developed flow.

    `reset` takes `options={"start": k}`; otherwise it draws a training phase.
    With `keep_case`, `close` leaves the last episode there as a stock OpenFOAM case.
    """

    def __init__(
        self, live: FlowSystem, objective: Objective, steps: int, keep_case: Path | None, substeps: int
    ) -> None:
        super().__init__(live.spec, objective, steps)
        self._live, self.flow, self._keep_case = live, live.flow, keep_case
        self._substeps, self._open = substeps, ExitStack()
        self.solver: Bridge | None = None

    def begin(self, options: dict[str, Any]) -> Measurement:
        start = options.pop("start", self._live.training_start(self.np_random))
        self.held, earlier = self.system.rest, 1
        if isinstance(start, Path) and not options:
            state, self.start = next(filter(is_state, start.iterdir())), END_OF + start.name
            self.held, earlier = np.load(start / LAST_ACTION), int((start / SUBSTEPS).read_text())
        elif start == STEADY and self._live.steady_state and not options:
            state, self.start = self._live.steady_state, STEADY_START
        elif start in range(STARTS) and not options:
            state, self.start = (
                self._live.developed.state(int(start)),
                f"phase {int(start)} of the developed flow",
            )
        else:
            raise InputError(f"The only option of reset is 'start', a whole number from 0 to {STARTS - 1}.")
        self.close()
        flow, case, keep = self.flow, self._live.developed.case, self._keep_case is not None
        self._work = self._open.enter_context(scratch_folder())
        self._state = state
        write_interval = math.ceil(self.steps / KEPT_FOLDERS) * flow.control_interval if keep else FOREVER
        with naming_full_disk(self._work):
            self._live.developed.stage(
                self._work,
                flow,
                state,
                write_interval=write_interval,
                text=keep,
                substeps=self._substeps,
                earlier=earlier,
            )
            self.solver = Bridge(
                openfoam(),
                self._work,
                flow,
                case.survey,
                flow.control_interval,
                held=self.system.physical(self.held),
            )
        self._driven: list[np.ndarray] = []
        return self._measurement(self.solver)

    def advance(self, values: np.ndarray) -> Measurement:
        assert self.solver is not None
        self.solver.advance(values, output=self.hands_on and len(self._driven) + 1 == self.steps)
        self._driven.append(self.solver.actuators)
        return self._measurement(self.solver)

    def save_end(self, folder: Path, action: np.ndarray) -> None:
        assert self.solver is not None
        self.solver.write()
        self.solver.close()
        self.solver.reconstruct()
        end = max(filter(is_state, self._work.iterdir()), key=lambda path: float(path.name))
        with atomic(folder) as draft:
            shutil.copytree(end, draft / end.name)
            np.save(draft / LAST_ACTION, action)
            (draft / SUBSTEPS).write_text(str(self._substeps))

    def abort(self) -> None:
        if solver := self.solver:
            solver.process.kill()

    def close(self) -> None:
        super().close()
        solver, self.solver = self.solver, None
        with self._open:
            if solver is None:
                return
            solver.close()
            if self._keep_case and self._driven:
                solver.reconstruct()
                make_replayable(
                    self._work, self._state.name, self.flow.control_interval, np.array(self._driven)
                )
                with atomic(self._keep_case) as draft:
                    shutil.copytree(
                        self._work, draft, ignore=shutil.ignore_patterns("processor*", "survey.json")
                    )

    def _measurement(self, solver: Bridge) -> Measurement:
        reading, time = solver.reading, len(self._driven) * self.flow.control_interval
        return Measurement(time, reading.sensors, reading.snapshot, reading.quantities)
