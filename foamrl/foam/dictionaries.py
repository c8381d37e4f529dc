"""The text that foamrl adds to a copy of a case.

It is appended to the case's files, where a later entry wins. So they are never parsed and written back,
and binary fields, macros and numerics stay as they are.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap

import numpy as np

from foamrl.config import Flow, OwnFlow
from foamrl.config.actuators import KINDS, Actuator, Where
from foamrl.config.system import Snapshot
from foamrl.foam.survey import Survey

FOREVER = 1e9
# If a case has this folder, the plugin keeps there the velocities that no stock condition can give.
RECORDS = "foamrlRecords"
# How near a wall sensor has to be to its patch, in body lengths.
WALL_REACH = 0.1
# The entries of stock conditions that hold a value for each face.
FIELD_ENTRY = re.compile(r"value|(?!uniform)\w+Value|(ref)?[gG]radient|valueFraction|p0")
LOAD = "CofR (0 0 0); rho rhoInf; rhoInf 1; writeToFile false; log false;"


def header(name: str, kind: str = "dictionary") -> str:
    return f"FoamFile {{ version 2.0; format ascii; class {kind}; object {name}; }}\n"


def decomposition(ranks: int) -> str:
    return header("decomposeParDict") + f"numberOfSubdomains {ranks};\nmethod scotch;\n"


def vector(values: Iterable[float]) -> str:
    return f"({' '.join(repr(float(value)) for value in values)})"


def in_space(points: Sequence[Sequence[float]] | np.ndarray, window: Snapshot, survey: Survey) -> np.ndarray:
    """[points, 3]. Those with two coordinates lie in the snapshot's plane."""
    placed = np.tile(np.mean(survey.box, 0) if window.at is None else np.full(3, window.at), (len(points), 1))
    for row, point in zip(placed, points, strict=True):
        row[list(window.axes) if len(point) == 2 else ...] = point
    return placed


def grid_points(window: Snapshot) -> np.ndarray:
    """[ny * nx, 2], row by row."""
    x, y = np.meshgrid(np.linspace(*window.x, window.points[0]), np.linspace(*window.y, window.points[1]))
    return np.stack([x.ravel(), y.ravel()], 1)


def _snapshot_points(window: Snapshot, survey: Survey) -> np.ndarray:
    """[planes * ny * nx, 3]"""
    (across,), points = {0, 1, 2} - set(window.axes), in_space(grid_points(window), window, survey)
    if window.planes == 1:
        return points
    low, high = np.array(survey.box)[:, across]
    points = np.tile(points, (window.planes, 1, 1))
    points[..., across] = low + (high - low) * (np.arange(window.planes)[:, None] + 0.5) / window.planes
    return points.reshape(-1, 3)


def _points(points: Sequence[Sequence[float]] | np.ndarray, flow: Flow, survey: Survey) -> str:
    return f"({' '.join(map(vector, in_space(points, flow.snapshot, survey)))})"


def centre_of(flow: Flow, survey: Survey, actuator: Actuator | None = None) -> np.ndarray:
    return in_space([(actuator and actuator.centre) or flow.body.centre], flow.snapshot, survey)[0]


def _anchor(patch: str, survey: Survey) -> str:
    """From this the plugin tells how far a patch has gone with a moving mesh."""
    return f"anchor {vector(np.mean(survey.patches[patch].box, 0))};"


def actuator_condition(flow: Flow, survey: Survey, index: int) -> str:
    """The entries of a stock condition or source for U, with its value from the file `constant/actionK`."""
    actuator = flow.actuators[index]
    return "value uniform (0 0 0); " + KINDS[actuator.kind].condition.format(
        centre=vector(centre_of(flow, survey, actuator)),
        axis=vector(actuator.axis),
        direction=vector(actuator.direction or flow.body.drag),
        box=" ".join(map(vector, zip(*(actuator.where or Where()).box, strict=True))),
        action=f'\n{{\n#include "<constant>/action{index}"\n}}\n',
    )


def weights_name(index: int) -> str:
    return f"foamrlWeights{index}"


def sources(flow: Flow, survey: Survey) -> str:
    """For fvOptions."""
    return "".join(
        f"foamrlForce{index} {{ {actuator_condition(flow, survey, index)} }}\n"
        for index, actuator in enumerate(flow.actuators)
        if actuator.kind == "force"
    )


def _actuator(flow: Flow, survey: Survey, index: int) -> str:
    """What the plugin needs to know of it."""
    actuator = flow.actuators[index]
    patch, weights = flow.patch_of(actuator), f"weights {weights_name(index)};" * actuator.is_shaped
    if actuator.kind == "force":
        direction = vector(actuator.direction or flow.body.drag)
        return f"{weights} direction {direction}; level {{ {live_action(index)} }}"
    return (
        f"patches ({patch}); {LOAD} {_anchor(patch, survey)} {weights} "
        f"sliding {int(actuator.kind == 'tangential')};\n"
        f"condition {{ {actuator_condition(flow, survey, index)} }}"
    )


