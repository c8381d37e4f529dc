"""On an oscillator with a 1-D field, so also a check that the models depend on the spec alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from foamrl import InputError
from foamrl.config import Hardware, learning
from foamrl.data.episodes import open_episode, save_episode
from foamrl.surrogate.assessment import assess
from foamrl.surrogate.blocks import keep_blocks
from foamrl.surrogate.cae import Cae
from foamrl.surrogate.dataset import Dataset
from foamrl.surrogate.dynamics import Lstm
from foamrl.surrogate.estimator import Estimator
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.networks import ridge
from foamrl.systems.episode import STEADY_START
from foamrl.systems.spec import Grid

CPU = torch.device("cpu")


def test_every_block_is_accurate_on_another_episode(fitted, oscillator):
    errors = assess(fitted[0], Dataset.of([oscillator(99)], CPU), Hardware())
    assert {"cae", "cae_fae", "observer", "sensor_head", "estimator_cd", "lstm_rollout"} <= set(errors)
    assert max(errors.values()) < 0.2, errors


def test_the_field_reward_goes_through_the_cnn_mlp(fit_oscillator, oscillator):
    surrogate, _ = fit_oscillator([oscillator(0), oscillator(2)], ["cae", "fae", "estimator", "heads"])
    data = Dataset.of([oscillator(1)], CPU)
    latents = surrogate.encode(data)
    by_head = surrogate.quantities(latents, data.ramp)
    surrogate.config = surrogate.config.model_copy(update={"reward": "field"})
    by_field = surrogate.quantities(latents, data.ramp)
    assert torch.equal(by_field, surrogate.estimate(surrogate.decode(latents, data.known), data.ramp))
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
        (["dynamics"], {"dynamics": learning.Dynamics(quadratic=True)}, ["heads", "dynamics"]),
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


@pytest.mark.parametrize(
    "settings",
    [
        {"encoder": "pod", "dynamics": {"kind": "dmd", "quadratic": True}},
        {"encoder": "fae", "fae": {"placement": 2}, "dynamics": {"kind": "rnn", "steps": 150}},
        {
            "encoder": "cae",
            "cae": {"placement": 1, "readout": True, "steps": 150},
            "dynamics": {"kind": "dmd"},
        },
        {"cae": {"placement": 2, "steps": 150}, "fae": {"placement": 3}, "dynamics": {"kind": "dmd"}},
        {"cae": {"placement": 4, "steps": 150}, "fae": {"placement": 4}, "dynamics": {"kind": "dmd"}},
        {
            "recipe": "paper",
            "cae": {"steps": 300},
            "fae": {"steps": 600},
            "dynamics": {"steps": 300, "members": 1},
        },
    ],
)
def test_every_kind_of_encoder_and_dynamics_learns_and_reads_back(
    fit_oscillator, oscillator, settings, tmp_path
):
    surrogate, _ = fit_oscillator([oscillator(0), oscillator(1)], ["cae", "fae", "dynamics"], **settings)
    surrogate.save(tmp_path / "model")
    errors = assess(Surrogate.load(tmp_path / "model"), Dataset.of([oscillator(99)], CPU), Hardware())
    assert errors["cae_fae"] < 0.15 and errors["lstm_step"] < 0.2, errors


@pytest.mark.parametrize("grid", [(21,), (9, 14)])
@pytest.mark.parametrize("placement", [1, 2, 3, 4])
def test_scalars_reach_the_output_from_each_placement(grid, placement):
    grid = Grid(channels=("a", "b"), shape=grid, extent=((0, 1),) * len(grid))
    fields, scalars = torch.randn(3, 2, *grid.shape), torch.randn(3, 2, requires_grad=True)
    cae = Cae(grid, 2, 5, learning.Cae(placement=placement))
    code = cae.encode(fields, scalars)
    decoded = cae.decode(code.detach(), scalars)
    assert decoded.shape == fields.shape
    in_encoder, in_decoder = (
        torch.autograd.grad(out.sum(), scalars, allow_unused=True)[0] for out in (code, decoded)
    )
    assert (in_encoder is None, in_decoder is None) == (placement == 4, placement != 4)
    estimate = Estimator(grid, 2, 1, learning.Estimator(placement=placement))(fields, scalars)
    assert torch.autograd.grad(estimate.sum(), scalars)[0].any()


def test_snapshots_streamed_from_disk_are_the_stored_ones_and_train(
    fit_oscillator, oscillator, tmp_path, monkeypatch
):
    for seed in range(3):
        save_episode(tmp_path / f"{seed}.h5", oscillator(seed))
    episodes = [open_episode(path).part(3, 120) for path in sorted(tmp_path.glob("*.h5"))]
    held = Dataset.of([oscillator(seed).part(3, 120) for seed in range(3)], CPU)
    monkeypatch.setattr("foamrl.surrogate.dataset.MEMORY_BYTES", 5000)
    surrogate, streamed = fit_oscillator(episodes, ["cae", "fae"], cae={"steps": 100})
    rows = torch.randperm(len(held.rows))
    assert streamed.fields._held is None and torch.equal(streamed.fields[rows], held.fields[rows])
    assert assess(surrogate, held, Hardware())["cae_fae"] < 0.2


def test_least_squares_on_more_inputs_than_samples_needs_no_matrix_of_all_their_pairs():
    inputs, targets = torch.randn(8, 30), torch.randn(8, 2)
    x, y = (values.double() - values.double().mean(0) for values in (inputs, targets))
    expected = np.linalg.solve((x.T @ x).numpy() + 0.8 * np.eye(30), (x.T @ y).numpy()).T
    assert ridge(inputs, targets, 0.1)[0].numpy() == pytest.approx(expected, abs=1e-6)
    # The matrix of pairs would take 8 TB.
    weight, bias = ridge(wide := torch.randn(4, 10**6), targets[:4], 1e-9)
    assert (wide @ weight.T + bias).numpy() == pytest.approx(targets[:4].numpy(), abs=1e-3)


def test_windows_do_not_cross_episodes(oscillator):
    data = Dataset.of([oscillator(0, 3), oscillator(1, 2)], CPU)
    assert data.windows(3).tolist() == [[0, 1, 2], [1, 2, 3], [4, 5, 6]]
    assert data.ramp[4:6, :].tolist() == [[0, 0], [0, oscillator(1, 2).actions[0, 0]]]


def test_episodes_that_go_on_from_each_other_are_one_stretch(oscillator):
    whole = oscillator(0, 9)
    pieces = Dataset.of([whole.part(0, 4), replace(whole.part(5), joined=True)], CPU)
    for name in ("ramp", "step", "sensors"):
        assert torch.equal(getattr(pieces, name), getattr(Dataset.of([whole], CPU), name))


def test_only_a_steady_start_has_a_past(oscillator):
    data = Dataset.of([oscillator(0, 2), replace(oscillator(1, 2), start=STEADY_START)], CPU)
    assert data.windows(3, past=2).tolist() == [[0, 1, 2], [3, 3, 3], [3, 3, 4], [3, 4, 5]]
