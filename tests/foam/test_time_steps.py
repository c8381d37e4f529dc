"""Shorter steps, blow-ups, and sensors that average."""

import re
import shutil

import numpy as np
import pytest

from foamrl import DivergedError, load_experiment
from foamrl.foam.installation import openfoam
from foamrl.systems.environments import open_system

# A uniform stream whose speed rises as 1 + t. The pressure falls by exactly 1 along the box.
RISING = "left { type uniformFixedValue; uniformValue table ((0 (1 0 0)) (100 (101 0 0))); }"
STREAM = {
    "u": f'{RISING} right {{ type zeroGradient; }} "top|bottom" {{ type slip; }}',
    "p": "right { type fixedValue; value uniform 0; }",
    "periodic": False,
    "speed": 1,
    "spin_up": 0.2,
}
ADAPTIVE = "adjustTimeStep yes; maxCo 0.1;"


def steps(case):
    return np.diff(np.loadtxt(next(case.glob("postProcessing/probes/*/*")), usecols=0))


@pytest.mark.parametrize(
    ("controls", "scheme", "step"),
    [
        ("", "backward", 0.02),
        # At a Courant number of 0.1, in cells of 0.25 and at about 1.35 m/s.
        (ADAPTIVE, "backward", 0.0185),
        ("adjustTimeStep yes; maxCo 100;", "backward", 0.05),
        ("application icoFoam; adjustTimeStep yes;", "backward", 0.02),
        ("application pisoFoam;", "CrankNicolson 0.9", 0.02),
    ],
)
def test_substeps_divide_the_step_and_keep_the_acceleration(box, play, tmp_path, controls, scheme, step):
    more = {"system/controlDict": controls, "system/fvSchemes": f"ddtSchemes {{ default {scheme}; }}"}
    experiment = box(**STREAM, more=more, sensors=[{"at": [[0.375, 0.5625]]}])
    play(experiment, 2, keep_case=tmp_path / "kept", substeps=4)
    assert steps(tmp_path / "kept").mean() == pytest.approx(step / 4, rel=0.05)
    # A step that mistook the length of the one before would be out by 50% or more.
    pressure = np.loadtxt(next(tmp_path.glob("kept/postProcessing/probes/*/p")))[:, 1]
    assert pressure == pytest.approx(0.625, rel=0.03)


def test_a_case_kept_with_substeps_replays(coarse, play, coefficients, tmp_path):
    episode = play(coarse, [[1.0], [-1]], keep_case=(kept := tmp_path / "kept"), substeps=2)
    shutil.rmtree(kept / "postProcessing")
    openfoam().run(kept, "pimpleFoam")
    assert steps(kept) == pytest.approx(coarse.system.time_step / 2)
    assert coefficients(kept)["Cl"][-1] == pytest.approx(episode.quantity("cl")[-1], abs=1e-5)


@pytest.mark.parametrize("trapped", [False, True])
def test_a_blow_up_gives_its_time_and_courant_number_first(coarse, play, monkeypatch, trapped):
    if trapped:
        monkeypatch.setattr("foamrl.foam.bridge.DIVERGED_SPEED", 1e150)
    experiment = load_experiment(coarse, {"system.action_limit": 400})
    with pytest.raises(DivergedError, match="floating-point" if trapped else "speed of") as caught:
        play(experiment, [[0.0]] * 3 + [[1.0]] * 40)
    first = str(caught.value).splitlines()[0]
    time, courant = map(
        float, re.search(r"(\S+) s into the episode.*Courant number of (\S+):", first).groups()
    )
    assert 0.12 <= time < 0.3 and 1 < courant < 1e4 and first.endswith(" Its log ends:")
    assert "Solving for" in str(caught.value) and "libOpenFOAM" not in str(caught.value)


@pytest.mark.parametrize("controls", ["", ADAPTIVE])
def test_averaged_sensors_read_their_mean_over_the_interval(box, play, controls):
    wall = {"field": "U", "components": ["x"], "at": [[0, 0.5]], "patch": "left"}
    sensors = [wall, {**wall, "at": [[0.4, 0.5]], "patch": None}]
    experiment = box(**STREAM, more={"system/controlDict": controls}, sensors=sensors, averaged=True)
    episode = play(experiment, 3)
    speed = 1 + float(open_system(experiment.system).developed.state(0).name) + episode.time
    assert episode.spec.averaged
    assert pytest.approx(np.tile(speed - [0, 0.05, 0.05, 0.05], (2, 1)), abs=1e-3) == episode.sensors.T
    assert episode.fields[:, 0, 1, 1] == pytest.approx(speed, abs=1e-3)
