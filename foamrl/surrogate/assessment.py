"""Errors of the surrogate on data that it was not fitted to."""

import torch
from torch import Tensor

from foamrl.config import Hardware, learning
from foamrl.surrogate.dataset import Dataset
from foamrl.surrogate.model import Surrogate
from foamrl.systems.hardware import delayed

# Most states, and most rollouts, that are scored.
SAMPLES = 512


def context_steps(config: learning.Surrogate, hardware: Hardware) -> int:
    """States that must precede one for the observer and the LSTM to start from it."""
    return max(config.observer.history + hardware.transit - 1, config.dynamics.warm_up)


def free_rollouts(surrogate: Surrogate, latents: Tensor, ramps: Tensor, rows: Tensor) -> Tensor:
    """[steps, starts, latent]: the ensemble's mean prediction of `rows`, [steps, starts], past warm-up."""
    members = rows[:, None].expand(-1, surrogate.dynamics.members, -1)
    return surrogate.dynamics.predict(latents[members], ramps[members]).mean(1)


def assess(surrogate: Surrogate, data: Dataset, hardware: Hardware) -> dict[str, float]:
    """RMS error over RMS fluctuation, by block. Each episode's first `context_steps` are not scored."""
    config, context = surrogate.config, context_steps(surrogate.config, hardware)
    features = surrogate.features(data)
    latents = surrogate.encode(data, features)
    windows = data.fields.thinned(data.windows(context + 2), SAMPLES)
    now = windows[:, -1]
    scaled, ramp = surrogate.field_scaling(data.fields[now]), data.ramp[now]

    history = windows[:, -config.observer.history :]
    sent = data.sensors[windows[:, -config.observer.history - hardware.transit :]]
    observed = surrogate.observer(delayed(hardware, sent), data.known[history])
    errors = {
        "cae": _relative(surrogate.cae.decode(features[now], data.known[now]), scaled),
        "cae_fae": _relative(
            surrogate.field_scaling(surrogate.decode(latents[now], data.known[now])), scaled
        ),
        "observer": _relative(observed, latents[now]),
        "sensor_head": _relative(
            surrogate.sensor_scaling(surrogate.sensors(latents[now], ramp)),
            surrogate.sensor_scaling(data.sensors[now]),
        ),
    }

    def score_quantities(block: str, predicted: Tensor, rows: Tensor) -> None:
        scale = surrogate.quantity_scaling
        pairs = zip(scale(predicted).unbind(-1), scale(data.quantities[rows]).unbind(-1), strict=True)
        for name, pair in zip(surrogate.spec.quantities, pairs, strict=True):
            errors[f"{block}_{name}"] = _relative(*pair)

    score_quantities("reward", surrogate.quantities(latents[now], ramp), now)
    if surrogate.estimator is not None:
        score_quantities("estimator", surrogate.estimate(data.fields[now], ramp), now)

    horizon = min(surrogate.spec.steps_in(config.dynamics.horizon), int(data.step.max()) - context)
    windows = data.fields.thinned(data.windows(context + 1 + horizon), SAMPLES)
    rows = windows[:, context - config.dynamics.warm_up :].T
    predicted, ahead = free_rollouts(surrogate, latents, data.ramp, rows), rows[config.dynamics.warm_up + 1 :]
    errors["lstm_step"] = _relative(predicted[0], latents[ahead[0]])
    errors["lstm_rollout"] = _relative(predicted, latents[ahead])
    score_quantities("rollout", surrogate.quantities(predicted, data.ramp[ahead]), ahead)
    return errors


def _relative(predicted: Tensor, true: Tensor) -> float:
    """Both are measured from the training data's mean."""
    return float(torch.dist(predicted, true) / true.norm().clamp(min=1e-12))
