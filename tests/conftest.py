"""Fixtures. Every test that needs a flow runs real OpenFOAM, mostly on the coarse mesh."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings

import foamrl
from foamrl.config import Hardware, learning
from foamrl.data.excitation import excitation
from foamrl.storage import make_once
from foamrl.surrogate.blocks import BLOCKS
from foamrl.surrogate.fitting import Fitting
from foamrl.surrogate.model import Surrogate, SurrogateLayout
from foamrl.surrogate.training import Lesson
from foamrl.systems.environments import open_system
from foamrl.systems.episode import Episode
from foamrl.systems.rollout import Playback, rollout
from foamrl.systems.spec import Action, Grid, Spec

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def coarse():
    return foamrl.load_experiment("cylinder", quick=True)


@pytest.fixture(scope="session")
def shared_run(tmp_path_factory):
    """Makes a run folder once for all the processes that run tests."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def make(name, experiment, **options):
        make_once(base / name, lambda folder: foamrl.run(experiment, folder, **options), 390)
        return base / name

    return make


@pytest.fixture(scope="session")
def finished_run(shared_run):
    """A `--quick` run. Tests that change it use `run_copy`."""
    return shared_run("a quick [run]", "cylinder", quick=True)


@pytest.fixture(scope="session")
def burgers_run(shared_run):
    return shared_run("burgers", "burgers", quick=True)


@pytest.fixture(scope="session")
def kept_case(coarse, tmp_path_factory):
    """A stock case with its results, and the episode that it came from. Tests copy it to change it."""
    kept = tmp_path_factory.mktemp("kept") / "case"
    with open_system(coarse.system).environment(coarse.objective, 30, kept) as env:
        episode = rollout(env, Playback(excitation(np.random.default_rng(0), env.system, 30)), seed=0)
    return kept, episode


@pytest.fixture
def run_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "moved run")


@pytest.fixture
def cli(tmp_path):
    def call(*arguments, **options):
        command = [sys.executable, "-m", "foamrl", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400, **options)

    return call


@pytest.fixture
def wait_until():
    def wait(condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.02)
        return result

    return wait


@pytest.fixture
def alive():
    def check(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except FileNotFoundError, ProcessLookupError:
            return False

    return check


@pytest.fixture(scope="session")
def oscillator():
    """Episodes of a forced Stuart-Landau oscillator, shown as a travelling wave on an odd 1-D grid.

    Its answer is known: feedback can bring the amplitude to zero, and with it `cd` from 2 to 1.
    """
    x = np.linspace(0, 2 * np.pi, 21)
    spec = Spec(
        sensors=("a", "b", "c"),
        actions=(Action(name="force", unit="", low=-1, high=1),),
        field=Grid(channels=("u",), shape=(21,), extent=((0, 2 * np.pi),)),
        quantities=("cd", "cl"),
        parameters={},
        control_interval=0.1,
        time_scale=1.0,
    )

    def episode(seed, steps=150, controller=None):
        random = np.random.default_rng(seed)
        actions, states = excitation(random, spec, steps), [np.exp(2j * np.pi * random.random())]

        def wave(state):
            return (np.multiply.outer(state, np.exp(1j * x)).real + 3).astype(np.float32)

        for step in range(steps):
            state = states[-1]
            if controller:
                actions[step] = controller.act(wave(state)[[2, 7, 11]])
            states.append(
                state * np.exp(0.2j * np.pi + 0.03 * (1 - abs(state) ** 2)) + 0.2 * actions[step, 0]
            )
        states = np.array(states)
        quantities = np.stack([1 + abs(states) ** 2, states.imag], 1)
        fields = wave(states)
        time = 0.1 * np.arange(steps + 1)
        return Episode(
            spec, time, fields[:, [2, 7, 11]], fields[:, None], quantities, actions.astype(np.float32)
        )

    return episode


@pytest.fixture(scope="session")
def fit_oscillator():
    def fit(episodes, blocks=BLOCKS, device="cpu", **settings):
        estimator = {"channels": (8, 16), "hidden": (64,)}
        config = learning.Surrogate(**{"latent": 4, "estimator": estimator, **settings})
        surrogate = Surrogate(SurrogateLayout(spec=episodes[0].spec, config=config, estimator=True)).to(
            device
        )
        fitting = Fitting(surrogate, surrogate.dataset(episodes), Hardware())
        fitting.scale()
        for block in blocks:
            getattr(fitting, block)(Lesson(0))
        return surrogate, fitting.data

    return fit


@pytest.fixture(scope="session")
def fitted(fit_oscillator, oscillator):
    return fit_oscillator([oscillator(seed) for seed in range(4)])
