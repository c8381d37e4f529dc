"""From the numbers that the bridge sends to coefficients, sensor readings and snapshots."""

from dataclasses import dataclass

import numpy as np

from foamrl.config import Flow
from foamrl.errors import InputError

# For each set of patches: force (3), moment (3), and the power that its flux brings in.
FORCE_VALUES = 7


@dataclass(frozen=True)
class Reading:
    time: float
    top_speed: float
    quantities: np.ndarray
    """As in the flow's `quantity_names`. Power is over that of a unit Cd at the reference velocity."""
    sensors: np.ndarray
    snapshot: np.ndarray
    """[3, ny, nx]: the velocity in the plane and p, zero outside the mesh. Empty if nothing is sampled."""


class Decoder:
    def __init__(self, flow: Flow, layout: np.ndarray) -> None:
        """`layout` has, for each sample, whether each point is in the mesh, and its number of components."""
        self._flow, self._rows, self._sampled = flow, list[int](), 0
        self._directions = np.array([flow.body.drag, flow.body.lift]).T
        axes = [actuator.axis if actuator.kind == "rotation" else (0, 0, 0) for actuator in flow.actuators]
        self._axes = np.reshape(axes, (-1, 3))
        self.inside = np.zeros((0, 0), bool)
        """[ny, nx]: which points of the snapshot lie in the mesh."""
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
        self.inside = layout[:-1].astype(bool).reshape(flow.snapshot.points[::-1])
        if not self.inside.any():
            raise InputError("system.snapshot: the window lies outside the mesh.")

    def __call__(self, values: np.ndarray, actuators: np.ndarray) -> Reading:
        flow, body, bodies = self._flow, self._flow.body, 1 + len(self._flow.forces)
        end = 2 + FORCE_VALUES * (bodies + len(actuators))
        forces, samples = values[2:end].reshape(-1, FORCE_VALUES), values[end:]
        unit = 0.5 * body.velocity**2 * body.length * body.depth
        coefficients = (forces[:bodies, :3] @ self._directions).ravel() / unit
        torques = (forces[bodies:, 3:6] * self._axes).sum(1)
        power = (forces[bodies:, 6].sum() - torques @ actuators) / (unit * body.velocity)
        grids = samples[self._sampled :].reshape(4, *self.inside.shape)
        return Reading(
            time=float(values[0]),
            top_speed=float(values[1]),
            quantities=np.insert(coefficients, 2, power),
            sensors=samples[self._rows].astype(np.float32),
            snapshot=grids[[*flow.snapshot.axes, 3]].astype(np.float32),
        )
