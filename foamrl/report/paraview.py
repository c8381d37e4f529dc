"""An episode as a ParaView time series: one VTU file for each snapshot, and a PVD file that lists them."""

from pathlib import Path

import meshio
import numpy as np

from foamrl.errors import InputError
from foamrl.storage import atomic
from foamrl.systems.episode import Episode

INDEX = "episode.pvd"


def write_series(episode: Episode, folder: Path) -> Path:
    """Cells that touch a point outside the mesh are left out."""
    if (grid := episode.spec.field) is None:
        raise InputError("The episode has no snapshots to show in ParaView.")
    if folder.exists():
        raise InputError(f"{folder} exists already. Choose a new folder.")
    axes = ["xyz".index(axis) for axis in grid.plane][: len(grid.shape)]
    index = np.arange(np.prod(grid.shape)).reshape(grid.shape)
    points = np.zeros((index.size, 3))
    points[:, axes] = np.stack([x.ravel() for x in np.meshgrid(*grid.coordinates[::-1])], 1)
    if index.ndim == 1:
        kind, cells = "line", np.stack([index[:-1], index[1:]], 1)
    else:
        around = [index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]]
        corners = np.stack(around, -1).reshape(-1, 4)
        kind, cells = "quad", corners[episode.fields[episode.steps].any(0).ravel()[corners].all(1)]

    with atomic(folder) as draft:
        draft.mkdir()
        entries = ""
        for step, time in enumerate(episode.time.tolist()):
            data = dict(zip(grid.channels, episode.fields[step].reshape(len(grid.channels), -1), strict=True))
            if grid.channels[:2] == ("u", "v"):
                data["U"] = np.zeros(points.shape, np.float32)
                data["U"][:, axes] = np.stack([data.pop("u"), data.pop("v")], 1)
            meshio.Mesh(points, [(kind, cells)], data).write(draft / f"{step:06}.vtu", compression=None)
            entries += f'<DataSet timestep="{time:.12g}" file="{step:06}.vtu"/>\n'
        (draft / INDEX).write_text(
            f'<VTKFile type="Collection"><Collection>\n{entries}</Collection></VTKFile>\n'
        )
    return folder / INDEX
