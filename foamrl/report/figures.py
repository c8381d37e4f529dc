"""The report's figures. They use no pyplot, so they need no display and keep no global state."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from foamrl.report.summary import Results
from foamrl.systems.episode import Episode

COLOURS = {"Uncontrolled": "0.55", "Controlled": "C0"}


def forces(still: Episode, controlled: Episode) -> Figure:
    figure = Figure((9, 6), layout="constrained")
    drag, lift, action = figure.subplots(3, sharex=True)
    actuator = controlled.spec.actions[0]
    for (label, colour), episode in zip(COLOURS.items(), (still, controlled), strict=True):
        time = episode.time[1:]
        drag.plot(time, episode.quantity("cd"), colour, label=label)
        lift.plot(time, episode.quantity("cl"), colour)
        action.plot(time, np.interp(episode.actions[:, 0], (-1, 1), (actuator.low, actuator.high)), colour)
    drag.set(ylabel="Cd")
    lift.set(ylabel="Cl")
    action.set(xlabel="Time, s", ylabel=f"{actuator.name}, {actuator.unit}")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def wakes(still: Episode, controlled: Episode, probes: list[list[float]]) -> Figure:
    """Vorticity and pressure at the end of each episode. Panels in a row share their scale."""
    grid = controlled.spec.field
    y, x = (np.linspace(*ends, points) for ends, points in zip(grid.extent, grid.shape, strict=True))

    def pictures(episode: Episode) -> list[np.ma.MaskedArray]:
        u, v, p = episode.fields[-1]
        vorticity = np.gradient(v, x, axis=1) - np.gradient(u, y, axis=0)
        return [np.ma.masked_where(~episode.fields[-1].any(0), values) for values in (vorticity, p)]

    figure = Figure((9, 4.6), layout="constrained")
    rows = zip(
        figure.subplots(2, 2, sharex=True, sharey=True), pictures(still), pictures(controlled), strict=True
    )
    for label, (panels, *pair) in zip(("Vorticity, 1/s", "Pressure, m²/s²"), rows, strict=True):
        limit = np.percentile(abs(pair[0].compressed()), 97)
        for panel, values, title in zip(panels, pair, COLOURS, strict=True):
            image = panel.contourf(x, y, values, np.linspace(-limit, limit, 32), cmap="RdBu_r", extend="both")
            panel.plot(*np.transpose(probes), "k.", markersize=3)
            panel.set(aspect="equal", facecolor="0.3", title=title, xlabel="x, m", ylabel="y, m")
            panel.label_outer()
        figure.colorbar(image, ax=panels, label=label, ticks=[-limit, 0, limit], format="%.2g", shrink=0.8)
    return figure


def comparison(runs: dict[str, Results]) -> Figure:
    """The end of each training episode against the flow used (the paper's Figs. 14-16), and the result."""
    figure = Figure((11, 9), layout="constrained")
    panels = figure.subplot_mosaic([["result", "result"], ["cd", "cl"], ["action", "reward"]])
    for index, (label, results) in enumerate(runs.items()):
        colour, training = f"C{index}", results["training"]
        used = [episode["real_time"] for episode in training]
        drag = [1 - episode["cd_mean"] / results["uncontrolled"]["cd_mean"] for episode in training]
        panels["result"].plot(used, drag, color=colour, linewidth=1, alpha=0.7)
        if used:
            panels["result"].plot(
                used[-1], results["drag_reduction"], "o", color=colour, label=label.replace("$", r"\$")
            )
        for name in ("cd", "cl", "action", "reward"):
            mean, spread = (
                np.array([episode[f"{name}_{kind}"] for episode in training]) for kind in ("mean", "std")
            )
            panels[name].plot(used, mean, color=colour, linewidth=1)
            panels[name].fill_between(
                used, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0
            )
            panels[name].set(ylabel=f"{name.capitalize()}, mean ± standard deviation")
    panels["result"].set(ylabel="Drag reduction", title="Lines: training episodes. Dots: validation.")
    panels["result"].yaxis.set_major_formatter(PercentFormatter(1))
    for panel in panels.values():
        panel.set(xscale="log", xlabel="Simulated flow used, s")
        panel.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure
