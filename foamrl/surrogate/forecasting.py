"""What the surrogate expects to follow a recorded state, under any actions."""

from dataclasses import replace

import numpy as np
import torch

from foamrl.config.experiment import MAX_EPISODE_BYTES, MAX_EPISODE_STEPS
from foamrl.errors import InputError
from foamrl.surrogate.dataset import ramp_end
from foamrl.surrogate.model import Surrogate
from foamrl.systems.episode import Episode
from foamrl.systems.interface import difference


def _checked(surrogate: Surrogate, actions: object) -> np.ndarray:
    count = len(surrogate.spec.actions)
    try:
        values = np.array(actions, np.float32)
    except TypeError, ValueError:
        raise InputError(f"The actions must be numbers, [steps, {count}].") from None
    values = values[:, None] if values.ndim == 1 else values
    if values.shape[1:] != (count,):
        raise InputError(f"The actions must have the shape [steps, {count}], not {list(np.shape(values))}.")
    most = min(MAX_EPISODE_STEPS, MAX_EPISODE_BYTES // (4 * surrogate.layout.values))
    if not 1 <= len(values) <= most:
        raise InputError(f"A forecast has from 1 to {most:,} steps, not {len(values):,}.")
    if not (abs(values) <= 1 + 1e-6).all():
        raise InputError(
            "The actions must lie in [-1, 1]. `spec.normalised` takes them there from their units."
        )
    return values


@torch.inference_mode()
def forecast(surrogate: Surrogate, episode: Episode, actions: object, start: int) -> Episode:
    """The ensemble's mean. Its first state is state `start` of the episode, as it was recorded."""
    spec, dynamics, values = surrogate.spec, surrogate.dynamics, _checked(surrogate, actions)
    if apart := difference(spec, episode.spec):
        raise InputError(f"The episode and the surrogate differ in their {apart}.")
    if not -episode.steps - 1 <= start <= episode.steps:
        raise InputError(f"The episode has the states 0 to {episode.steps}, so it has no state {start}.")
    start, given = start % (episode.steps + 1), dynamics.warm_up_steps + 1
    past = episode.part(max(start - given - surrogate.config.embedding, 0), start)
    data, now = surrogate.dataset([past]), episode.part(start, start)
    ahead = replace(
        now, actions=values, time=now.time[0] + spec.control_interval * np.arange(len(values) + 1)
    )
    known = data.ramp.new_tensor(ahead.known / spec.known_units)

    # A start with too short a past repeats its first state.
    rows = (past.steps + torch.arange(1 - given, len(values) + 1)).clamp(0, past.steps)
    ramps = torch.cat([data.ramp[rows[:given]], torch.cat([known[:-1], known[1:]], 1)])
    latents, ramps = (
        part[:, None, None].expand(-1, dynamics.members, 1, -1)
        for part in (surrogate.encode(data)[rows], ramps)
    )
    latents, ramps = dynamics.predict(latents, ramps), ramps[given:]
    found = {
        "sensors": surrogate.sensors(latents, ramps).mean((1, 2)),
        "quantities": surrogate.quantities(latents, ramps).mean((1, 2)),
        "fields": surrogate.decode(latents.mean((1, 2)), ramp_end(ramps[:, 0, 0]))
        if spec.field
        else torch.zeros(len(values), 0),
    }
    sensors, quantities, fields = (
        np.concatenate([getattr(now, name), part.numpy()]) for name, part in found.items()
    )
    return Episode(spec, ahead.time, sensors, fields, quantities, values, "forecast", held=now.held)
