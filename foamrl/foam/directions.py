"""Which way the flow goes past the body. With `body.drag` the other way, an objective raises the drag."""

import logging

import numpy as np

from foamrl.config.flow import Body
from foamrl.errors import InputError
from foamrl.foam.readings import Reading

log = logging.getLogger(__name__)

# A flow has a direction if its mean velocity is this share of its mean speed, and the body all but stands.
COHERENT, STANDING = 0.5, 0.1
# The cosine within which two directions agree, and the Cd or relative speed whose sign is noise.
ALIGNED, NEGLIGIBLE = 0.5, 1e-3


def _moves(reading: Reading) -> bool:
    return bool(np.linalg.norm(reading.body_velocity) > STANDING * reading.mean_speed)


def stream(reading: Reading, noise: float = 0) -> np.ndarray:
    """[3]: a unit vector, or zero if no stream passes the body, as in a closed box. `noise` is in m/s."""
    speed = np.linalg.norm(reading.mean_velocity)
    clear = speed > max(COHERENT * reading.mean_speed, noise) and not _moves(reading)
    return reading.mean_velocity / speed if clear else np.zeros(3)


def _written(vector: np.ndarray | tuple[float, ...]) -> str:
    return f"[{', '.join(f'{round(part, 3) + 0:g}' for part in vector)}]"


def check_stream(body: Body, reading: Reading) -> None:
    """For any moment of the flow."""
    if (along := stream(reading, NEGLIGIBLE * body.velocity)) @ body.drag < -ALIGNED:
        raise InputError(
            f"system.body.drag is {_written(body.drag)}, against the flow, which goes along "
            f"{_written(along)}. The objective would raise the drag. Point system.body.drag downstream."
        )


def check_force(body: Body, reading: Reading, cd_max: float, carried: bool) -> None:
    """For the developed flow. `carried` is whether the body moves with the mesh."""
    check_stream(body, reading)
    # Along a stream, a negative Cd is thrust.
    if (along := stream(reading, NEGLIGIBLE * body.velocity)) @ body.drag > ALIGNED:
        return
    if cd_max < -NEGLIGIBLE:
        cause = (
            f"system.body.drag is {_written(body.drag)}, against the force of the flow on the body: Cd is at "
            f"most {cd_max:.3g} without control, so to lower it is to raise the drag. Reverse that direction."
        )
        # A wall that slides in place, such as a lid, makes the flow and may be measured along its motion.
        if carried or not _moves(reading):
            raise InputError(cause)
        log.warning(cause)
    elif along.any():
        log.warning("system.body.drag is across the flow, which goes along %s.", _written(along))
