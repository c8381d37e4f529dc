"""A control problem for a user's case, from what the case says, its mesh and a few steps of its solver."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from foamrl.config import OwnFlow
from foamrl.errors import InputError
from foamrl.foam.bodies import left_out
from foamrl.foam.case import MESH, Case
from foamrl.foam.conditions import Condition, ForeignCondition, trial
from foamrl.foam.dictionaries import grid_points, in_space
from foamrl.foam.directions import stream
from foamrl.foam.installation import OpenFoam
from foamrl.foam.mesh import Surface, are_inside, read_centres, read_surface
from foamrl.foam.proposed_actuators import Proposer, middle, rounded
from foamrl.foam.readings import Reading
from foamrl.foam.references import Found, from_coefficients, inflow, sampled_faces
from foamrl.foam.survey import Survey

# The trial is longer on a small mesh, so that a flow which starts from rest gets going.
TRIAL_STEPS, TRIAL_CELL_STEPS = (5, 200), 300_000
PROBES = 12


@dataclass(frozen=True)
class Proposal:
    flow: OwnFlow
    sources: dict[str, str]
    """Where each key of the body, and `actuators`, comes from."""
    foreign: list[ForeignCondition]
    """The conditions that the user has to replace."""
    width: float
    """Of the body across the stream, m."""
    speed: float
    """Of the stream, m/s."""
    pace: float
    """Wall seconds for a second of flow, in the trial."""


@dataclass(frozen=True)
class _Trial:
    reading: Reading
    conditions: dict[str, Condition]
    foreign: list[ForeignCondition]
    inflow: Found | None
    pace: float


def _plane(survey: Survey) -> list[int]:
    """The axes of a 2-D mesh, or the two longest of a 3-D one."""
    size = np.ptp(survey.box, axis=0) * np.array([1.02, 1.01, 1]) * survey.directions
    return sorted(np.argsort(-size, kind="stable")[:2].tolist())


def _free_patches(survey: Survey, axes: list[int]) -> list[str]:
    """Those that stand clear of the domain's edges in the plane, if any of them is a wall."""
    low, high = np.array(survey.box)[:, axes]
    margin, free = 1e-4 * (high - low), {}
    for name, patch in survey.patches.items():
        first, last = np.array(patch.box)[:, axes]
        if (
            patch.kind in ("wall", "patch")
            and patch.faces
            and (first > low + margin).all()
            and (last < high - margin).all()
        ):
            free[name] = patch.kind
    walls = any(patch.kind == "wall" for patch in survey.patches.values())
    return list(free) if "wall" in free.values() or not walls else []


def _largest_wall(survey: Survey) -> str:
    patches = {name: p for name, p in survey.patches.items() if p.kind in ("wall", "patch") and p.faces}
    if not patches:
        raise InputError("The mesh has no wall on which to measure a force.")
    return max(patches, key=lambda name: (patches[name].kind == "wall", patches[name].faces))


def _domain(survey: Survey, axes: list[int]) -> np.ndarray:
    """[low and high, 2], a little inside its edges."""
    box = np.array(survey.box)[:, axes]
    return box + np.array([[1], [-1]]) * 0.005 * np.ptp(box, axis=0)


def _snapshot(box: np.ndarray, axes: list[int], centre: np.ndarray) -> dict[str, Any]:
    (x, y), (normal,) = rounded(box.T, 5), {0, 1, 2} - set(axes)
    return {"x": x, "y": y, "plane": "".join("xyz"[axis] for axis in axes), "at": rounded(centre[normal], 6)}