def replacement(patch: str, entries: str) -> str:
    """For a field's file: these entries in place of the patch's own."""
    return f'\n#remove "/boundaryField/{patch}"\nboundaryField {{ {patch} {{ {entries} }} }}\n'


def _entry(key: str, value: bool | float | tuple[float, ...] | str) -> str:
    if isinstance(value, bool | str):
        text = str(value).lower() if isinstance(value, bool) else value
        return f"{key} {text};" if re.fullmatch(r"\w[\w.:-]*", text) else f'{key} "{text}";'
    uniform = "uniform " * bool(FIELD_ENTRY.fullmatch(key))
    return f"{key} {uniform}{vector(value) if isinstance(value, tuple) else repr(value)};"


def conditions(flow: Flow) -> Iterator[tuple[str, str]]:
    """Each field of `system.conditions`, with what to add to its file. The entries that it lacks stay."""
    for patch, fields in (flow.conditions if isinstance(flow, OwnFlow) else {}).items():
        for field, entries in fields.items():
            yield field, f"boundaryField {{ {patch} {{ {' '.join(starmap(_entry, entries.items()))} }} }}\n"


def live_action(index: int) -> str:
    return f"type foamrlAction;\ncomponent {index};\n"


def action_table(times: np.ndarray, values: np.ndarray) -> str:
    rows = "".join(f"    {vector(row)}\n" for row in zip(times, values, strict=True))
    return f"type table;\nvalues\n(\n{rows});\n"


def controls(flow: Flow, survey: Survey, write_interval: float, functions: str) -> str:
    """For controlDict. Of the case's own function objects, only those that were asked for run."""
    kept = flow.functions if isinstance(flow, OwnFlow) else ()
    idle = "".join(f"    {name} {{ enabled false; }}\n" for name in survey.functions if name not in kept)
    return f"""
startFrom latestTime; stopAt endTime; endTime {FOREVER};
writeControl runTime; writeInterval {write_interval!r}; purgeWrite 0;
writeFormat binary; writeCompression off; writePrecision 15;
timeFormat general; timePrecision 11; runTimeModifiable false;

functions
{{
    // Otherwise a function object that fails to load only warns. It has no effect outside this block.
    errors strict;
{idle}{functions}}}
"""


def written_with_the_fields(flow: Flow) -> str:
    """For controlDict: the function objects that run write their state when the solver does."""
    kept = flow.functions if isinstance(flow, OwnFlow) else ()
    entries = "".join(f"    {name} {{ writeControl writeTime; writeInterval 1; }}\n" for name in kept)
    return f"functions\n{{\n{entries}}}\n"


def text_output(flow: Flow, survey: Survey) -> str:
    """Stock function objects that write what the bridge measures in the flow."""
    body = flow.body
    text = f"""    forces
    {{
        type forceCoeffs; libs (forces); enabled true; log false; rho rhoInf; rhoInf 1;
        patches ({" ".join(body.patches)}); CofR {vector(centre_of(flow, survey))};
        dragDir {vector(body.drag)}; liftDir {vector(body.lift)};
        magUInf {body.velocity!r}; lRef {body.length!r}; Aref {body.length * body.depth!r};
    }}
"""
    for index, group in enumerate(group for group in flow.sensor_groups if not group.patch):
        text += f"""    probes{index or ""}
    {{
        type probes; libs (sampling); enabled true; fields ({group.field}); interpolationScheme cellPoint;
        probeLocations {_points(group.at, flow, survey)};
    }}
"""
    return text


def bridge(flow: Flow, survey: Survey, interval: float, sampling: bool, held: list[float]) -> str:
    """Forces are of the body and the named sets. Samples are the sensors, then U and p."""
    forces = "".join(
        f"foamrl{index} {{ patches ({' '.join(patches)}); {LOAD} }}\n"
        for index, patches in enumerate((flow.body.patches, *flow.forces.values()))
    )
    actuators = "".join(
        f"foamrlActuator{index} {{ {_actuator(flow, survey, index)} }}\n"
        for index in range(len(flow.actuators))
    )
    samples = ""
    if sampling:
        for index, group in enumerate(flow.sensor_groups):
            wall = f"patch {group.patch}; reach {WALL_REACH * flow.body.length!r};" if group.patch else ""
            wall += _anchor(group.patch, survey) if group.patch else ""
            samples += (
                f"s{index} {{ fields ({group.field}); {wall} averaged {int(flow.averaged)}; "
                f"points {_points(group.at, flow, survey)}; }}\n"
            )
        points = _points(_snapshot_points(flow.snapshot, survey), flow, survey)
        samples += f"snapshot {{ fields (U p); points {points}; }}\n"
    return (
        f"foamrl\n{{\ntype foamrlBridge; interval {interval!r}; records {RECORDS};\n"
        f"held ({' '.join(map(repr, held))});\n"
        f"actuators\n{{\n{actuators}}}\nforces\n{{\n{forces}}}\nsamples\n{{\n{samples}}}\n}}\n"
    )
