"""Figures of quantities, actions and rewards over time, and their spectra."""

from contextlib import suppress

import numpy as np
from matplotlib.figure import Figure

from foamrl.config import Objective
from foamrl.errors import InputError
from foamrl.report.style import COLOURS, Sides, label, legend_above, panels, plain
from foamrl.systems.spec import Spec

MOST_QUANTITIES, MOST_ACTIONS = 4, 6


def shown_quantities(spec: Spec) -> list[str]:
    return [name for name in spec.quantities if name not in ("power", "reward")][:MOST_QUANTITIES]


def histories(sides: Sides, objective: Objective) -> Figure:
    *others, main = list(sides.values())[:2]
    spec, names = main.spec, shown_quantities(main.spec)
    figure, axes = panels(len(names) + 1 + bool(spec.actions), height=1.45, sharex=True)
    rewards = axes[-1, 0]
    for (side, episode), colour in zip(sides.items(), COLOURS[not others :], strict=False):
        for panel, name in zip(axes[:, 0], names, strict=False):
            panel.plot(episode.time[1:], episode.quantity(name), colour, linewidth=1.2, label=plain(side))
            panel.set(ylabel=label(name))
        # A Python objective is known only to the process that was given it.
        with suppress(InputError):
            rewards.plot(
                episode.time[1:], episode.rewards(objective), colour, linewidth=1.2, label=plain(side)
            )
    rewards.set(ylabel="Reward", xlabel=label("Time", spec.time_unit))
    legend_above(figure, axes[0, 0] if names else rewards)

    if spec.actions:
        panel, units = axes[-2, 0], {action.unit for action in spec.actions}
        values = spec.physical(main.actions) if len(units) == 1 else main.actions
        for index, action in enumerate(spec.actions[:MOST_ACTIONS]):
            colour = f"C{index + 2}" if len(spec.actions) > 1 else COLOURS[1]
            panel.plot(main.time[1:], values[:, index], colour, linewidth=1.2, label=plain(action.name))
        panel.set(ylabel=label("Action", units.pop() if len(units) == 1 else "of its range"))
        if len(spec.actions) > 1:
            panel.legend(
                ncols=MOST_ACTIONS,
                loc="lower right",
                bbox_to_anchor=(1, 0.95),
                frameon=False,
                fontsize="small",
            )
    return figure


def spectra(sides: Sides, name: str) -> Figure:
    """Of the second half of each episode."""
    figure, ((panel,),) = panels(1, height=2.4)
    for (side, episode), colour in zip(sides.items(), COLOURS, strict=False):
        spec, values = episode.spec, episode.quantity(name)[episode.steps // 2 :]
        window, padded = np.hanning(len(values) + 2)[1:-1], 4 * len(values)
        amplitude = 2 * abs(np.fft.rfft((values - values.mean()) * window, padded)) / window.sum()
        frequency = np.fft.rfftfreq(padded, spec.control_interval)
        panel.semilogy(frequency, amplitude.clip(1e-6), colour, linewidth=1.2, label=plain(side))
    panel.set(xlabel="Frequency, Hz", ylabel=f"Amplitude of {label(name)}", xlim=(0, frequency[-1]))
    legend_above(figure, panel)
    return figure
