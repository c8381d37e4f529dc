import numpy as np
import pytest
import torch

from foamrl.commands import learning
from foamrl.control import td3
from foamrl.surrogate.physics import Residual
from foamrl.systems.spec import FLOW_CHANNELS, Grid


def test_the_taylor_green_vortex_has_no_residual_and_gives_its_viscosity(oscillator):
    grid = Grid(channels=FLOW_CHANNELS, shape=(96, 64), extent=((0.1, 3), (0.1, 3)))
    y, x = np.meshgrid(*grid.coordinates, indexing="ij")

    def vortex(time, pressure=1):
        size = np.exp(-2 * 0.3 * time)
        p = -pressure * size**2 * (np.cos(2 * x) + np.cos(2 * y)) / 4
        return torch.tensor(np.array([[size * np.cos(x) * np.sin(y), -size * np.sin(x) * np.cos(y), p]]))

    residual = Residual(oscillator(0, 2).spec.model_copy(update={"field": grid}), vortex(0), vortex(0.1))
    assert residual.viscosity == pytest.approx(0.3, rel=2e-3)
    assert residual(vortex(1), vortex(1.1)) < 2e-3
    assert min(residual(vortex(0), vortex(0)), residual(vortex(0, 0), vortex(0.1, 0))) > 0.5


def test_the_residual_and_real_steps_take_part_in_training(run_copy, monkeypatch):
    def sample(buffer, *arguments, **options):
        batches.append((original(buffer, *arguments, **options), buffer.real))
        return batches[-1][0]

    brief = {"surrogate.dynamics.steps": 10}
    plain = learning.fit(run_copy, brief, ["dynamics"]).errors
    informed = learning.fit(run_copy, brief | {"surrogate.dynamics.physics": 10}, ["dynamics"]).errors
    assert informed["lstm_rollout"] != plain["lstm_rollout"] and informed["cae"] == plain["cae"]

    batches, original = [], td3._MixedBuffer.sample
    monkeypatch.setattr(td3._MixedBuffer, "sample", sample)
    learning.train(run_copy, {"agent": {"learner": "td3", "td3": {"real": 0.25, "steps": 4, "horizon": 1}}})
    batch, real = batches[-1]
    assert (batch.observations[:, None] == real.observations).all(-1).any(-1).sum() == 64
    # What the policy is shown next ends with the action that it has taken.
    assert np.corrcoef(real.actions[:, 0], real.next_observations[:, -1])[0, 1] > 0.99
