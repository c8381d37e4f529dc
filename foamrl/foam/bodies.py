"""The separate bodies that a mesh's patches make up."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from foamrl.config.flow import Body
from foamrl.errors import InputError
from foamrl.foam.mesh import Surface

# The spread of a round body's radius, over that radius.
ROUND = 0.01


def pieces(surface: Surface, chosen: np.ndarray) -> list[np.ndarray]:
    """For each set of the chosen faces that hang together, [faces]: which they are."""
    faces, points = surface.corners[chosen[surface.corners[:, 0]]].T
    points = len(chosen) + np.unique(points, return_inverse=True)[1]
    size = len(chosen) + len(points)
    graph = coo_array((np.ones(len(faces)), (faces, points)), (size, size))
    labels = connected_components(graph, directed=False)[1][: len(chosen)]
    return [labels == label for label in np.unique(labels[chosen])]


def is_solid(surface: Surface, piece: np.ndarray) -> bool:
    """Whether it is closed, with the fluid outside it."""
    areas = surface.areas[piece]
    closed = np.linalg.norm(areas.sum(0)) < 1e-6 * surface.sizes[piece].sum()
    return bool(closed and (surface.centres[piece] * areas).sum() < 0)


def is_round(outline: np.ndarray) -> bool:
    """Of points in a plane. A square's corners lie on a circle too, so there must be more."""
    radii = np.linalg.norm(outline - (outline.min(0) + outline.max(0)) / 2, axis=1)
    return len(np.unique(outline, axis=0)) > 8 and bool(np.ptp(radii) < 2 * ROUND * radii.mean())


def left_out(surface: Surface, patches: tuple[str, ...]) -> list[str]:
    """The other patches of the closed surfaces that these are part of."""
    named = np.isin(surface.patches, patches)
    around = (piece for piece in pieces(surface, np.ones_like(named)) if (piece & named).any())
    return sorted(
        {str(n) for piece in around if is_solid(surface, piece) for n in surface.patches[piece & ~named]}
    )


def check_whole(surface: Surface, body: Body) -> None:
    if not body.partial and (missing := left_out(surface, body.patches)):
        raise InputError(
            f"system.body.patches is only part of a closed surface, which also has {', '.join(missing)}. "
            "A controller could lower the force by moving it there. Add those patches, or set "
            "system.body.partial = true if this is meant."
        )
