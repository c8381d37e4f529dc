"""The linearised loop, in words, as a table and as pictures."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from foamrl.report import fields
from foamrl.report.series import MOST_ACTIONS
from foamrl.report.style import label, legend_above, panels, plain
from foamrl.report.summary import Table
from foamrl.systems.episode import Episode

Figures = dict[str, Any]
"""The contents of `explain.json`."""
LOOPS = {"open_loop": "Without control", "closed_loop": "With control"}


@dataclass(frozen=True)
class Shown:
    figures: Figures
    pictures: dict[str, Figure]


def _value(of: Figures, name: str) -> str:
    return "not reached" if of[name] is None else f"{of[name]:.3g} ± {of['spread'][name]:.1g}"


def table(figures: Figures) -> Table:
    unit, rows = "s" if figures["time_unit"] == "s" else "time", []
    for key, name in LOOPS.items() if figures["steady"] else ():
        rows.append([f"{name}: growth rate, 1/{unit}", _value(figures[key], "growth_rate")])
        rows.append([f"{name}: frequency, 1/{unit}", _value(figures[key], "frequency")])
    rows.append([f"Delay margin, {figures['time_unit']}", _value(figures, "delay_margin")])
    for end in ("low", "high") if figures["steady"] else ():
        rows.append([f"{end.capitalize()}est stable gain", _value(figures["gain_margin"], end)])
    return Table(["In the surrogate", "Mean ± spread of its models"], rows)


def warnings(figures: Figures) -> Iterator[str]:
    margin, interval = figures["delay_margin"], figures["control_interval"]
    if margin and margin < interval:
        yield (
            f"A delay of {margin / interval:.1f} control steps would defeat this controller. "
            "If your device has one, learn with hardware.delay set to it."
        )


def method(figures: Figures) -> str:
    if figures["steady"]:
        return "The loop holds a steady state, and is linearised about it."
    return (
        "The loop holds no steady state. The controller is linearised about the mean one, and the delay "
        "margin is the delay that costs half of its gain."
    )


def pictures(
    figures: Figures, poles: dict[str, np.ndarray], mode: np.ndarray | None, episode: Episode
) -> dict[str, Figure]:
    """`episode` shows where the body is."""
    drawn = {"response": _response(figures["response"])}
    if poles:
        drawn["poles"] = _poles(poles, figures["open_loop"]["frequency"], figures["control_interval"])
    if mode is not None:
        drawn["mode"] = fields.mode(mode, episode)
    return drawn


def _poles(poles: dict[str, np.ndarray], frequency: float, interval: float) -> Figure:
    figure, ((panel,),) = panels(1, height=2.2)
    for (key, name), style in zip(LOOPS.items(), ("C3x", "C0."), strict=True):
        shown = poles[key][(poles[key].imag >= 0) & (poles[key].real > -2 * frequency)]
        panel.plot(shown.imag, shown.real, style, label=name)
    panel.axhline(0, color="k", linewidth=0.8)
    panel.set(xlabel="Frequency", ylabel="Growth rate", xlim=(0, 0.5 / interval))
    legend_above(figure, panel)
    return figure


def _response(response: Figures) -> Figure:
    figure, axes = panels(2, sharex=True)
    names = response["actions"][:MOST_ACTIONS]
    for name, gain, phase in zip(names, response["gain"], response["phase"], strict=False):
        axes[0, 0].plot(gain, "o", label=plain(name))
        axes[1, 0].plot(np.where(gain, phase, np.nan), "o")
    axes[0, 0].set(ylabel="Gain", ylim=(0, None))
    axes[1, 0].set(xlabel="Sensor, from 0", ylabel=label("Phase", "degrees"), yticks=range(-180, 181, 90))
    axes[1, 0].locator_params("x", integer=True)
    legend_above(figure, axes[0, 0])
    return figure
