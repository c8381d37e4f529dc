"""A first guess at a control problem for a user's case, from its mesh and a few steps of its solver."""

from pathlib import Path
from typing import Any

import numpy as np

from foamrl.config import OwnFlow
from foamrl.config.actuators import KINDS, KindName
from foamrl.errors import InputError
from foamrl.foam.case import Case
from foamrl.foam.conditions import trial
from foamrl.foam.dictionaries import grid_points
from foamrl.foam.directions import stream
from foamrl.foam.installation import OpenFoam
from foamrl.foam.readings import Reading
from foamrl.foam.survey import Survey

# The trial is longer on a small mesh, so that a flow which starts from rest gets going.
TRIAL_STEPS, TRIAL_CELL_STEPS = (5, 200), 300_000
PROBES = 12


def _rounded(values: Any, digits: int = 4) -> Any:
    return np.vectorize(lambda value: float(f"{value:.{digits}g}") + 0.0)(values).tolist()


def _plane(survey: Survey) -> list[int]:
    """The axes of a 2-D mesh, or the two longest of a 3-D one."""
    size = np.ptp(survey.box, axis=0) * np.array([1.02, 1.01, 1]) * survey.directions
    return sorted(np.argsort(-size, kind="stable")[:2].tolist())


def _bodies(survey: Survey, axes: list[int]) -> tuple[list[str], bool]:
    """The walls that stand free in the plane or, if there are none, the largest wall."""
    low, high = np.array(survey.box)[:, axes]
    margin, patches = 1e-4 * (high - low), survey.patches
    walls = [name for name, patch in patches.items() if patch.kind == "wall" and patch.faces]
    walls = walls or [name for name, patch in patches.items() if patch.kind == "patch" and patch.faces]
    if not walls:
        raise InputError("The mesh has no wall on which to measure a force.")
    boxes = {name: np.array(patches[name].box)[:, axes] for name in walls}
    free = [
        name
        for name, box in boxes.items()
        if (box[0] > low + margin).all() and (box[1] < high - margin).all()
    ]
    return free or [max(walls, key=lambda name: patches[name].faces)], bool(free)


def guess(foam: OpenFoam, folder: Path, case: Case) -> OwnFlow:
    axes = _plane(case.survey)
    flow, drag = _guess(foam, folder, case, first := np.eye(3)[axes[0]])
    # The window and the probes of a free body lie in its wake, so they have to be placed again.
    if _bodies(case.survey, axes)[1] and (drag != first).any():
        return _guess(foam, folder, case, drag)[0]
    directions = {"drag": tuple(drag.tolist()), "lift": tuple(_lift(drag, axes).tolist())}
    return flow.model_copy(update={"body": flow.body.model_copy(update=directions)})


def _lift(drag: np.ndarray, axes: list[int]) -> np.ndarray:
    return np.eye(3)[axes[0] if drag[axes[1]] else axes[1]]


def _drag(flow: OwnFlow, reading: Reading) -> np.ndarray:
    """[3]: the axis nearest to the stream or, if there is none, one along which the body is pushed."""
    cd, cl = reading.quantities[:2]
    pushed = cd * np.array(flow.body.drag) + 0.1 * cl * np.array(flow.body.lift)
    along = next(way for way in (stream(reading), pushed, np.array(flow.body.drag)) if way.any())
    return np.eye(3)[abs(along).argmax()] * np.sign(along[abs(along).argmax()]) + 0.0


