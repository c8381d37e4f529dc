"""Pictures of snapshots. Panels that are compared share a colour scale."""

import io
import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from PIL import Image, ImageDraw, ImageFont

from foamrl.report.style import WIDTH, Sides, label, panels, plain
from foamrl.systems.episode import SETTLED, Episode
from foamrl.systems.spec import Grid

DIVERGING, RISING = (colormaps[name].with_extremes(bad="0.3") for name in ("RdBu_r", "viridis"))
MOMENTS, FRAMES, FRAME_MILLISECONDS = 5, 100, 70
# Most snapshots that a mean is taken over.
SAMPLES = 200


def _grid(episode: Episode) -> Grid:
    assert episode.spec.field is not None
    return episode.spec.field


def _snapshots(episode: Episode, rows: Sequence[int] | np.ndarray) -> np.ndarray:
    """NaN outside the mesh, where every channel is zero."""
    fields = episode.fields[np.minimum(rows, episode.steps)]
    return np.where(fields.any(1, keepdims=True), fields, np.nan)


def _longest(sides: Sides) -> Episode:
    return max(sides.values(), key=lambda episode: episode.steps)


def _looped(episode: Episode, rows: np.ndarray) -> np.ndarray:
    """Beyond the end of an episode that had settled, its last period repeats."""
    if episode.ending != SETTLED:
        return rows
    period = episode.spec.time_scale / episode.spec.control_interval
    back = period * np.ceil((rows - episode.steps).clip(0) / period)
    return (rows - back).round().clip(0).astype(int)


def _limit(values: np.ndarray, share: float = 99) -> float:
    return float(np.nanpercentile(abs(values), share)) or 1.0


