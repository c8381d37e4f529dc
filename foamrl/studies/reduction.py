"""The reduced-order comparison: reconstruction (Fig. 6), prediction (Table 3) and POD modes (Fig. 7)."""

import logging
from collections.abc import Sequence

import torch
from matplotlib.figure import Figure
from torch import Tensor

from foamrl.config import learning
from foamrl.report.fields import show
from foamrl.report.style import legend_above, panels
from foamrl.report.summary import Table
from foamrl.studies.bench import Bench, Errors, Outcome, cell
from foamrl.surrogate.assessment import free_rollouts
from foamrl.surrogate.fitting import POD_SNAPSHOTS
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.pod import pod

log = logging.getLogger(__name__)

SIZES = (10, 20, 30, 50, 100)
PREDICTION_SIZE, MODES_SIZE, MODES = 30, 5, 8
# Encoder and dynamics. The last is not in the paper.
PREDICTORS = {
    "FAE-CAE-LSTM": ("fae-cae", "lstm"),
    "CAE-LSTM": ("cae", "lstm"),
    "AE-LSTM": ("fae", "lstm"),
    "AE-DMD": ("fae", "dmd"),
    "POD-RNN": ("pod", "rnn"),
    "POD-DMD": ("pod", "dmd"),
}
MODE_PREDICTORS = ("POD-RNN", "AE-LSTM", "FAE-CAE-LSTM")


def reduction(bench: Bench, sizes: Sequence[int]) -> Outcome:
    """With `sizes`, the prediction is at the one nearest to the paper's."""
    sizes = sorted(set(sizes or SIZES))
    features = max(bench.experiment.surrogate.cae.features, MODES_SIZE, round(1.28 * sizes[-1]))
    middle = min(sizes, key=lambda size: abs(size - PREDICTION_SIZE))

    def config(size: int, encoder: str, dynamics: str = "lstm") -> learning.Surrogate:
        return bench.config(encoder=encoder, latent=size, cae__features=features, dynamics__kind=dynamics)

    rebuilt: dict[str, list[Errors]] = {}
    for name in ("pod", "dmd", "fae", "cae", "fae-cae"):
        log.info("Reconstruction by %s", name.upper())
        rebuilt[name.upper()] = (
            _dmd(bench, bench.encoder(config(1, "pod")).model, sizes)
            if name == "dmd"
            else [bench.reconstruction(bench.encoder(config(size, name)).model) for size in sizes]
        )

    groups = [group for group in bench.groups if group != "all"] or ["all"]
    steps, rollouts = [], []
    for name, parts in PREDICTORS.items():
        log.info("Prediction by %s", name)
        model = bench.predictor(config(middle, *parts))
        pairs = [bench.prediction(model, data) for data in (bench.train, bench.test)]
        steps.append([name, *(cell(step, group) for group in groups for step, _ in pairs)])
        rollouts.append([name, *(cell(rollout, group) for group in groups for _, rollout in pairs)])
    header = ["Method", *(f"{group.capitalize()}, {part}" for group in groups for part in ("train", "test"))]

    log.info("POD modes of the predictions")
    modes, pictures = _modes(
        bench, {name: bench.predictor(config(MODES_SIZE, *PREDICTORS[name])) for name in MODE_PREDICTORS}
    )
    tables = {
        "Reconstruction of the test data, by latent size: RMSE (relative error)": Table(
            ["Method", *map(str, sizes)], [[name, *map(cell, errors)] for name, errors in rebuilt.items()]
        ),
        f"Prediction one step ahead, latent size {middle}": Table(header, steps),
        f"Free rollout of {bench.horizon} steps, latent size {middle}": Table(header, rollouts),
        f"Share of each POD mode's variance predicted one step ahead, latent size {MODES_SIZE}": modes,
    }
    return Outcome(tables, {"reconstruction": _by_size(sizes, rebuilt), "modes": pictures})


def _dmd(bench: Bench, scaled_by: Surrogate, sizes: Sequence[int]) -> list[Errors]:
    """Project onto the exact DMD modes of each rank. They span X' V, where X = U S V* and X' follows X."""
    scaling, rows = scaled_by.field_scaling, bench.scored(bench.test)[:, -1]
    pairs = bench.train.fields.thinned(bench.train.windows(2), POD_SNAPSHOTS)
    now, following = (scaling(bench.train.fields[part]).flatten(1) for part in pairs.T)
    weights = now @ pod(now)[1][: max(sizes)].T
    basis = torch.linalg.qr(
        following.T.double() @ (weights / weights.norm(dim=0).clamp(min=1e-30)).double()
    ).Q.float()
    test = scaling(bench.test.fields[rows])
    projections = ((test.flatten(1) @ basis[:, :size] @ basis[:, :size].T).view_as(test) for size in sizes)
    return [bench.errors(scaling.undo(projected), bench.test, rows) for projected in projections]


def _by_size(sizes: Sequence[int], rebuilt: dict[str, list[Errors]]) -> Figure:
    figure, ((panel,),) = panels(1, height=3.2)
    for name, errors in rebuilt.items():
        panel.semilogy(sizes, [error.rmse["all"] for error in errors], "o-", label=name)
    panel.set(xlabel="Latent size", ylabel="Test RMSE, fields scaled to [0, 1]", xticks=sizes)
    panel.grid(alpha=0.3)
    legend_above(figure, panel)
    return figure


def _modes(bench: Bench, models: dict[str, Surrogate]) -> tuple[Table, Figure]:
    """Of the velocity, or else of the whole field, over the training data."""
    data, channels = bench.train, bench.groups.get("velocity", bench.groups["all"])
    windows = bench.scored(data)
    rows = windows[:, -1]

    def fluctuation(fields: Tensor) -> Tensor:
        return (fields - bench.mean)[:, channels].flatten(1).cpu()

    series = {"True": fluctuation(data.fields[rows])}
    for name, model in models.items():
        series[name] = fluctuation(
            model.decode(free_rollouts(model, model.encode(data), data.ramp, windows.T)[0], data.known[rows])
        )
    decompositions = {name: pod(values) for name, values in series.items()}
    true_values, true_modes = (part[:MODES] for part in decompositions["True"])
    explained = {
        name: 1 - ((series[name] - series["True"]) @ true_modes.T).square().sum(0) / true_values**2
        for name in models
    }
    table = Table(
        ["Method", *(f"Mode {k + 1}" for k in range(len(true_modes)))],
        [
            [name, *(f"{max(share, 0):.2f}" for share in shares.tolist())]
            for name, shares in explained.items()
        ],
    )

    figure, axes = panels(len(true_modes), len(series), height=0.85, sharex=True, sharey=True)
    for column, (name, (values, modes)) in zip(axes.T, decompositions.items(), strict=True):
        for index, panel in enumerate(column):
            mode = (
                (modes[index] * torch.sign(modes[index] @ true_modes[index]))
                .view(-1, *bench.grid.shape)[0]
                .numpy()
            )
            if mode.ndim == 1:
                panel.plot(bench.grid.coordinates[0], mode)
            else:
                limit = float(abs(mode).max())
                show(panel, bench.grid, mode, -limit, limit)
            heading, energy = "" if index else f"{name}\n", values[index] ** 2 / values.square().sum()
            panel.set_title(
                f"{heading}{index + 1}: {energy:.2%} of the energy",
                fontsize="x-small",
            )
    return table, figure