def _guess(foam: OpenFoam, folder: Path, case: Case, drag: np.ndarray) -> tuple[OwnFlow, np.ndarray]:
    """The problem for a flow along `drag`, and the direction that the flow turned out to have."""
    survey = case.survey
    axes, domain = _plane(survey), np.array(survey.box)
    (normal,) = {0, 1, 2} - set(axes)
    bodies, free = _bodies(survey, axes)
    lift = _lift(drag, axes)
    # Downstream and across, in the plane.
    frame = np.array([drag[axes] if drag[axes].any() else [1, 0], lift[axes]])
    corners = np.array([survey.patches[name].box for name in bodies]).reshape(-1, 3)
    centre, size = (corners.min(0) + corners.max(0)) / 2, np.ptp(corners, axis=0)
    centre[abs(centre) < 1e-6 * size.max()] = 0
    length = (size @ lift or size.max()) if free else np.ptp(domain, axis=0)[axes].min() / 2
    inner = domain[:, axes] + np.array([[1], [-1]]) * 0.005 * np.ptp(domain, axis=0)[axes]
    half = size[axes] @ abs(frame[0]) / 2
    around = (
        centre[axes] + np.array([[-half - length, -2.5 * length], [half + 7 * length, 2.5 * length]]) @ frame
    )
    around.sort(axis=0)
    window = _rounded((around.clip(*inner) if free else inner).T)
    system: dict[str, Any] = {
        "folder": str(folder),
        "functions": [name for name, kind in survey.functions.items() if kind.endswith("Transport")],
        "body": {
            "patches": bodies,
            "centre": _rounded(centre, 6),
            "length": _rounded(length),
            # For the trial, so that no speed counts as divergence.
            "velocity": 1e6,
            "depth": _rounded(size[normal] or np.ptp(domain, axis=0)[normal]),
            "drag": drag.tolist(),
            "lift": lift.tolist(),
        },
        "snapshot": {
            "x": window[0],
            "y": window[1],
            "plane": "".join("xyz"[axis] for axis in axes),
            "at": _rounded(centre[normal], 6),
        },
    }
    # The trial needs a sensor, and one on the body is sure to be found.
    on_body = {"patch": bodies[0], "at": [centre.tolist()]}
    tried = OwnFlow.model_validate(
        {**system, "actuators": [], "sensors": [on_body], "body": {**system["body"], "length": 1e9}}
    )
    with trial(foam, tried, case) as (solver, conditions):
        for _ in range(np.clip(TRIAL_CELL_STEPS // survey.cells, *TRIAL_STEPS)):
            solver.advance()
    inside = solver.decode.inside
    velocity = solver.reading.snapshot[:2, inside]

    speed = _rounded(np.median(np.hypot(*velocity)), 2) or 1.0
    system["body"]["velocity"] = speed
    # The body if it can take an actuator, or else another wall.
    patches = [*bodies, *sorted(survey.patches, key=lambda name: survey.patches[name].kind != "wall")]
    patch = next(
        (name for name in patches if conditions[name].fixed and survey.patches[name].faces), bodies[0]
    )
    round_body = free and bodies == [patch] and abs(size[axes[0]] / size[axes[1]] - 1) < 0.02
    kind: KindName = "rotation" if round_body else "normal"
    limit = KINDS[kind].limit * KINDS[kind].scale(speed, length, system["body"]["depth"])
    actuator = {"patch": patch, "kind": kind, "limit": _rounded(limit, 2), "axis": np.eye(3)[normal].tolist()}
    probes = _probes(tried, inside, centre[axes], length * frame if free else None)
    flow = OwnFlow.model_validate({**system, "actuators": [actuator], "probes": probes})
    return flow, _drag(tried, solver.reading)


def _probes(
    flow: OwnFlow, inside: np.ndarray, centre: np.ndarray, frame: np.ndarray | None
) -> list[list[float]]:
    """Grid points well inside the mesh: behind a body, or else spread over the window.

    `frame` is [2, 2]: one body length downstream, and one across.
    """
    padded = np.pad(inside, 1)
    safe = inside & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    points = grid_points(flow.snapshot)[(safe if safe.any() else inside).ravel()]
    if frame is not None:
        wanted = [centre + np.array([x, y]) @ frame for x in (1, 2, 3, 4) for y in (-0.5, 0, 0.5)]
        chosen = [int(np.hypot(*(points - place).T).argmin()) for place in wanted]
    else:
        chosen = [len(points) // 2]
        while len(chosen) < PROBES:
            chosen.append(int(np.hypot(*(points[:, None] - points[chosen]).T).min(0).argmax()))
    return _rounded(points[list(dict.fromkeys(chosen))], 5)