def _panels(grid: Grid, rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    (bottom, top), (left, right) = grid.extent
    height = np.clip((WIDTH - 1.6) / columns * (top - bottom) / (right - left), 0.5, 3)
    figure, axes = panels(rows, columns, height + 0.15, sharex=True, sharey=True)
    for panel in axes[-1]:
        panel.set(xlabel=f"{grid.plane[0]}, m")
    for panel in axes[:, 0]:
        panel.set(ylabel=f"{grid.plane[1]}, m")
    return figure, axes


def show(panel: Axes, grid: Grid, values: np.ndarray, low: float, high: float) -> AxesImage:
    """A 2-D picture. A scale that starts at zero rises, and any other diverges."""
    (bottom, top), (left, right) = grid.extent
    colours = DIVERGING if low else RISING
    return panel.imshow(
        values,
        colours,
        vmin=low,
        vmax=high,
        origin="lower",
        extent=(left, right, bottom, top),
        interpolation="bilinear",
    )


def _pressure_label(grid: Grid) -> str:
    return "Pressure, m²/s²" if grid.channels[-1] == "p" else label(grid.channels[-1])


def _titles(axes: np.ndarray, sides: Sides) -> None:
    for panel, side in zip(axes[0], sides, strict=True):
        panel.set_title(plain(side), fontsize="medium")


def mode(values: np.ndarray, episode: Episode) -> Figure:
    """`values` is [channels, *grid], of any size. Of a flow, the velocity across it is shown."""
    grid = _grid(episode)
    channel = min(1, len(grid.channels) - 1)
    shown = values[channel] / _limit(values[channel], 100)
    if len(grid.shape) == 1:
        figure, ((panel,),) = panels(1)
        panel.plot(grid.coordinates[0], shown)
        panel.set(xlabel="x", ylabel=label(grid.channels[channel]))
        return figure
    figure, ((panel,),) = _panels(grid, 1, 1)
    picture = show(panel, grid, shown + 0 * _snapshots(episode, [0])[0, channel], -1, 1)
    figure.colorbar(picture, label=label(grid.channels[channel]))
    return figure


def pressure_statistics(sides: Sides, window: int) -> Figure:
    """Mean and standard deviation over the last `window` steps (the paper's Fig. 17)."""
    grid = _grid(next(iter(sides.values())))
    figure, axes = _panels(grid, 2, len(sides))
    ends = [
        _snapshots(
            episode, np.unique(np.linspace(max(episode.steps - window, 0), episode.steps, SAMPLES, dtype=int))
        )[:, -1]
        for episode in sides.values()
    ]
    for row, name, pictures in [
        (0, "Mean", [end.mean(0) for end in ends]),
        (1, "Std. dev.", [end.std(0) for end in ends]),
    ]:
        limit = _limit(np.array(pictures))
        for panel, picture in zip(axes[row], pictures, strict=True):
            image = show(panel, grid, picture, 0 if row else -limit, limit)
        figure.colorbar(
            image, ax=axes[row], label=name + _pressure_label(grid).removeprefix("Pressure"), aspect=10
        )
    _titles(axes, sides)
    return figure


def pressure_evolution(sides: Sides) -> Figure:
    """At moments that crowd towards the start, where the flow changes most (the paper's Fig. 18)."""
    longest = _longest(sides)
    grid, rows = _grid(longest), (longest.steps * np.linspace(0, 1, MOMENTS) ** 2).round().astype(int)
    figure, axes = _panels(grid, MOMENTS, len(sides))
    pictures = np.array([_snapshots(episode, _looped(episode, rows))[:, -1] for episode in sides.values()])
    limit = _limit(pictures)
    for (row, column), panel in np.ndenumerate(axes):
        image = show(panel, grid, pictures[column, row], -limit, limit)
    for panel, row in zip(axes[:, 0], rows, strict=True):
        panel.set_ylabel(f"t = {longest.time[row]:.3g} s\n{grid.plane[1]}, m")
    figure.colorbar(image, ax=axes, label=_pressure_label(grid), shrink=0.6)
    _titles(axes, sides)
    return figure


def _vorticity(episode: Episode, rows: np.ndarray) -> np.ndarray:
    (y, x), fields = _grid(episode).coordinates, _snapshots(episode, rows)
    u, v = np.nan_to_num(fields[:, 0]), np.nan_to_num(fields[:, 1])
    return np.gradient(v, x, axis=2) - np.gradient(u, y, axis=1) + 0 * fields[:, 0]


def wakes(sides: Sides) -> bytes:
    """The vorticity of each side as an animated WebP. The axes are drawn once, and the frames pasted in."""
    longest = _longest(sides)
    grid, rows = _grid(longest), np.arange(0, longest.steps + 1, math.ceil(longest.steps / FRAMES))
    movies = [_vorticity(episode, _looped(episode, rows)) for episode in sides.values()]
    limit = _limit(movies[0][::10], 96)
    figure, axes = _panels(grid, 1, len(sides))
    images = [
        show(panel, grid, movie[0], -limit, limit) for panel, movie in zip(axes[0], movies, strict=True)
    ]
    figure.colorbar(images[0], ax=axes, label="Vorticity, 1/s", aspect=10)
    _titles(axes, sides)
    figure.set_dpi(120)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    backdrop = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    boxes = [panel.get_window_extent().extents.round().astype(int).tolist() for panel in axes[0]]
    frames, font = [], ImageFont.load_default(18)
    for index, row in enumerate(rows):
        frames.append(frame := backdrop.copy())
        for (left, bottom, right, top), movie in zip(boxes, movies, strict=True):
            colours = DIVERGING((movie[index, ::-1] / limit + 1) / 2, bytes=True)
            picture = Image.fromarray(colours[..., :3]).resize(
                (right - left, top - bottom), Image.Resampling.BILINEAR
            )
            frame.paste(picture, (left, frame.height - top))
        clock = f"t = {longest.time[row]:.3g} {longest.spec.time_unit}"
        ImageDraw.Draw(frame).text((4, frame.height - 4), clock, "black", font, "ld")
    film = io.BytesIO()
    quickly = {"quality": 70, "method": 0}
    frames[0].save(
        film, "WEBP", save_all=True, append_images=frames[1:], duration=FRAME_MILLISECONDS, **quickly
    )
    return film.getvalue()


def sensor_positions(episode: Episode) -> Figure:
    """Over the first snapshot."""
    grid, places = _grid(episode), np.array(episode.spec.positions)
    first = _snapshots(episode, [0])[0]
    if len(grid.shape) == 1:
        figure, ((panel,),) = panels(1, height=1.4)
        panel.plot(grid.coordinates[0], first[0], "0.55")
        panel.plot(places[:, 0], np.interp(places[:, 0], grid.coordinates[0], first[0]), "k.")
        panel.set(xlabel="x", ylabel=label(grid.channels[0]))
        return figure
    figure, ((panel,),) = _panels(grid, 1, 1)
    limit = _limit(first[-1])
    figure.colorbar(show(panel, grid, first[-1], -limit, limit), label=_pressure_label(grid), aspect=12)
    panel.plot(*places.T, "ko", markersize=4, markeredgecolor="w", markeredgewidth=0.5)
    numbers = {tuple(place): index for index, place in reversed(list(enumerate(places.tolist())))}
    for place, index in numbers.items() if len(numbers) <= 24 else ():
        panel.annotate(str(index), place, (3, 3), textcoords="offset points", fontsize="small")
    return figure


def space_time(sides: Sides) -> Figure:
    """A 1-D field over time."""
    first = next(iter(sides.values()))
    grid, pictures = _grid(first), [np.asarray(episode.fields)[:, 0].T for episode in sides.values()]
    figure, axes = panels(len(sides), height=1.8, sharex=True, sharey=True)
    low, high = np.percentile(np.hstack(pictures), [0.5, 99.5])
    limit = max(-low, high)
    scale = (
        {"cmap": RISING, "vmin": low, "vmax": high}
        if low > -0.2 * high
        else {"cmap": DIVERGING, "vmin": -limit, "vmax": limit}
    )
    for panel, (side, episode), picture in zip(axes[:, 0], sides.items(), pictures, strict=True):
        image = panel.imshow(
            picture, aspect="auto", origin="lower", extent=(0, episode.duration, *grid.extent[0]), **scale
        )
        panel.set(ylabel="x")
        panel.set_title(plain(side), fontsize="medium")
    panel.set(xlabel=label("Time", first.spec.time_unit))
    figure.colorbar(image, ax=axes, label=label(grid.channels[0]))
    return figure
