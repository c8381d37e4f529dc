"""What the studies share: training and test data, fitted variants of the surrogate, and errors of fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from foamrl.config import Experiment, Hardware, learning, load_experiment
from foamrl.errors import InputError
from foamrl.report.summary import Table
from foamrl.storage import seed_of
from foamrl.surrogate.assessment import free_rollouts
from foamrl.surrogate.dataset import Dataset
from foamrl.surrogate.fitting import Fitting
from foamrl.surrogate.model import Surrogate, SurrogateLayout
from foamrl.surrogate.training import Lesson
from foamrl.systems.episode import Episode
from foamrl.systems.rollout import Tick
from foamrl.systems.spec import FLOW_CHANNELS

# Most snapshots that an error is taken over, and the longest free rollout in periods.
SCORED, ROLLOUT_PERIODS = 160, 3


@dataclass(frozen=True)
class Outcome:
    tables: dict[str, Table]
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Errors:
    rmse: dict[str, float]
    """By group of channels, each channel scaled to [0, 1] over the training data."""
    relative: dict[str, float]
    """The error's norm over that of the departure from the training data's mean."""


class Bench:
    """The test data are later in time than the training data of the same episodes."""

    def __init__(
        self,
        experiment: Experiment,
        train: Sequence[Episode],
        test: Sequence[Episode],
        device: torch.device,
        tick: Tick,
    ) -> None:
        self.experiment, self.spec, self.tick, self.device = experiment, train[0].spec, tick, device
        if self.spec.field is None:
            raise InputError("A study needs snapshots, and these episodes have none.")
        self.grid = self.spec.field
        self.train, self.test = Dataset.of(train, device), Dataset.of(test, device)
        self.context = int(experiment.surrogate.dynamics.warm_up) + 1
        sample = self.train.fields[self.train.fields.thinned(self.train.rows)]
        by_channel = sample.transpose(0, 1).flatten(1)
        self.mean, self.range = sample.mean(0), (by_channel.amax(1) - by_channel.amin(1)).clamp(min=1e-12)
        channels = list(range(len(self.grid.channels)))
        flow = self.grid.channels == FLOW_CHANNELS
        self.groups = {"all": channels, **({"pressure": [2], "velocity": [0, 1]} if flow else {})}
        self._first_stages: dict[object, tuple[torch.nn.Module, Tensor]] = {}

    def config(self, **changes: Any) -> learning.Surrogate:
        """The experiment's surrogate, with dotted keys written with `__`."""
        keys = {f"surrogate.{key.replace('__', '.')}": value for key, value in changes.items()}
        return load_experiment(self.experiment, keys).surrogate

    def encoder(self, config: learning.Surrogate, repeat: int = 0) -> Fitting:
        """A surrogate with its encoder fitted. Variants that have the same first stage share it."""
        seed = seed_of(self.experiment.seed, "study", repeat)
        layout = SurrogateLayout(spec=self.spec, config=config, estimator=False)
        model = Surrogate(layout, seed).to(self.device)
        fitting, lesson = Fitting(model, self.train, Hardware()), Lesson(seed, tick=self.tick)
        fitting.scale()
        key = (type(model.cae), config.features, config.cae, repeat)
        if key not in self._first_stages:
            fitting.cae(lesson)
            self._first_stages[key] = model.cae, fitting.features
        model.cae, fitting.features = self._first_stages[key]  # type: ignore[assignment]
        fitting.fae(lesson)
        return fitting

    def predictor(self, config: learning.Surrogate, repeat: int = 0) -> Surrogate:
        fitting = self.encoder(config, repeat)
        fitting.dynamics(Lesson(seed_of(self.experiment.seed, "study", repeat), tick=self.tick), heads=False)
        return fitting.model

    def scored(self, data: Dataset) -> Tensor:
        """[windows, context + 1]. Only each window's last state is scored, so the test data's past is not."""
        return data.fields.thinned(data.windows(self.context + 1), SCORED)

    def errors(self, predicted: Tensor, data: Dataset, rows: Tensor) -> Errors:
        def power(values: Tensor) -> Tensor:
            return values.square().transpose(0, 1).flatten(1).mean(1) / self.range**2

        true = data.fields[rows]
        error, size = power(predicted - true), power(true - self.mean)
        return Errors(
            {name: float(error[group].mean().sqrt()) for name, group in self.groups.items()},
            {
                name: float((error[group].sum() / size[group].sum()).sqrt())
                for name, group in self.groups.items()
            },
        )

    def reconstruction(self, model: Surrogate) -> Errors:
        rows = self.scored(self.test)[:, -1]
        return self.errors(
            model.decode(model.encode(self.test)[rows], self.test.known[rows]), self.test, rows
        )

    def prediction(self, model: Surrogate, data: Dataset) -> tuple[Errors, Errors]:
        """One step ahead, and over free rollouts."""
        latents = model.encode(data)

        def over(windows: Tensor) -> Errors:
            predicted = free_rollouts(model, latents, data.ramp, windows.T).flatten(0, 1)
            rows = windows.T[self.context :].flatten()
            chosen = data.fields.thinned(torch.arange(len(rows), device=self.device), SCORED)
            return self.errors(model.decode(predicted[chosen], data.known[rows[chosen]]), data, rows[chosen])

        long = data.fields.thinned(data.windows(self.context + self.horizon), SCORED)
        return over(self.scored(data)), over(long)

    @property
    def horizon(self) -> int:
        """Steps of a free rollout, the same for training and test data."""
        longest = min(int(data.step.max()) for data in (self.train, self.test))
        return min(self.spec.steps_in(ROLLOUT_PERIODS), longest + 1 - self.context)


def cell(errors: Errors, group: str = "all") -> str:
    percent = float(f"{100 * errors.relative[group]:.2g}")
    return f"{scientific(errors.rmse[group])} ({percent:g}%)"


def scientific(value: float) -> str:
    return np.format_float_scientific(value, precision=1, unique=False, exp_digits=1)
