"""The picture of a control problem: the body, its actuators and sensors, and the window."""

from pathlib import Path

import numpy as np
from matplotlib.patches import Rectangle

from foamrl.config import Flow
from foamrl.foam.case import MESH, Case
from foamrl.foam.dictionaries import in_space
from foamrl.foam.mesh import read_surface
from foamrl.foam.placement import faces_of
from foamrl.report.style import legend_above, panels, plain
from foamrl.storage import atomic


def draw_layout(flow: Flow, case: Case, path: Path) -> None:
    """The whole window, and the body from close by. Each dot on a wall is a face."""
    surface, window, axes = read_surface(case.folder / MESH), flow.snapshot, list(flow.snapshot.axes)
    faces, body = surface.centres[:, axes], np.isin(surface.patches, flow.body.patches)
    sensors = in_space([at for _, at in flow.sensor_places], window, case.survey)[:, axes]
    frame = np.array([window.x, window.y]).T
    figure, grid = panels(2, height=3.2)
    for panel, shown in zip(grid[:, 0], (np.vstack([frame, faces[body]]), faces[body]), strict=True):
        panel.plot(*faces[~body].T, ".", color="0.75", markersize=2)
        panel.plot(*faces[body].T, "k.", markersize=3, label="body")
        for actuator in flow.actuators:
            driven = faces[faces_of(surface, actuator, flow, case.survey)]
            panel.plot(
                *driven.T, "o", fillstyle="none", label=plain(f"{flow.name_of(actuator)} ({actuator.kind})")
            )
        panel.plot(*sensors.T, "x", color="C3", label="sensors")
        panel.add_patch(
            Rectangle(frame[0], *np.ptp(frame, axis=0), fill=False, linestyle="--", label="window")
        )
        margin = 0.06 * np.ptp(shown, axis=0).max()
        (left, bottom), (right, top) = shown.min(0) - margin, shown.max(0) + margin
        panel.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
        panel.set(xlabel=f"{window.plane[0]}, m", ylabel=f"{window.plane[1]}, m")
    legend_above(figure, grid[0, 0])
    with atomic(path) as draft:
        figure.savefig(draft, format="png", dpi=130)
