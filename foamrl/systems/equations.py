"""The Burgers and Kuramoto-Sivashinsky control problems, as Liu and Wang's PiMBRL defines them."""

from abc import abstractmethod
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from foamrl.config import Objective
from foamrl.config.system import Equation
from foamrl.errors import DivergedError, InputError
from foamrl.storage import cache_folder, code_digest, key_of, make_once
from foamrl.systems import schemes
from foamrl.systems.actions import checked_array
from foamrl.systems.live import LiveEnv, LiveSystem, Measurement
from foamrl.systems.spec import Action, Grid, Signal, Spec

TIME_STEP = 1e-3
KS_STARTS = 600
# In time units: between starts, the transient of the noise, and how long a start must stay chaotic.
KS_SPACING, KS_TRANSIENT, KS_LASTING = 5, 50, 100


class EquationSystem(LiveSystem):
    """Methods take a batch of states, [batch, points]."""

    LENGTH: ClassVar[float]
    RANGE: ClassVar[tuple[float, float]]
    TIME_SCALE: ClassVar[float]
    SIGNALS: ClassVar[tuple[Signal, ...]] = ()

    def __init__(self, config: Equation) -> None:
        self.x = np.arange(config.points) * self.LENGTH / config.points
        self.shapes = self.actuator_shapes()
        self.sensors, self.key = np.array(config.sensor_points), key_of(config)
        self.code = code_digest("systems/equations.py", "systems/schemes.py")
        self._steps = round(config.interval / TIME_STEP)
        places = self.x[self.sensors].tolist()
        self.spec = Spec(
            sensors=tuple(f"u({x:.4g})" for x in places),
            actions=tuple(
                Action(name=f"a{index + 1}", unit="", low=self.RANGE[0], high=self.RANGE[1])
                for index in range(len(self.shapes))
            ),
            field=Grid(channels=("u",), shape=self.x.shape, extent=((0, self.x[-1]),)),
            quantities=config.quantity_names,
            parameters={},
            control_interval=config.interval,
            time_scale=self.TIME_SCALE,
            signals=self.SIGNALS,
            positions=tuple((x,) for x in places),
            time_unit="time units",
        )

    @abstractmethod
    def actuator_shapes(self) -> np.ndarray:
        """[actions, points]"""

    @abstractmethod
    def initial_state(self, start: float) -> np.ndarray:
        """[points]"""

    @abstractmethod
    def integrate(self, states: np.ndarray, forcing: np.ndarray, steps: int, end: float) -> np.ndarray:
        """Advance `states` in place, to the time `end`. Returns [batch, quantities]."""

    def target(self, time: float) -> float:
        return 0.0

    def first_state(self, options: dict[str, Any], random: np.random.Generator) -> np.ndarray:
        if set(options) - {"state", "start"} or len(options) > 1:
            raise InputError("reset takes one option: 'state' or 'start'.")
        if "state" in options:
            return checked_array("state", options["state"], self.x.shape, np.float64).copy()
        start = options["start"] if options else self.training_start(random)
        return self.initial_state(float(checked_array("start", start, (), np.float64))).copy()

    def measure(self, states: np.ndarray, time: float, values: np.ndarray | None) -> Measurement:
        """Advance by a control interval that ends at `time`. Without `values`, measure the start."""
        if values is None:
            quantities = self.integrate(states.copy(), np.zeros_like(states), 1, time)
        else:
            quantities = self.integrate(states, values @ self.shapes, self._steps, time)
        if not np.isfinite(quantities).all():
            raise DivergedError(f"The solution of {self.solver} diverged by t = {time:g}.")
        return Measurement(time, states[:, self.sensors] - self.target(time), states.copy(), quantities)

    def environment(
        self, objective: Objective, steps: int, keep_case: Path | None = None, substeps: int = 1
    ) -> LiveEnv:
        return EquationEnv(self, objective, steps)


class Burgers(EquationSystem):
    """A start is the blend c, from 0 to 1, of a sine and a bump."""

    LENGTH, RANGE, TIME_SCALE = 1.0, (-0.025, 0.075), 5.0
    SIGNALS = (Signal(name="sin", period=30), Signal(name="cos", period=30, phase=np.pi / 2))
    solver = "the Burgers equation"

    def actuator_shapes(self) -> np.ndarray:
        return np.exp(-225 * (self.x - np.array([[0.25], [0.75]])) ** 2)

    def initial_state(self, start: float) -> np.ndarray:
        return 0.2 * (
            1 + start * np.exp(-25 * (self.x - 0.5) ** 2) + (1 - start) * np.sin(4 * np.pi * self.x)
        )

    def target(self, time: float) -> float:
        return 0.5 + 0.05 * np.sin(np.pi * time / 15)

    def integrate(self, states: np.ndarray, forcing: np.ndarray, steps: int, end: float) -> np.ndarray:
        schemes.burgers(states, forcing, TIME_STEP, steps)
        error = states - self.target(end)
        return (error * error).sum(1, keepdims=True) / len(self.x)

    def training_start(self, random: np.random.Generator) -> float:
        return random.random()

    def validation_starts(self, count: int) -> list[float]:
        return [(index + 0.5) / count for index in range(count)]


