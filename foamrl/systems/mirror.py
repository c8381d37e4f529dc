"""A flow's mirror symmetry: checked in the solver, and then used to double its episodes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foamrl.config import Flow
from foamrl.systems.episode import Episode
from foamrl.systems.spec import Mirror, Reflection

# How unlike its image the steady flow may be, over the shedding's size, and a pulse's answer, over its own.
STEADY_TOLERANCE, PULSE_TOLERANCE = 0.02, 0.15
CHANNEL_SIGNS = np.array([1, -1, 1], np.float32)[:, None, None]


def reflect(fields: np.ndarray) -> np.ndarray:
    """[..., 3 * planes, ny, nx] of u, v and p."""
    return fields[..., ::-1, :] * np.tile(CHANNEL_SIGNS, (fields.shape[-3] // 3, 1, 1))


def find_mirror(
    flow: Flow, steady: np.ndarray, pulses: list[Episode], field_spread: np.ndarray
) -> Mirror | None:
    """`pulses` has what a pulse of each action adds to the `steady` snapshot. All must be symmetric."""
    sensors = _sensors(flow, pulses[0])
    if flow.forces or not sensors:
        return None
    if np.linalg.norm(reflect(steady) - steady) > STEADY_TOLERANCE * np.linalg.norm(field_spread):
        return None
    quantities = Reflection(sources=(0, 1, 2), signs=(1, -1, 1))

    def answer(episode: Episode) -> list[np.ndarray]:
        parts = (np.asarray(episode.fields), episode.sensors, episode.quantities[:, :2])
        return [values / abs(episode.actions).max() for values in parts]

    def alike(ours: list[np.ndarray], theirs: list[np.ndarray], sign: float) -> bool:
        pairs = zip(ours, theirs, strict=True)
        return all(np.linalg.norm(a - sign * b) < PULSE_TOLERANCE * np.linalg.norm(a) for a, b in pairs)

    same = Reflection(sources=tuple(range(len(pulses))), signs=(1,) * len(pulses))
    trial = Mirror(sensors=sensors, actions=same, quantities=quantities)
    answers, images = list(map(answer, pulses)), [answer(mirrored(pulse, trial)) for pulse in pulses]
    matches = [
        [(k, sign) for k, image in enumerate(images) for sign in (1, -1) if alike(ours, image, sign)]
        for ours in answers
    ]
    if any(len(found) != 1 for found in matches):
        return None
    sources, signs = zip(*(found[0] for found in matches), strict=True)
    actions = pulses[0].spec.actions
    if any(actions[k].high != action.high for k, action in zip(sources, actions, strict=True)):
        return None
    return Mirror(sensors=sensors, actions=Reflection(sources=sources, signs=signs), quantities=quantities)


def _sensors(flow: Flow, episode: Episode) -> Reflection | None:
    """Each sensor needs a twin that reads the same at the mirrored place."""
    places, window = np.array(episode.spec.positions), flow.snapshot
    images = np.c_[places[:, 0], sum(window.y) - places[:, 1]]
    names = np.array([name for name, _ in flow.sensor_places])
    near = np.linalg.norm(images[:, None] - places, axis=2) < 1e-3 * flow.body.length
    twins = near & (names[:, None] == names)
    if (twins.sum(1) != 1).any():
        return None
    parts = [part for group in flow.sensor_groups for part in group.parts for _ in group.at]
    signs = [-1 if part == window.plane[1] else 1 for part in parts]
    return Reflection(sources=twins.argmax(1).tolist(), signs=tuple(signs))


@dataclass(frozen=True)
class _Reflected:
    """Stands in for the mirror images of snapshots that may be on disk."""

    fields: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.fields.shape

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return reflect(np.asarray(self.fields[rows]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def mirrored(episode: Episode, mirror: Mirror) -> Episode:
    fields: Any = _Reflected(episode.fields)
    return replace(
        episode,
        fields=fields,
        sensors=mirror.sensors(episode.sensors),
        actions=mirror.actions(episode.actions),
        held=None if episode.held is None else mirror.actions(episode.held),
        quantities=mirror.quantities(episode.quantities),
    )
