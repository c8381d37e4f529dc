"""Figures of how the result grows with the real data used."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from foamrl.report.style import label, panels, plain
from foamrl.report.summary import Results, data_used, is_flow, used_label


def _used(results: Results, flows: bool) -> np.ndarray:
    """After each training episode: seconds of a flow, or else steps."""
    return data_used(results, np.array([episode["real_time"] for episode in results["training"]]), flows)


def _outcomes(panel: Axes, results: Results, flows: bool, colour: str, name: str) -> None:
    """The end of each training episode as a line, and the validation as a dot."""

    def outcome(figures: Results) -> float:
        return (
            1 - figures["cd_mean"] / results["uncontrolled"]["cd_mean"] if flows else figures["reward_mean"]
        )

    used = _used(results, flows)
    panel.plot(used, list(map(outcome, results["training"])), color=colour, linewidth=1, alpha=0.7)
    if len(used) and results["validated"]:
        panel.plot(used[-1], outcome(results["controlled"]), "o", color=colour, label=plain(name))
    panel.set(ylabel="Drag reduction" if flows else "Final reward per step", xlabel=used_label(flows))
    panel.grid(alpha=0.3)
    if flows:
        panel.yaxis.set_major_formatter(PercentFormatter(1))


def learning(results: Results) -> Figure:
    """The result against the data used, and each round's real return over what the surrogate predicted."""
    flows, rounds = is_flow(results), results["rounds"]
    figure, axes = panels(1 + bool(rounds), height=2.0, sharex=True)
    _outcomes(axes[0, 0], results, flows, "C0", "Validation")
    if rounds:
        panel, used = axes[1, 0], [data_used(results, entry["real_time"], flows) for entry in rounds]
        for kind, style in [("predicted", "C1s--"), ("real", "C0.-")]:
            rewards = [entry[f"{kind}_return"] / (entry["steps"] or np.nan) for entry in rounds]
            panel.plot(used, rewards, style, fillstyle="none", label=kind.capitalize())
        panel.set(ylabel="Round's reward per step", xlabel=used_label(flows))
        panel.grid(alpha=0.3)
        panel.legend(frameon=False)
        axes[0, 0].set(xlabel="")
    return figure


def comparison(runs: dict[str, Results]) -> Figure:
    """The end of each training episode against the data used (the paper's Figs. 14-16), and the result."""
    flows = all(map(is_flow, runs.values()))
    layout = [["result", "result"], *([["cd", "cl"]] if flows else []), ["action", "reward"]]
    figure = Figure((11, 3 * len(layout)), layout="constrained")
    axes = figure.subplot_mosaic(layout)  # type: ignore[arg-type]
    for index, (name, results) in enumerate(runs.items()):
        colour, used = f"C{index}", _used(results, flows)
        _outcomes(axes["result"], results, flows, colour, name)
        for key in set(axes) - {"result"}:
            mean, spread = (
                np.array([episode[f"{key}_{kind}"] for episode in results["training"]])
                for kind in ("mean", "std")
            )
            axes[key].plot(used, mean, color=colour, linewidth=1)
            axes[key].fill_between(used, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
            axes[key].set(
                ylabel=f"{label(key).capitalize()}, mean ± standard deviation", xlabel=used_label(flows)
            )
            axes[key].grid(alpha=0.3)
    axes["result"].set(title="Lines: training episodes. Dots: validation.")
    for panel in axes.values():
        panel.set(xscale="log")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure
