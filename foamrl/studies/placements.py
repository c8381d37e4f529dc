"""Where the action enters the autoencoders (Fig. 2), and scalars the CNN-MLP (Fig. 3, Table 5)."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from foamrl.errors import InputError
from foamrl.report.series import shown_quantities
from foamrl.report.style import label, legend_above, panels
from foamrl.report.summary import Table
from foamrl.storage import seed_of
from foamrl.studies.bench import Bench, Outcome, scientific
from foamrl.surrogate.dataset import Dataset
from foamrl.surrogate.estimator import Estimator
from foamrl.surrogate.networks import Scaling, seeded
from foamrl.surrogate.training import Lesson, draw, optimise
from foamrl.systems.episode import Episode

log = logging.getLogger(__name__)

REPEATS, EPOCHS = 3, 10
PLACES = {
    "cae": ("input", "mid-encoder", "code", "mid-decoder"),
    "fae": ("input", "mid-encoder", "latent", "mid-decoder"),
    "estimator": ("input", "mid-CNN", "MLP input", "mid-MLP"),
}


def actions(bench: Bench) -> Outcome:
    """One autoencoder's placement is varied at a time. The other keeps the experiment's."""
    if not bench.spec.actions:
        raise InputError("These episodes have no action to place.")
    rows, measured = [], {}
    for block in ("cae", "fae"):
        for mode, place in enumerate(PLACES[block], 1):
            log.info("The action at the %s's %s", block.upper(), place)
            config = bench.config(encoder="fae-cae", **{f"{block}__placement": mode})
            if config not in measured:
                models = (bench.predictor(config, repeat) for repeat in range(REPEATS))
                errors = [
                    (bench.reconstruction(model), *bench.prediction(model, bench.test)) for model in models
                ]
                measured[config] = np.array(
                    [[error.relative["all"] for error in repeat] for repeat in errors]
                )
            cells = (f"{values.mean():.1%} ± {values.std(ddof=1):.1%}" for values in measured[config].T)
            rows.append([f"{block.upper()} {mode}: {place}", *cells])
    header = ["Placement", "Reconstruction", "One step ahead", f"Rollout of {bench.horizon} steps"]
    title = f"Relative test error of the snapshot, mean ± deviation of {REPEATS} trainings"
    return Outcome({title: Table(header, rows)}, {})


def _scalars(data: Dataset, episodes: Sequence[Episode]) -> Tensor:
    """[rows, scalars]: the action's ramp, then the parameters of the row's episode, such as Re."""
    parameters = [
        np.tile(list(episode.spec.parameters.values()), (episode.steps + 1, 1)) for episode in episodes
    ]
    return torch.cat([data.ramp, torch.from_numpy(np.concatenate(parameters)).to(data.ramp)], 1)


def scalars(bench: Bench, train: Sequence[Episode], test: Sequence[Episode]) -> Outcome:
    """One estimator over all the episodes for each placement, trained as in the paper's Table 4."""
    names, config = shown_quantities(bench.spec)[:2], bench.experiment.surrogate.estimator
    columns = [bench.spec.quantities.index(name) for name in names]
    given, asked = _scalars(bench.train, train), _scalars(bench.test, test)
    field_scaling = Scaling(bench.mean.shape).to(bench.device)
    scalar_scaling = Scaling([given.shape[1]]).to(bench.device)
    target_scaling = Scaling([len(names)]).to(bench.device)
    targets = bench.train.quantities[:, columns]
    field_scaling.fit(bench.train.fields[bench.train.fields.thinned(bench.train.rows)])
    scalar_scaling.fit(given)
    target_scaling.fit(targets)
    rows, spans = bench.scored(bench.test)[:, -1], targets.amax(0) - targets.amin(0)
    true, epoch = bench.test.quantities[rows][:, columns], math.ceil(len(given) / config.batch)

    def trained(mode: int, repeat: int) -> tuple[list[float], Tensor]:
        """The test MSE after each epoch, on quantities scaled to [0, 1], and the last estimates."""

        def loss() -> Tensor:
            batch = draw(bench.train.rows, (config.batch,), random)
            estimate = model(field_scaling(bench.train.fields[batch]), scalar_scaling(given[batch]))
            return lesson.error(estimate, target_scaling(targets[batch]))

        @torch.no_grad()
        def tick() -> None:
            bench.tick()
            if next(steps) % epoch == 0:
                parts = (
                    model(field_scaling(bench.test.fields[part]), scalar_scaling(asked[part]))
                    for part in rows.split(32)
                )
                estimates.append(target_scaling.undo(torch.cat(list(parts))))

        lesson = Lesson(seed_of(bench.experiment.seed, "scalars", repeat), plain=True)
        estimates: list[Tensor] = []
        placed = config.model_copy(update={"placement": mode, "steps": EPOCHS * epoch})
        with seeded(lesson.seed):
            model = Estimator(bench.grid, given.shape[1], len(names), placed).to(bench.device)
        random, steps = lesson.generator(bench.device), iter(range(1, placed.steps + 1))
        optimise(model, loss, placed, replace(lesson, tick=tick))
        return [float(((estimate - true) / spans).square().mean()) for estimate in estimates], estimates[-1]

    losses, ((curves,),) = panels(1, height=3)
    scatter, axes = panels(len(names), 4, height=1.8, sharex="row", sharey="row")
    table = Table(["Placement", "Least test MSE, median", "Range"], [])
    for mode, place in enumerate(PLACES["estimator"], 1):
        log.info("The scalars at the %s", place)
        runs = [trained(mode, repeat) for repeat in range(REPEATS)]
        least = [min(history) for history, _ in runs]
        low, median, high = map(scientific, np.percentile(least, [0, 50, 100]))
        table.rows.append([f"{mode}: {place}", median, f"{low} to {high}"])
        curves.semilogy(
            range(1, EPOCHS + 1),
            np.median([history for history, _ in runs], 0),
            "o-",
            label=f"{mode}: {place}",
        )
        for panel, name, real, estimate in zip(
            axes[:, mode - 1], names, true.T.cpu(), runs[0][1].T.cpu(), strict=True
        ):
            panel.plot(real, estimate, ".", markersize=3)
            panel.axline((float(real[0]),) * 2, slope=1, color="0.5", linewidth=0.8)
            panel.set(xlabel=f"True {label(name)}", ylabel=f"Estimated {label(name)}" if mode == 1 else "")
        axes[0, mode - 1].set_title(f"{mode}: {place}", fontsize="medium")
    curves.set(xlabel="Epoch", ylabel=f"Test MSE, median of {REPEATS} trainings")
    legend_above(losses, curves)
    title = f"MSE of {' and '.join(names)}, scaled to [0, 1], over {EPOCHS} epochs and {REPEATS} trainings"
    return Outcome({title: table}, {"losses": losses, "estimates": scatter})
