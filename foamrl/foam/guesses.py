"""A first guess at a control problem for a user's case, from its mesh and a few steps of its solver."""

from pathlib import Path
from typing import Any

import numpy as np

from foamrl.config import OwnFlow
from foamrl.errors import InputError
from foamrl.foam.bridge import EVERY_STEP, Bridge
from foamrl.foam.case import Case
from foamrl.foam.dictionaries import grid_points
from foamrl.foam.installation import OpenFoam
from foamrl.foam.survey import Survey
from foamrl.storage import scratch_folder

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
    survey = case.survey
    axes, domain = _plane(survey), np.array(survey.box)
    (normal,) = {0, 1, 2} - set(axes)
    bodies, free = _bodies(survey, axes)
    corners = np.array([survey.patches[name].box for name in bodies]).reshape(-1, 3)
    centre, size = (corners.min(0) + corners.max(0)) / 2, np.ptp(corners, axis=0)
    centre[abs(centre) < 1e-6 * size.max()] = 0
    length = (size[axes[1]] or size.max()) if free else np.ptp(domain, axis=0)[axes].min() / 2
    inner = domain[:, axes] + np.array([[1], [-1]]) * 0.005 * np.ptp(domain, axis=0)[axes]
    around = centre[axes] + np.array(
        [[-size[axes[0]] / 2 - length, -2.5 * length], [size[axes[0]] / 2 + 7 * length, 2.5 * length]]
    )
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
            "drag": np.eye(3)[axes[0]].tolist(),
            "lift": np.eye(3)[axes[1]].tolist(),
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
    trial = OwnFlow.model_validate(
        {**system, "actuators": [], "sensors": [on_body], "body": {**system["body"], "length": 1e9}}
    )
    with scratch_folder() as work:
        case.stage(work, trial)
        with Bridge(foam, work, trial, survey, EVERY_STEP) as solver:
            for _ in range(np.clip(TRIAL_CELL_STEPS // survey.cells, *TRIAL_STEPS)):
                solver.advance()
            inside = solver.decode.inside
            velocity = solver.reading.snapshot[:2, inside]

    speed = _rounded(np.median(np.hypot(*velocity)), 2) or 1.0
    system["body"]["velocity"] = speed
    round_body = free and len(bodies) == 1 and abs(size[axes[0]] / size[axes[1]] - 1) < 0.02
    actuator = (
        {"kind": "rotation", "limit": _rounded(speed / length, 2), "axis": np.eye(3)[normal].tolist()}
        if round_body
        else {"kind": "normal", "limit": _rounded(0.02 * speed, 2)}
    )
    return OwnFlow.model_validate(
        {
            **system,
            "actuators": [{"patch": bodies[0], **actuator}],
            "probes": _probes(trial, inside, centre[axes], length if free else None),
        }
    )


def _probes(flow: OwnFlow, inside: np.ndarray, centre: np.ndarray, length: float | None) -> list[list[float]]:
    """Grid points well inside the mesh: behind a body of this length, or else spread over the window."""
    padded = np.pad(inside, 1)
    safe = inside & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    points = grid_points(flow.snapshot)[(safe if safe.any() else inside).ravel()]
    if length:
        wanted = [centre + length * np.array([x, y]) for x in (1, 2, 3, 4) for y in (-0.5, 0, 0.5)]
        chosen = [int(np.hypot(*(points - place).T).argmin()) for place in wanted]
    else:
        chosen = [len(points) // 2]
        while len(chosen) < PROBES:
            chosen.append(int(np.hypot(*(points[:, None] - points[chosen]).T).min(0).argmax()))
    return _rounded(points[list(dict.fromkeys(chosen))], 5)
