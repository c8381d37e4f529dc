"""Run folders that foamrl 0.2.0 wrote. The expected values are what that version computed from them."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import foamrl
from foamrl import load_experiment
from foamrl.commands import judging, learning
from foamrl.commands.exports import export
from foamrl.runs.folder import RunFolder
from foamrl.runs.writing import open_run
from foamrl.surrogate.model import Surrogate

RELEASED = Path(__file__).parents[1] / "released" / "0.2.0"
EXPECTED = {
    "flow": ([0.11499769985675812], [1.2904347, -0.3901781, -0.3110583]),
    "equation": ([0.6832543015480042, -0.7937238216400146], [0.0766243, -0.8860371, -0.2732424]),
    "import": ([-0.29960304498672485], [-0.2667776, 0.2754250, 0.1400016]),
}


@pytest.fixture
def old(tmp_path):
    shutil.copytree(RELEASED, tmp_path / "old")
    settings = tmp_path / "old/import/experiment.toml"
    settings.write_text(settings.read_text().replace("/srv/rig", str(tmp_path / "old")))
    return tmp_path / "old"


def readings(spec):
    return [np.sin(t + np.arange(len(spec.sensors) + len(spec.signals))) for t in range(7)]


def last_action(folder, number=None):
    controller = foamrl.load_controller(folder, number)
    return [controller.act(reading) for reading in readings(controller.spec)][-1]


def stored(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_its_models_compute_what_they_did_and_reading_changes_nothing(name):
    before = {path: path.stat().st_mtime_ns for path in RELEASED.rglob("*")}
    assert last_action(RELEASED / name) == pytest.approx(EXPECTED[name][0], abs=1e-6)
    model = Surrogate.load(RELEASED / name / RunFolder(RELEASED / name).surrogate.file)
    rollout = model.dynamics.predict(
        torch.full((6, 2, 1, 3), 0.3), torch.full((6, 2, 1, 2 * model.spec.known), 0.2)
    )
    assert rollout[-1, 0, 0].tolist() == pytest.approx(EXPECTED[name][1], abs=1e-5)
    assert {path: path.stat().st_mtime_ns for path in RELEASED.rglob("*")} == before


@pytest.mark.parametrize("name", EXPECTED)
def test_every_command_takes_it(old, tmp_path, name):
    folder, was = old / name, stored(old / name)
    number = RunFolder(folder).number()
    page = judging.report(folder).read_text()
    assert f'data-verdict="{stored(folder)["verdict"]}"' in page
    assert all(stored(folder)[key] == was[key] for key in ("controller", "real_time", "learning", "rounds"))
    assert stored(folder).get("controlled", {}).get("return") == was.get("controlled", {}).get("return")

    if name == "import":
        list(export(folder, tmp_path / "controller.onnx", None))
        session = onnxruntime.InferenceSession(tmp_path / "controller.onnx")
        memory = np.zeros(session.get_inputs()[1].shape, np.float32)
        for reading in readings(foamrl.load_controller(folder).spec):
            action, _, memory = session.run(
                None, {"observation": reading.astype(np.float32), "memory": memory}
            )
        assert action == pytest.approx(EXPECTED[name][0], abs=1e-5)
    else:
        assert "Wrote" in next(export(folder, None, tmp_path / "series"))
        again = foamrl.validate(folder)
        assert (again["folder"], again["learning"]) == (".", was["learning"])
        assert again["controlled"]["return"] == pytest.approx(was["controlled"]["return"], rel=1e-3)

    learning.fit(folder, {}, ["dynamics"])
    assert learning.train(folder, {}) == number + 1
    assert foamrl.run(folder)["number"] == number + 2
    assert last_action(folder, number) == pytest.approx(EXPECTED[name][0], abs=1e-6)


def test_replaced_controllers_and_other_conditions_are_listed(old, tmp_path):
    rows = judging.compare([old / "flow", old / "equation"], tmp_path / "figure.png")
    assert list(rows) == ["flow", "flow (hardware.noise=0.05)", "equation #2", "equation #1"]
    assert [results["seed"] for results in rows.values()] == [0, 0, 1, 0]
    assert last_action(old / "equation", 1) != pytest.approx(EXPECTED["equation"][0], abs=1e-3)


def test_a_named_mesh_at_a_high_reynolds_number_stays_the_mesh_that_it_was(old):
    for file in [old / "flow/experiment.toml", *old.glob("flow/**/results.json")]:
        file.write_text(re.sub(r'(reynolds"?( =|:)) 100', r"\1 600", file.read_text()))
    with open_run(old / "flow") as run:
        assert run.controller().restored().system.refinement == 0.7
        assert not run.results()["changes"]
    system = load_experiment(old / "flow").system
    assert (system.reynolds, system.refinement) == (600, 0.7)


def test_results_without_their_episodes_still_get_a_verdict(tmp_path):
    alone = shutil.copy(RELEASED / "equation/results.json", tmp_path)
    (bare,) = judging.compare([Path(alone)], tmp_path / "figure.png").values()
    whole = RunFolder(RELEASED / "equation").results()
    assert (bare["verdict"], bare["gain"]) == (whole["verdict"], pytest.approx(whole["gain"]))
