"""The actuators that `init` proposes: the case's own jets, rotation of round bodies, or a pair of slots."""

from typing import Any

import numpy as np

from foamrl.config import OwnFlow
from foamrl.config.actuators import KINDS, KindName
from foamrl.errors import InputError
from foamrl.foam.bodies import is_round, pieces
from foamrl.foam.conditions import JET
from foamrl.foam.mesh import Surface
from foamrl.foam.placement import FEWEST, angles_of

# A slot's length, and how far from its widest a body may be at its shoulder, over its width.
SLOT, SHOULDER = 0.1, 0.005
Table = dict[str, Any]


def rounded(values: Any, digits: int = 4) -> Any:
    return np.vectorize(lambda value: float(f"{value:.{digits}g}") + 0.0)(values).tolist()


def middle(points: np.ndarray) -> np.ndarray:
    centre = (points.min(0) + points.max(0)) / 2
    return np.where(abs(centre) < 1e-6 * np.ptp(points, axis=0).max(), 0, centre)


class Proposer:
    """`flow` has the body and the window. `fixed` are the patches that can take an actuator, walls first."""

    def __init__(self, surface: Surface, flow: OwnFlow, fixed: list[str], speed: float) -> None:
        self._surface, self._flow, self._speed, self._patches = surface, flow, speed, fixed
        self._fixed, self._axes = np.isin(surface.patches, fixed), list(flow.snapshot.axes)
        (self._normal,) = {0, 1, 2} - set(self._axes)

    def around(self, solid: np.ndarray) -> tuple[list[Table], str]:
        """For bodies that stand free, and the reason."""
        surface = self._surface
        bodies, names = pieces(surface, solid), dict.fromkeys(surface.patches[solid & self._fixed].tolist())
        # A body may itself be called `cylinder_with_jets`.
        small = [
            n for n in names if surface.sizes[surface.patches == n].sum() < surface.sizes[solid].sum() / 4
        ]
        if len(jets := [name for name in small if JET.search(name)]) > 1:
            return self._balanced(
                [{"patch": name} for name in jets], solid
            ), "the patches that are named as jets"
        whole = [body for body in bodies if len(set(surface.patches[body])) == 1 and self._fixed[body].all()]
        if len(whole) == len(bodies) and all(is_round(surface.points_of(b)[:, self._axes]) for b in bodies):
            return list(map(self._rotation, bodies)), "a round body can turn"
        body = max(bodies, key=lambda body: surface.sizes[body].sum())
        slots = [self._shoulder(body, side) for side in (1, -1)]
        if not (slots[0] and slots[1]):
            return self.along(solid)
        return self._balanced(
            slots, body
        ), "a pair of jets where the body begins to narrow, and the flow separates"

    def along(self, wall: np.ndarray) -> tuple[list[Table], str]:
        """Two slots, one after the other, on this wall if it can take them or else on another."""
        surface = self._surface
        names = [*surface.patches[wall & self._fixed], *self._patches]
        for name in dict.fromkeys(map(str, names)):
            faces = surface.patches == name
            if not faces.any():
                continue
            spans = np.ptp(surface.centres[faces][:, self._axes], axis=0)
            axis = self._axes[spans.argmax()]
            places = np.unique(rounded(surface.centres[faces, axis], 5))
            count = max(round(SLOT * len(places)), FEWEST["uniform"])
            if (first := len(places) // 2 - count) >= 0:
                step = np.diff(places).min()
                edges = np.r_[places[0] - step, (places[1:] + places[:-1]) / 2, places[-1] + step]
                ends = rounded(edges[[first, first + count, first + 2 * count]], 6)
                slots = [{"patch": name, "where": {"xyz"[axis]: ends[k : k + 2]}} for k in (0, 1)]
                return self._balanced(
                    slots, None
                ), "a pair of jets in the middle of a wall: move them to suit the flow"
        raise InputError("No wall or inlet has a prescribed velocity and enough faces to take an actuator.")

    def _limit(self, kind: KindName, faces: np.ndarray | None) -> float:
        body = self._flow.body
        length, depth = body.length, body.depth
        if faces is not None:
            points = self._surface.points_of(faces)
            length, depth = np.ptp(points @ body.lift), np.ptp(points[:, self._normal])
        # Slots on a wall are a small part of it.
        share = SLOT if faces is None else 1
        return rounded(share * KINDS[kind].limit * KINDS[kind].scale(self._speed, length, depth), 2)

    def _balanced(self, jets: list[Table], body: np.ndarray | None) -> list[Table]:
        """They add no fluid, which a closed domain could not take."""
        limit = self._limit("jet", body)
        if len(jets) > 2:
            return [{"kind": "jet", **jet, "limit": limit, "balanced": True} for jet in jets]
        first, second = (
            jet if "where" not in jet else {"name": f"jet{k}", **jet} for k, jet in enumerate(jets)
        )
        leader = first.get("name", first["patch"])
        return [
            {"kind": "jet", **first, "limit": limit},
            {"kind": "jet", **second, "follows": leader, "gain": -1},
        ]

    def _apart(self, body: np.ndarray, patch: str) -> Table:
        """Ranges around a body, if it shares its patch with others."""
        if not ((self._surface.patches == patch) & ~body).any():
            return {}
        points = self._surface.points_of(body)
        box = np.array([points.min(0), points.max(0)]) + [[-0.01], [0.01]] * np.ptp(points, axis=0)
        return {"xyz"[axis]: rounded(box[:, axis], 6) for axis in self._axes}

    def _rotation(self, body: np.ndarray) -> Table:
        patch, axis = str(self._surface.patches[body][0]), np.eye(3)[self._normal].tolist()
        table = {"kind": "rotation", "patch": patch, "limit": self._limit("rotation", body), "axis": axis}
        table["centre"] = rounded(middle(self._surface.points_of(body)), 6)
        return table | ({"where": where} if (where := self._apart(body, patch)) else {})

    def _shoulder(self, body: np.ndarray, side: int) -> Table:
        """A slot that ends at the last place downstream where the body has its full width on that side."""
        surface, points = self._surface, self._surface.points_of(body)
        drag, out = np.array(self._flow.body.drag), side * np.array(self._flow.body.lift)
        width, centre = np.ptp(points @ out), middle(points)
        end = (points[points @ out > (points @ out).max() - SHOULDER * width] @ drag).max()
        ahead = end - surface.centres @ drag
        facing = body & self._fixed & (surface.areas @ out < -0.5 * surface.sizes) & (ahead > 0)
        if not facing.any():
            return {}
        patch = str(surface.patches[np.where(facing, ahead, np.inf).argmin()])
        facing &= surface.patches == patch
        rows = np.unique(rounded(ahead[facing] / width, 3))
        if len(rows) < FEWEST["uniform"]:
            return {}
        chosen = facing & (ahead < 1.005 * width * max(SLOT, rows[FEWEST["uniform"] - 1]))
        angles = angles_of(surface.points_of(chosen), centre, self._flow)
        where = {
            "angles": [round(float(angles.min()), 2), round(float(angles.max()), 2)],
            **self._apart(body, patch),
        }
        return {"patch": patch, "centre": rounded(centre, 6), "where": where}
