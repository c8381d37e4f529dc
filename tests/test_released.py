"""A run folder that version 0.1.0 wrote. The expected values are what that version computed from it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import foamrl
from foamrl.pipeline import commands
from foamrl.pipeline.ledger import Ledger
from foamrl.surrogate.model import Surrogate


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).parent / "released" / "0.1.0", tmp_path / "old")


def test_its_models_compute_what_they_did(old):
    controller, surrogate = foamrl.load_controller(old), Surrogate.load(old / Ledger.load(old).surrogate)
    assert [controller.act(np.array([np.sin(k), np.cos(k)])) for k in range(7)][-1] == pytest.approx(
        [-0.46912342]
    )
    quantities = surrogate.quantities(torch.ones(1, 3), torch.ones(1, 2))
    assert quantities[0].tolist() == pytest.approx([3.2483, -0.7560, 0.0234], abs=1e-4)


def test_every_command_takes_it(old, tmp_path):
    stored, episodes = commands.load_results(old), Ledger.load(old).episodes
    assert "Validated in pimpleFoam" in commands.report(old).read_text()
    assert list(commands.compare([old], tmp_path / "figure.png")) == ["old"]
    again = commands.validate(old)
    assert again["folder"] == "."
    assert again["controlled"]["cd_mean"] == pytest.approx(stored["controlled"]["cd_mean"], abs=5e-3)
    assert set(commands.collect(foamrl.load_experiment(old), old).episodes) >= set(episodes)
    commands.fit(old, {}, ["dynamics"])
    assert commands.train(old, {}).controller.digest != stored["controller"]["digest"]
