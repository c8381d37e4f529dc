"""The faces or cells that an actuator drives, as a field of weights on its stock effect."""

from pathlib import Path

import numpy as np

from foamrl.config import Flow
from foamrl.config.actuators import Actuator, Where
from foamrl.errors import InputError
from foamrl.foam import dictionaries
from foamrl.foam.mesh import Surface, read_centres, read_surface
from foamrl.foam.survey import Survey

FEWEST = {"uniform": 2, "parabolic": 3}
# The sine of the least angle between a tangential actuator's direction and the wall's normal.
SLANT = 0.1


def angles_of(places: np.ndarray, centre: np.ndarray, flow: Flow) -> np.ndarray:
    """In degrees, from the drag direction towards the lift direction."""
    return np.degrees(np.arctan2((places - centre) @ flow.body.lift, (places - centre) @ flow.body.drag))


def selected(places: np.ndarray, actuator: Actuator, flow: Flow, survey: Survey) -> np.ndarray:
    where = actuator.where or Where()
    low, high = np.array(where.box).T
    chosen = ((low <= places) & (places <= high)).all(1)
    if where.angles:
        angles = angles_of(places, dictionaries.centre_of(flow, survey, actuator), flow)
        chosen &= (angles - where.angles[0]) % 360 <= where.angles[1] - where.angles[0]
    return chosen


def faces_of(surface: Surface, actuator: Actuator, flow: Flow, survey: Survey) -> np.ndarray:
    return (surface.patches == flow.patch_of(actuator)) & selected(surface.centres, actuator, flow, survey)


def _enough(chosen: np.ndarray, things: str, actuator: Actuator, flow: Flow) -> np.ndarray:
    if (count := chosen.sum()) < (fewest := FEWEST[actuator.profile]):
        raise InputError(
            f"system.actuators: {flow.name_of(actuator)} selects {count} {things}, and needs at least "
            f"{fewest}. Widen its `where`, or refine the mesh there."
        )
    return chosen


def _parabola(surface: Surface, chosen: np.ndarray, flow: Flow) -> np.ndarray:
    """Zero at both ends of the slot, as seen in the snapshot's plane."""
    axes = list(flow.snapshot.axes)
    points = surface.points_of(chosen)[:, axes]
    across = np.linalg.eigh(np.cov(points.T))[1][:, -1]
    ends = points @ across
    share = (surface.centres[:, axes] @ across - ends.min()) / np.ptp(ends)
    return share * (1 - share) * chosen


def _face_weights(surface: Surface, actuator: Actuator, flow: Flow, survey: Survey) -> np.ndarray:
    name, sizes = flow.patch_of(actuator), surface.sizes
    patch, chosen = surface.patches == name, faces_of(surface, actuator, flow, survey)
    if actuator.where or actuator.profile != "uniform":
        _enough(chosen, f"of the {patch.sum()} faces of {name}", actuator, flow)
    weights = _parabola(surface, chosen, flow) if actuator.profile == "parabolic" else 1.0 * chosen
    # A stock jet spreads its flow over the whole patch.
    weights *= sizes[patch if actuator.kind == "jet" else chosen].sum() / (weights @ sizes)
    if actuator.kind == "tangential":
        slant = np.linalg.norm(np.cross(surface.areas, actuator.direction or flow.body.drag), axis=1) / sizes
        if (slant[chosen] < SLANT).any():
            raise InputError(
                f"system.actuators: {flow.name_of(actuator)} has faces that its `direction` points through, "
                "so it has no way along them. Change that, or narrow its `where`."
            )
        weights /= slant.clip(SLANT)
    return weights[patch]


def weight_field(mesh: Path, index: int, flow: Flow, survey: Survey) -> str:
    """The file of a volScalarField, so that OpenFOAM splits it among ranks and keeps it with each state."""

    def listed(values: np.ndarray) -> str:
        return f"nonuniform List<scalar> {len(values)}{dictionaries.vector(values)}"

    actuator, inner, values = flow.actuators[index], "uniform 0", dict.fromkeys(survey.patches, "uniform 0")
    if actuator.kind == "force":
        inner = listed(
            _enough(selected(read_centres(mesh)[0], actuator, flow, survey), "cells", actuator, flow)
        )
    else:
        values[flow.patch_of(actuator)] = listed(_face_weights(read_surface(mesh), actuator, flow, survey))
    # A constraint, such as `empty` or `cyclic`, is found by its group, which goes before a pattern.
    patches = "".join(
        f"{name} {{ type calculated; value {values[name]}; }}\n"
        for name, patch in survey.patches.items()
        if patch.kind in ("wall", "patch")
    )
    return (
        dictionaries.header(dictionaries.weights_name(index), "volScalarField")
        + f"dimensions [0 0 0 0 0 0 0];\ninternalField {inner};\nboundaryField\n{{\n"
        + '#includeEtc "caseDicts/setConstraintTypes"\n".*" { type calculated; value uniform 0; }\n'
        + f"{patches}}}\n"
    )
