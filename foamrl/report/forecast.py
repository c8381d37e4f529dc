"""The surrogate's free rollout against a real episode under the same actions."""

import math

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from foamrl.report.series import shown_quantities
from foamrl.report.style import label, legend_above, panels
from foamrl.surrogate.assessment import free_rollouts
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.training import threads
from foamrl.systems.episode import Episode

PERIODS, STARTS = 6, 32


@threads(1)
def forecast(surrogate: Surrogate, episode: Episode) -> Figure | None:
    """One rollout from the episode's start, and the error by horizon of many. None if it is too short."""
    spec, given = episode.spec, surrogate.dynamics.warm_up_steps + 1
    data = surrogate.dataset([episode.part(0, 4 * spec.steps_in(PERIODS))])
    horizon = min(spec.steps_in(PERIODS), (int(data.step.max()) - given) * 2 // 3)
    if horizon < 2:
        return None
    windows, latents = data.windows(given + horizon), surrogate.encode(data)
    rows = windows[:: math.ceil(len(windows) / STARTS)].T
    predicted, ahead = free_rollouts(surrogate, latents, data.ramp, rows), rows[given:]
    quantities = surrogate.quantities(predicted[:, 0], data.ramp[ahead[:, 0]])

    names = shown_quantities(spec)[:2] or list(spec.quantities[:1])
    figure, axes = panels(len(names) + 1, height=1.5, sharex=True)
    time = spec.control_interval * torch.arange(1, horizon + 1)
    for panel, name in zip(axes[:, 0], names, strict=False):
        column = spec.quantities.index(name)
        panel.plot(time, data.quantities[ahead[:, 0], column], "C0", label="Real")
        panel.plot(time, quantities[:, column], "C1--", label="Surrogate")
        panel.set(ylabel=label(name))
    error = (predicted - latents[ahead]).square().mean((1, 2)).sqrt() / latents.square().mean().sqrt()
    axes[-1, 0].plot(time, error, "k")
    axes[-1, 0].set(xlabel=label("Horizon", spec.time_unit), ylabel="Latent error", ylim=(0, None))
    axes[-1, 0].yaxis.set_major_formatter(PercentFormatter(1, 0))
    legend_above(figure, axes[0, 0])
    return figure
