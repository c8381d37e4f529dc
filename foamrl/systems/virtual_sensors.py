"""Pressure sensors that a flow did not have, read from its snapshots."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from foamrl.config import Flow
from foamrl.config.flow import Sensors
from foamrl.errors import InputError
from foamrl.foam.case import MESH, Case
from foamrl.foam.dictionaries import grid_points, in_space
from foamrl.foam.mesh import read_surface
from foamrl.systems.episode import Episode
from foamrl.systems.spec import Reflection, Spec

MOST_PLACES = 600
# A wall's pressure is that of the best parabola through this many points of the snapshot around it.
NEIGHBOURS = 14


@dataclass(frozen=True)
class Places:
    points: np.ndarray
    """[places, 2], in the snapshot's plane."""
    patches: np.ndarray
    """[places]: the wall that each is on, or nothing."""
    cells: np.ndarray
    """[places, n]: points of the flattened snapshot."""
    weights: np.ndarray
    """[places, n]: the share of each in the reading."""

    def __getitem__(self, chosen: list[int] | np.ndarray) -> Self:
        return type(self)(*(part[chosen] for part in vars(self).values()))

    def name(self, index: int) -> str:
        return "p({:g}, {:g})".format(*self.points[index])

    def read(self, episode: Episode) -> np.ndarray:
        """[steps + 1, places]"""
        pressures = np.asarray(episode.fields)[:, -1].reshape(episode.steps + 1, -1)
        return (pressures[:, self.cells] * self.weights).sum(-1, dtype=np.float32)

    def images(self, flow: Flow) -> np.ndarray:
        """[places]: the one that is nearest to each one's mirror image."""
        return KDTree(self.points).query(self.points * [1, -1] + [0, sum(flow.snapshot.y)])[1]

    def groups(self) -> list[Sensors]:
        pairs = zip(self.points.tolist(), self.patches.tolist(), strict=True)
        return [Sensors(at=(at,), patch=patch or None) for at, patch in pairs]


def in_the_field(flow: Flow, episode: Episode) -> Places:
    inside = np.flatnonzero(episode.fields[np.array([0])][0].any(0))
    return Places(
        grid_points(flow.snapshot)[inside],
        np.full(len(inside), ""),
        inside[:, None],
        np.ones((len(inside), 1)),
    )


def on_the_body(flow: Flow, case: Case, episode: Episode) -> Places:
    """At the faces that the snapshot's plane cuts, but for those of actuators that blow."""
    surface, window, grid = read_surface(case.folder / MESH), flow.snapshot, in_the_field(flow, episode)
    (across,) = {0, 1, 2} - set(window.axes)
    off = abs(surface.centres[:, across] - in_space([(0, 0)], window, case.survey)[0, across])
    points, corners = surface.centres[:, list(window.axes)], np.array([window.x, window.y]).T
    jets = [flow.patch_of(a) for a in flow.actuators if a.kind == "jet" and not a.where]
    usable = np.isin(surface.patches, list(set(flow.body.patches) - set(jets)))
    usable &= ((points > corners[0]) & (points < corners[1])).all(1)
    if not usable.any() or len(grid.points) < NEIGHBOURS:
        raise InputError("system.snapshot does not cover the body, so the pressure on it is not known.")
    usable &= off <= off[usable].min() + 1e-3 * flow.body.length
    distances, nearest = KDTree(grid.points).query(points[usable], NEIGHBOURS)
    x, y = np.moveaxis(grid.points[nearest] - points[usable, None], -1, 0) / distances[:, -1:]
    near = 1 / (0.1 + np.hypot(x, y))
    terms = np.stack([x**0, x, y, x * x, x * y, y * y], -1) * near[..., None]
    weights = np.linalg.pinv(terms, 1e-3)[:, 0] * near
    return Places(points[usable], surface.patches[usable], grid.cells[nearest, 0], weights)


def thinned(places: Places) -> np.ndarray:
    """The indices of as many as are worth ranking."""
    count = len(places.points)
    return np.sort(np.random.default_rng(0).permutation(count)[:MOST_PLACES])


def with_sensors(episode: Episode, places: Places, images: np.ndarray, wider: Spec) -> Episode:
    """The episode with these sensors after its own. `wider` names them, and `images` pairs them off."""
    spec, readings = episode.spec, places.read(episode)
    base, own = spec.base, len(spec.sensors)
    if base and (mirror := base.mirror):
        sensors = Reflection(
            sources=(*mirror.sensors.sources, *(own + images).tolist()),
            signs=(*mirror.sensors.signs, *[1.0] * len(images)),
        )
        base = base.model_copy(update={"mirror": mirror.model_copy(update={"sensors": sensors})})
    named = {key: getattr(wider, key) for key in ("sensors", "positions", "spread")}
    return replace(
        episode,
        spec=spec.model_copy(update={**named, "base": base}),
        sensors=np.hstack([episode.sensors, readings]),
    )
