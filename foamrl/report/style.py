"""What all figures have in common. They use no pyplot, so they need no display and keep no global state."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from foamrl.report.summary import LABELS, with_unit
from foamrl.systems.episode import Episode

# Narrow, so that the text is still legible when a phone shrinks it.
WIDTH, DPI = 5.0, 180
Sides = dict[str, Episode]
"""Episodes to compare, by label: the uncontrolled one first, then the controlled one, then any other."""
COLOURS = ("0.55", "C0", "C1")


def plain(text: str) -> str:
    """Users' names, which matplotlib would otherwise read as mathematics."""
    return text.replace("$", r"\$")


def label(name: str, unit: str = "") -> str:
    return plain(with_unit(LABELS.get(name, name), unit))


def panels(
    rows: int, columns: int = 1, height: float = 1.7, **shared: bool | str
) -> tuple[Figure, np.ndarray]:
    """A figure and its axes, [rows, columns]. `height` is that of a row, in inches."""
    figure = Figure((WIDTH, rows * height + 0.7), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)  # type: ignore[call-overload]


def legend_above(figure: Figure, panel: Axes) -> None:
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
