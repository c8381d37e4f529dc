"""On an oscillator with a 1-D field, so also a check that the models depend on the spec alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from foamrl import InputError
from foamrl.config import Hardware, learning
from foamrl.surrogate.assessment import assess
from foamrl.surrogate.blocks import keep_blocks
from foamrl.surrogate.dataset import Dataset
from foamrl.surrogate.dynamics import Lstm
from foamrl.surrogate.model import Surrogate

CPU = torch.device("cpu")


def test_every_block_is_accurate_on_another_episode(fitted, oscillator):
    errors = assess(fitted[0], Dataset.of([oscillator(99)], CPU), Hardware())
    assert {"cae", "cae_fae", "observer", "sensor_head", "estimator_cd", "lstm_rollout"} <= set(errors)
    assert max(errors.values()) < 0.2, errors


def test_the_field_reward_and_unmeasured_episodes_go_through_the_cnn_mlp(fit_oscillator, oscillator):
    unmeasured = replace(oscillator(1), quantities=np.full((151, 2), np.nan))
    surrogate, _ = fit_oscillator([oscillator(0), unmeasured], ["cae", "fae", "estimator", "heads"])
    data = Dataset.of([oscillator(1)], CPU)
    latents = surrogate.encode(data)
    by_head = surrogate.quantities(latents, data.ramp)
    surrogate.config = surrogate.config.model_copy(update={"reward": "field"})
    by_field = surrogate.quantities(latents, data.ramp)
    assert torch.equal(by_field, surrogate.estimate(surrogate.decode(latents), data.ramp))
    for predicted in (by_head, by_field):
        assert ((predicted - data.quantities).std(0) < 0.3 * data.quantities.std(0)).all()


def test_each_member_of_the_ensemble_is_torchs_lstm():
    ours = Lstm(3, 1, learning.Dynamics(members=2, cells=5)).requires_grad_(False)
    latent, ramp, output, cell = (torch.randn(2, 4, size) for size in (3, 2, 5, 5))
    _, memory = ours(latent, ramp, (output, cell))
    for member in range(2):
        admit, keep, emit, candidate = ours.gates[member].T.chunk(4)
        theirs = torch.nn.LSTMCell(5, 5, bias=False).requires_grad_(False)
        theirs.weight_ih[:], theirs.weight_hh[:] = torch.cat([admit, keep, candidate / 2, emit]).split(5, 1)
        expected = theirs(torch.cat([latent, ramp], -1)[member], (output[member], cell[member]))
        torch.testing.assert_close((memory[0][member], memory[1][member]), expected)


@pytest.mark.parametrize(
    ("named", "changed", "trained"),
    [
        (["dynamics"], {}, ["dynamics"]),
        (["estimator"], {}, ["estimator"]),
        (["fae"], {}, ["fae", "heads", "observer", "dynamics"]),
        (["heads"], {"observer": learning.Observer(history=3)}, ["heads", "observer"]),
        (["observer"], {"latent": 3}, ["fae", "heads", "observer", "dynamics"]),
    ],
)
def test_retraining_a_block_redoes_only_what_it_outdates(fitted, named, changed, trained):
    old = fitted[0]
    new = Surrogate(old.layout.model_copy(update={"config": old.config.model_copy(update=changed)}))
    assert keep_blocks(old, new, named) == trained
    assert new.cae is old.cae


def test_a_surrogate_reads_back_and_a_damaged_one_is_named(fitted, tmp_path):
    surrogate, data = fitted
    path = tmp_path / "model.safetensors"
    surrogate.save(path)
    assert assess(Surrogate.load(path), data, Hardware()) == assess(surrogate, data, Hardware())
    first = path.read_bytes()
    for _ in range(8):
        surrogate.save(path)
        assert path.read_bytes() == first
    path.write_bytes(first[:-10])
    with pytest.raises(InputError, match=r"model\.safetensors is not a whole"):
        Surrogate.load(path)


def test_windows_do_not_cross_episodes(oscillator):
    data = Dataset.of([oscillator(0, 3), oscillator(1, 2)], CPU)
    assert data.windows(3).tolist() == [[0, 1, 2], [1, 2, 3], [4, 5, 6]]
    assert data.ramp[4:6, :].tolist() == [[0, 0], [0, oscillator(1, 2).actions[0, 0]]]
