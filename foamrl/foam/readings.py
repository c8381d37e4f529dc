"""From the numbers that the bridge sends to coefficients, sensor readings and snapshots."""

from dataclasses import dataclass

import numpy as np

from foamrl.config import Flow
from foamrl.config.actuators import KINDS
from foamrl.errors import InputError

# The time, the top speed, the mean velocity (3) and the mean speed.
HEAD = 6
# For each set of patches, the force and the mean velocity. For each actuator, its power in two ways.
LOAD_VALUES, POWERS = 6, ("force", "flux")


@dataclass(frozen=True)
class Reading:
    time: float
    top_speed: float
    mean_velocity: np.ndarray
    """[3], over the volume of the mesh."""
    mean_speed: float
    body_velocity: np.ndarray
    """[3]: the mean of the body's wall, without what slips along it or flows through it."""
    quantities: np.ndarray
    """As in the flow's `quantity_names`. Power is over that of a unit Cd at the reference velocity."""
    sensors: np.ndarray
    snapshot: np.ndarray
    """[3 * planes, ny, nx]: the velocity in the plane and p, zero outside the mesh. Empty if not sampled."""


class Decoder:
    def __init__(self, flow: Flow, layout: np.ndarray) -> None:
        """`layout` has, for each sample, whether each point is in the mesh, and its number of components."""
        self._flow, self._rows, self._sampled = flow, list[int](), 0
        self._directions = np.array([flow.body.drag, flow.body.lift]).T
        self._powers = np.array(
            [POWERS.index(KINDS[actuator.kind].power) for actuator in flow.actuators], int
        )
        loads = HEAD + LOAD_VALUES * (1 + len(flow.forces))
        self._ends = [HEAD, loads, loads + len(POWERS) * len(flow.actuators)]
        self.inside = np.zeros((0, 0), bool)
        """[ny, nx]: which points of the snapshot's first plane lie in the mesh."""
        if not len(layout):
            return
        for index, group in enumerate(flow.sensor_groups):
            count, key = len(group.at), "probes" if flow.probes and not index else "sensors"
            inside, components, layout = layout[:count], int(layout[count]), layout[count + 1 :]
            if outside := [f"{k} at {list(at)}" for k, at in enumerate(group.at) if not inside[k]]:
                place = f"not on the patch {group.patch}" if group.patch else "outside the mesh"
                raise InputError(f"system.{key}: {place}: probe {', '.join(outside)}.")
            if (components == 1) != (group.parts == ("",)):
                kind = (
                    "a scalar, so it has no"
                    if components == 1
                    else "a vector, so system.sensors must list its"
                )
                raise InputError(f"system.{key}: {group.field} is {kind} components.")
            for part in group.parts:
                first = self._sampled + "xyz".index(part) * count
                self._rows += range(first, first + count)
            self._sampled += components * count
        self.inside = layout[:-1].astype(bool).reshape(-1, *flow.snapshot.points[::-1])[0]
        if not self.inside.any():
            raise InputError("system.snapshot: the window lies outside the mesh.")

    @property
    def sensor_places(self) -> list[int]:
        """Where each sensor's reading is in a message."""
        return [self._ends[-1] + row for row in self._rows]

    def __call__(self, values: np.ndarray) -> Reading:
        flow, body, count = self._flow, self._flow.body, len(self._powers)
        loads, powers, samples = np.split(values, self._ends)[1:]
        loads, powers = loads.reshape(-1, LOAD_VALUES), powers.reshape(count, len(POWERS))
        unit = 0.5 * body.velocity**2 * body.length * body.depth
        coefficients = (loads[:, :3] @ self._directions).ravel() / unit
        # An actuator that the flow drives pays nothing back to the others.
        power = powers[np.arange(count), self._powers].clip(0).sum() / (unit * body.velocity)
        grids = samples[self._sampled :].reshape(4, flow.snapshot.planes, *self.inside.shape)
        return Reading(
            time=float(values[0]),
            top_speed=float(values[1]),
            mean_velocity=values[2:5],
            mean_speed=float(values[5]),
            body_velocity=loads[0, 3:],
            quantities=np.insert(coefficients, 2, power),
            sensors=samples[self._rows].astype(np.float32),
            snapshot=np.concatenate(grids[[*flow.snapshot.axes, 3]].swapaxes(0, 1), dtype=np.float32),
        )