def _try(
    foam: OpenFoam, case: Case, surface: Surface, system: dict[str, Any], stand_in: list[float]
) -> _Trial:
    """The case without actuators, with sensors on its open patches. `stand_in` replaces a foreign inlet."""
    survey, patches = case.survey, system["body"]["patches"]
    edges = [n for n, p in survey.patches.items() if p.kind == "patch" and p.faces and n not in patches][:7]
    places = {name: surface.centres[sampled_faces(surface, name)] for name in edges or patches[:1]}
    sensors = [{"field": "U", "patch": name, "at": at.tolist()} for name, at in places.items()]
    # So large that no speed counts as divergence, and every sensor finds its patch.
    body = {**system["body"], "velocity": 1e6, "length": 1e9, "depth": 1}
    foreign, conditions = list[ForeignCondition](), dict[str, dict[str, object]]()
    while True:
        flow = OwnFlow.model_validate(
            {**system, "body": body, "actuators": [], "sensors": sensors, "conditions": conditions}
        )
        try:
            with trial(foam, flow, case, stand_in) as (solver, found):
                solver.advance()
                began, first = time.perf_counter(), solver.reading.time
                for _ in range(np.clip(TRIAL_CELL_STEPS // survey.cells, *TRIAL_STEPS)):
                    solver.advance()
                pace = (time.perf_counter() - began) / (solver.reading.time - first)
            break
        except ForeignCondition as error:
            if error.field in conditions.setdefault(error.patch, {}):
                raise
            foreign.append(error)
            conditions[error.patch][error.field] = error.entries
    parts = np.split(solver.reading.sensors, np.cumsum([at.size for at in places.values()]))
    inlets = {
        name: part.reshape(3, -1).T
        for name, part in zip(edges, parts, strict=False)
        if found[name].fixed or found[name].name.startswith("freestream")
    }
    return _Trial(solver.reading, found, foreign, inflow(surface, inlets), pace)


def _drag(tried: _Trial, free: bool, axes: list[int]) -> Found:
    """Along the inflow past a free body. Else the axis nearest to the stream, or to the force on the body."""
    if free and tried.inflow and np.linalg.norm(along := tried.inflow.value * np.isin(range(3), axes)):
        return Found((along / np.linalg.norm(along)).round(3) + 0.0, tried.inflow.source)
    pushed = np.zeros(3)
    pushed[axes] = tried.reading.quantities[:2] * [1, 0.1]
    along = next(way for way in (stream(tried.reading), pushed, np.eye(3)[axes[0]]) if way.any())
    axis = abs(along).argmax()
    return Found(np.eye(3)[axis] * np.sign(along[axis]) + 0.0, "a guess from the first steps of the flow")


def _lift(drag: np.ndarray, axes: list[int]) -> Found:
    lift = np.zeros(3)
    lift[axes] = [-drag[axes[1]], drag[axes[0]]] if drag[axes].any() else [0, 1]
    return Found(lift * np.sign(lift[abs(lift).argmax()]) + 0.0, "across the drag")


def _speed(tried: _Trial) -> Found:
    if tried.inflow:
        return Found(rounded(np.linalg.norm(tried.inflow.value), 3), tried.inflow.source)
    speeds = np.hypot(*tried.reading.snapshot[:2])
    speed = rounded(np.median(speeds[speeds > 0]), 2) if speeds.any() else 1.0
    return Found(speed, "a guess: the median speed after a few steps")


def guess(foam: OpenFoam, folder: Path, case: Case) -> Proposal:
    survey, surface, axes = case.survey, read_surface(case.folder / MESH), _plane(case.survey)
    (normal,), domain, free = {0, 1, 2} - set(axes), _domain(survey, axes), _free_patches(survey, axes)
    body = from_coefficients(foam, case)
    body.setdefault(
        "patches",
        Found(free, "the walls that stand free")
        if free
        else Found([_largest_wall(survey)], "the largest wall"),
    )
    patches = body["patches"].value
    stands = bool(set(patches) & set(free))
    missing = left_out(surface, patches)
    faces = np.isin(surface.patches, [*patches, *missing])
    points = surface.points_of(faces)
    centre = middle(points)
    body["centre"] = Found(rounded(centre, 6), "the middle of those patches")

    given = {key: item.value for key, item in body.items()}
    directions = {"drag": np.eye(3)[axes[0]].tolist(), "lift": np.eye(3)[axes[1]].tolist()}
    system: dict[str, Any] = {
        "folder": str(folder),
        "functions": [name for name, kind in survey.functions.items() if kind.endswith("Transport")],
        "body": given | directions,
        "snapshot": _snapshot(domain, axes, centre),
    }
    stand_in = given.get("velocity", 1) * np.array(given.get("drag", directions["drag"]))
    tried = _try(foam, case, surface, system, stand_in.tolist())

    drag = np.array(body.setdefault("drag", _drag(tried, stands, axes)).value)
    lift = np.array(body.setdefault("lift", _lift(drag, axes)).value)
    width = (
        (np.ptp(points @ lift) or np.ptp(points, axis=0).max())
        if stands
        else np.ptp(domain, axis=0).min() / 1.98
    )
    depth = np.ptp(points[:, normal]) or np.ptp(survey.box, axis=0)[normal]
    body.setdefault("velocity", _speed(tried))
    body.setdefault(
        "length",
        Found(rounded(width), "the width across the stream" if stands else "half the domain's width"),
    )
    body.setdefault("depth", Found(rounded(depth), "the span"))
    system["body"] = {key: np.array(item.value).tolist() for key, item in body.items()} | {
        "partial": bool(missing)
    }

    # A body's width downstream, and one across.
    frame, half = width * np.array([drag[axes], lift[axes]]), np.ptp(points @ drag) / 2 / width
    if stands := stands and bool(drag[axes].any()):
        corners = (
            centre[axes] + np.array([[x, y] for x in (-half - 1, half + 7) for y in (-2.5, 2.5)]) @ frame
        )
        system["snapshot"] = _snapshot(np.array([corners.min(0), corners.max(0)]).clip(*domain), axes, centre)
    flow = OwnFlow.model_validate({**system, "actuators": [], "probes": [centre.tolist()]})
    wake = (
        centre[axes] + np.array([[half + x, y] for x in (0.5, 1.5, 2.5, 3.5) for y in (-0.5, 0, 0.5)]) @ frame
    )
    system["probes"] = _probes(flow, case, wake if stands else wake[:0])

    # A case's reference velocity may be any, so the actuators are sized by the flow's own.
    speed = _speed(tried).value if tried.inflow else flow.body.velocity
    fixed = [name for name, condition in tried.conditions.items() if condition.fixed]
    proposer = Proposer(
        surface, flow, sorted(fixed, key=lambda name: survey.patches[name].kind != "wall"), speed
    )
    system["actuators"], reason = proposer.around(faces) if stands else proposer.along(faces)
    flow = OwnFlow.model_validate(system)
    # An actuator takes the place of a foreign condition by itself.
    driven = {("U", actuator.patch) for actuator in flow.actuators}
    foreign = [error for error in tried.foreign if (error.field, error.patch) not in driven]
    sources = {key: item.source for key, item in body.items()} | {"actuators": reason}
    return Proposal(flow, sources, foreign, width, speed, tried.pace)


def _probes(flow: OwnFlow, case: Case, wake: np.ndarray) -> list[list[float]]:
    """The rows of three in `wake` that lie in the mesh or, failing those, points all over the window."""
    cells = read_centres(case.folder / MESH)

    def inside(points: np.ndarray) -> np.ndarray:
        return are_inside(in_space(points, flow.snapshot, case.survey), *cells)

    if len(wake) and (rows := inside(wake).reshape(-1, 3).all(1)).any():
        return rounded(wake[rows.repeat(3)].round(12), 6)
    points = grid_points(flow.snapshot)
    grid = inside(points).reshape(flow.snapshot.points[::-1])
    padded = np.pad(grid, 1)
    safe = grid & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    points = points[(safe if safe.any() else grid).ravel()]
    chosen = [len(points) // 2]
    while len(chosen) < PROBES:
        chosen.append(int(np.hypot(*(points[:, None] - points[chosen]).T).min(0).argmax()))
    return rounded(points[list(dict.fromkeys(chosen))], 5)