class KuramotoSivashinsky(EquationSystem):
    """A start is the index of a state of the unforced chaos. The first are kept for validation."""

    LENGTH, RANGE, TIME_SCALE = schemes.KS_LENGTH, (-0.5, 0.5), 5.0
    solver = "the Kuramoto-Sivashinsky equation"

    def actuator_shapes(self) -> np.ndarray:
        centres = np.arange(4)[:, None] * self.LENGTH / 4
        return np.exp(-((self.x - centres) ** 2) / 2) / np.sqrt(2 * np.pi)

    def initial_state(self, start: float) -> np.ndarray:
        if start not in range(KS_STARTS):
            raise InputError(f"The start must be a whole number from 0 to {KS_STARTS - 1}.")
        return _chaotic_states(len(self.x))[int(start)]

    def integrate(self, states: np.ndarray, forcing: np.ndarray, steps: int, end: float) -> np.ndarray:
        return schemes.kuramoto_sivashinsky(states, forcing, TIME_STEP, steps)

    def training_start(self, random: np.random.Generator) -> float:
        return int(random.integers(Equation.MOST_VALIDATION_EPISODES, KS_STARTS))

    def validation_starts(self, count: int) -> list[float]:
        return list(range(count))


@cache
def _chaotic_states(points: int) -> np.ndarray:
    def write(path: Path) -> None:
        random, kept = np.random.default_rng(0), Equation.MOST_VALIDATION_EPISODES
        np.save(
            path, [*_sample_chaos(random, points, kept), *_sample_chaos(random, points, KS_STARTS - kept)]
        )

    key = key_of(
        "mirrored", points, KS_STARTS, KS_SPACING, KS_TRANSIENT, KS_LASTING, Equation.MOST_VALIDATION_EPISODES
    )
    path = cache_folder() / "starts" / f"ks-{key}.npy"
    make_once(path, write, 600)
    return np.load(path)


def _sample_chaos(random: np.random.Generator, points: int, count: int) -> list[np.ndarray]:
    """At this length the chaos does not last: sooner or later it locks into three steady cells."""
    found: list[np.ndarray] = []
    while len(found) < count:
        noise = 0.1 * random.standard_normal((1, points))
        states, run, moved = noise - noise.mean(), list[np.ndarray](), np.inf
        while moved > 0.05 and len(run) < 200:
            run.append(states[0].copy())
            schemes.kuramoto_sivashinsky(
                states, np.zeros_like(states), TIME_STEP, round(KS_SPACING / TIME_STEP)
            )
            moved = abs(states[0] - run[-1]).max()
        # The lock takes about as long as the transient to settle.
        found += run[KS_TRANSIENT // KS_SPACING : -(KS_LASTING + KS_TRANSIENT) // KS_SPACING]
    # The equation has the symmetry u(x) -> -u(-x), which a few long runs would not show.
    return [-found[i][::-1] if i % 2 else found[i] for i in random.permutation(count)]


EQUATIONS: dict[str, type[EquationSystem]] = {"burgers": Burgers, "ks": KuramotoSivashinsky}


class EquationEnv(LiveEnv):
    """`reset` takes `options={"state": u}` or `{"start": s}`. `info["field"]` is u."""

    def __init__(self, equation: EquationSystem, objective: Objective, steps: int) -> None:
        super().__init__(equation.spec, objective, steps)
        self._equation = equation

    def begin(self, options: dict[str, Any]) -> Measurement:
        options = options or {"start": self._equation.training_start(self.np_random)}
        self._states, self._time = self._equation.first_state(options, self.np_random)[None], 0.0
        self.start = "a given state" if "state" in options else f"start {float(options['start']):g}"
        return self._measure(None)

    def advance(self, values: np.ndarray) -> Measurement:
        self._time += self.system.control_interval
        return self._measure(values[None])

    def _measure(self, values: np.ndarray | None) -> Measurement:
        batch = self._equation.measure(self._states, self._time, values)
        return Measurement(batch.time, batch.sensors[0], batch.field[0], batch.quantities[0])
