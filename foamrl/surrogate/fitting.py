"""Train the surrogate block by block: CAE, FAE, then all that rests on the latent state."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn

from foamrl.config import Hardware
from foamrl.config.learning import Training
from foamrl.surrogate.cae import Cae
from foamrl.surrogate.dataset import Dataset
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.networks import Regressor
from foamrl.surrogate.observer import SensorFaults
from foamrl.surrogate.physics import Residual
from foamrl.surrogate.pod import Pod
from foamrl.surrogate.scan import Tensors, for_training
from foamrl.surrogate.training import Lesson, draw, misfit, optimise, root
from foamrl.systems.hardware import delayed

# Most snapshots that POD modes and linear readouts are solved from.
POD_SNAPSHOTS = 2048
RESIDUAL_PAIRS = 256
# The motion, as a share of the shedding's, below which errors count no more than they do there.
FLOOR = 0.06
# The factor on the change of a rollout's error in one step.
CHANGE = 3.0


def relative_weights(surrogate: Surrogate, data: Dataset) -> Tensor:
    """[rows]: large where the flow changes little, so that errors count relative to its motion there.

    A controller ends by holding a flow whose motion is a small part of the shedding's.
    """
    now, following = data.windows(2).T
    channels = slice(2 if surrogate.spec.field else None)
    moved = surrogate.chunked(
        lambda a, b: (data.fields[a] - data.fields[b])[:, channels].flatten(1).norm(dim=1), now, following
    )
    speed = torch.zeros_like(data.time)
    speed[now], speed[following] = moved, moved
    weights = 1 / (speed / moved.quantile(0.9) + FLOOR)
    return weights / weights.min()


class Fitting:
    """One method for each block. Call those of the CAE and the FAE first, as the rest share encodings."""

    def __init__(self, surrogate: Surrogate, data: Dataset, hardware: Hardware) -> None:
        self.model, self.config, self.data, self.hardware = surrogate, surrogate.config, data, hardware
        self.rows = data.rows
        if surrogate.spec.base:
            self.data = replace(data, weights=relative_weights(surrogate, data))
        self.weights = self.data.weights

    @cached_property
    def features(self) -> Tensor:
        return self.model.features(self.data)

    @cached_property
    def latents(self) -> Tensor:
        return self.model.encode(self.data, self.features)

    @cached_property
    def sensors(self) -> Tensor:
        return self.model.sensor_scaling(self.data.sensors)

    @cached_property
    def quantities(self) -> Tensor:
        return self.model.quantity_scaling(self.data.quantities)

    def scale(self) -> None:
        self.model.field_scaling.fit(self.data.fields[self.data.fields.thinned(self.rows)])
        self.model.sensor_scaling.fit(self.data.sensors)
        self.model.quantity_scaling.fit(self.data.quantities)

    def cae(self, lesson: Lesson) -> None:
        def loss(rows: Tensor) -> Tensor:
            assert isinstance(cae, Cae)
            fields, known = self._fields(rows), self.data.known[rows]
            return lesson.error(
                cae.decode(cae.encode(fields, known), known, corrected=False),
                fields,
                self.weights[rows],
            )

        cae, lesson = self.model.cae, replace(lesson, plain=self.config.plain)
        sample = self.data.fields.thinned(self.rows, POD_SNAPSHOTS)
        if isinstance(cae, Pod):
            # The FAE's warm start rests on the modes as they are.
            if not lesson.warm:
                cae.solve(self._fields(sample))
            return
        self._train(cae, loss, self.rows, self.config.cae, lesson)
        if self.config.cae.readout:
            cae.solve_readout(self.features[sample], self.data.known[sample], self._fields(sample))

    def fae(self, lesson: Lesson) -> None:
        def loss(rows: Tensor) -> Tensor:
            features, known = self.features[rows], self.data.known[rows]
            return lesson.error(
                fae.decode(fae.encode(features, known), known) / fae.scale,
                features / fae.scale,
                self.weights[rows],
            )

        fae, lesson = self.model.fae, replace(lesson, plain=self.config.plain)
        if fae.encoder.linear is not None:
            fae.start_from_pca(self.features, self.data.known, lesson.warm, self.weights, self.data.step)
        elif not lesson.warm:
            fae.fit_scale(self.features)
        if "fae" in self.config.encoder:
            self._train(fae, loss, self.rows, self.config.fae, lesson)

    def estimator(self, lesson: Lesson) -> None:
        def loss(rows: Tensor) -> Tensor:
            estimate = estimator(self._fields(rows), self.data.ramp[rows])
            return lesson.error(estimate, self.quantities[rows])

        assert self.model.estimator is not None
        estimator, lesson = self.model.estimator, replace(lesson, plain=self.config.plain)
        self._train(estimator, loss, self.rows, self.config.estimator, lesson)

    def heads(self, lesson: Lesson) -> None:
        inputs = torch.cat([self.latents, self.data.ramp], 1)
        self._regress(self.model.sensor_head, inputs, self.sensors, lesson)
        self._regress(self.model.reward_head, self.model.with_moments(inputs), self.quantities, lesson)

    def observer(self, lesson: Lesson) -> None:
        def seen(windows: Tensor) -> Tensor:
            faults = SensorFaults(config, self.hardware, self.model.spec, spread, (len(windows),), random)
            readings = delayed(self.hardware, faults(self.data.sensors[windows]))
            return observer.history(readings, self.data.known[windows[:, -config.history :]])

        def loss(windows: Tensor) -> Tensor:
            return misfit(
                observer.network(seen(windows)), self.latents[windows[:, -1]], self.weights[windows[:, -1]]
            )

        observer, config = self.model.observer, self.config.observer
        random = lesson.generator(self.rows.device)
        observer.history.scaling.load_state_dict(self.model.sensor_scaling.state_dict())
        spread = self.model.sensor_scaling.spread
        windows = self.data.windows(config.history + self.hardware.transit, config.history - 1)
        observer.network.solve(
            seen(windows), self.latents[windows[:, -1]], weights=self.weights[windows[:, -1]]
        )
        self._train(observer, loss, windows, config, lesson)

    def dynamics(self, lesson: Lesson, heads: bool = True) -> None:
        """The loss of a free rollout covers the latent state and, with `heads`, what they make of it.

        The heads then learn along. An error's change in a step counts too: a controller needs the
        oscillations right more than their slow drift.
        """

        def step(state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
            state, (latent,) = model.step(state, inputs)
            seen = torch.cat([latent, inputs[-1]], -1)
            return state, (torch.cat([latent, *(head(seen) for head in outputs)], -1),)

        def loss() -> Tensor:
            rows = draw(windows, (config.members, config.batch), random).movedim(-1, 0)
            ahead = rows[config.warm_up + 1 :]
            # No noise on the inputs: it would teach the model that small oscillations die by themselves.
            predicted = model.predict(self.latents[rows], self.data.ramp[rows], run)
            error = rollout_error(predicted - targets[ahead], ahead)
            return error + config.physics * self._unphysical(predicted, ahead) if config.physics else error

        def rollout_error(error: Tensor, ahead: Tensor) -> Tensor:
            if lesson.plain:
                return error.square().mean()
            change = error.diff(dim=0)
            squares = torch.add((error * error).sum(0), (change * change).sum(0), alpha=CHANGE**2)
            return root(
                squares @ means / (len(error) + len(change)), self.weights[ahead].amin(0)[..., None]
            ) * len(parts)

        model, config, random = self.model.dynamics, self.config.dynamics, lesson.generator(self.rows.device)
        lesson, outputs = replace(lesson, plain=self.config.plain, turned=True), dict[nn.Module, Tensor]()
        if heads and not lesson.plain:
            outputs[self.model.sensor_head] = self.sensors
            # Moments come from decoded snapshots, which a rollout does without.
            if not self.config.heads.moments:
                outputs[self.model.reward_head] = self.quantities
        parts = [self.latents, *outputs.values()]
        targets = torch.cat(parts, 1)
        means = torch.block_diag(*(part.new_ones(part.shape[1], 1) / part.shape[1] for part in parts))
        steps = config.warm_up + 1 + self.model.spec.steps_in(config.horizon)
        windows, run = self.data.windows(steps, config.warm_up), for_training(step, self.rows.device)
        model.fit(
            self.latents,
            self.data,
            lesson,
            lambda: optimise(nn.ModuleList([model, *outputs]), loss, config, lesson),
        )

    @cached_property
    def _residual(self) -> Residual:
        pairs = self.data.fields.thinned(self.data.windows(2), RESIDUAL_PAIRS)
        return Residual(self.model.spec, self.data.fields[pairs[:, 0]], self.data.fields[pairs[:, 1]])

    def _unphysical(self, predicted: Tensor, rows: Tensor) -> Tensor:
        """Of the last step of rollouts, [steps, members, batch, ...]."""
        ends = zip(predicted[[-min(2, len(rows)), -1]], rows[[-min(2, len(rows)), -1]], strict=True)
        return self._residual(
            *(self.model.decode(z.flatten(0, 1), self.data.known[at.flatten()]) for z, at in ends)
        )

    def _fields(self, rows: Tensor) -> Tensor:
        return self.model.field_scaling(self.data.fields[rows])

    def _regress(self, head: Regressor, inputs: Tensor, targets: Tensor, lesson: Lesson) -> None:
        head.solve(inputs, targets, 1e-5, weights=self.weights)
        self._train(
            head,
            lambda rows: misfit(head(inputs[rows]), targets[rows], self.weights[rows]),
            self.rows,
            self.config.heads,
            lesson,
        )

    def _train(
        self,
        block: nn.Module,
        loss: Callable[[Tensor], Tensor],
        rows: Tensor,
        config: Training,
        lesson: Lesson,
    ) -> None:
        random = lesson.generator(rows.device)
        optimise(block, lambda: loss(draw(rows, (config.batch,), random)), config, lesson)
