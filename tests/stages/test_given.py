"""Exports, and policies that were made elsewhere."""

import json

import meshio
import numpy as np
import onnxruntime
import pytest

import foamrl
from foamrl import InputError
from foamrl.commands.exports import export
from foamrl.control.controller import Controller


@pytest.fixture
def burgers():
    return foamrl.load_experiment("burgers", quick=True)


def stored(run):
    return json.loads((run / "results.json").read_text())


@pytest.mark.parametrize("run", ["finished_run", "burgers_run"])
def test_the_onnx_controller_is_the_python_one_in_closed_loop(run, request, tmp_path):
    run = request.getfixturevalue(run)
    said = list(export(run, path := tmp_path / "controller.onnx", None))
    assert said[1].startswith(f"Verdict: {stored(run)['verdict']}")
    assert b"site-packages" not in path.read_bytes()
    session, controller = onnxruntime.InferenceSession(path), foamrl.load_controller(run)
    assert session.get_modelmeta().custom_metadata_map["verdict"] == stored(run)["verdict"]
    memory, truncated = np.zeros(session.get_inputs()[1].shape, np.float32), False
    with foamrl.make_env(run) as env:
        observation, _ = env.reset(seed=0)
        while not truncated:
            action, actuator, memory = session.run(None, {"observation": observation, "memory": memory})
            assert action == pytest.approx(controller.act(observation), abs=1e-5)
            assert actuator == pytest.approx(controller.spec.physical(action), abs=1e-6)
            observation, _, _, truncated, _ = env.step(action)
    assert abs(action).max() > 1e-3

    if "burgers" in run.name:
        results = foamrl.validate(run, policy=path, out=tmp_path / "given")
        assert results["controlled"]["return"] == pytest.approx(stored(run)["controlled"]["return"], abs=1e-3)
        with pytest.raises(InputError, match="the system gives 18 values"):
            foamrl.validate(run, {"system.sensors": 16}, policy=path, out=tmp_path / "given")


def test_a_function_a_table_and_another_run_are_validated(burgers, burgers_run, tmp_path, cli):
    (tmp_path / "mine.py").write_text("def full(observation):\n    return [1, -1]\n")
    (tmp_path / "table.csv").write_text("Time;A2;A1\n0;-0,025;0,075\n30;-0,025;0,075\n")
    done = cli("validate", burgers_run, "--policy", "mine.py:full")
    assert "made elsewhere" in done.stdout, done.stderr
    by_table = foamrl.validate(burgers, policy=tmp_path / "table.csv", out=tmp_path / "table")
    assert by_table["controlled"]["return"] == pytest.approx(
        stored(tmp_path / "runs/burgers-full")["controlled"]["return"]
    )
    assert (
        foamrl.validate(burgers, policy=burgers_run, out=tmp_path / "run")["controlled"]["return"]
        == stored(burgers_run)["controlled"]["return"]
    )

    returns = [
        foamrl.validate(burgers, policy=lambda _, a=a: [a, a], out=tmp_path / "f")["controlled"]["return"]
        for a in (0, 1)
    ]
    assert returns[0] != returns[1]
    (tmp_path / "table.csv").write_text("time,a1,a2\n0,0,0\n10,0,0\n")
    with pytest.raises(InputError, match=r"table\.csv covers t = 0 to 10"):
        foamrl.validate(burgers, policy=tmp_path / "table.csv", out=tmp_path / "table")
    assert stored(tmp_path / "table") == by_table
    with pytest.raises(InputError, match="its own episodes"):
        foamrl.validate(burgers, policy=print, out=burgers_run)


def test_an_episode_opens_as_a_time_series(finished_run, tmp_path):
    episode = foamrl.load_episode(finished_run / stored(finished_run)["controlled"]["files"][0])
    index = tmp_path / "series/episode.pvd"
    assert f"Wrote {index}" in export(finished_run, None, index.parent)
    assert index.read_text().count("<DataSet") == 51 and 'timestep="2" file="000050.vtu"' in index.read_text()
    mesh = meshio.read(tmp_path / "series/000050.vtu")
    y, x = episode.spec.field.coordinates
    assert mesh.points[5 * 64 + 30] == pytest.approx([x[30], y[5], 0])
    assert [*mesh.point_data["U"][5 * 64 + 30, :2], mesh.point_data["p"][5 * 64 + 30]] == episode.fields[
        50, :, 5, 30
    ].tolist()
    assert np.hypot(*(mesh.points[mesh.cells[0].data.ravel(), :2] - 0.2).T).min() > 0.049
    with pytest.raises(InputError, match="exists already"):
        list(export(finished_run, None, tmp_path / "series"))


def test_a_controller_from_averaged_logs_gets_averaged_readings_or_is_refused(
    finished_run, burgers_run, tmp_path
):
    def averaging(run):
        plain = foamrl.load_controller(run)
        spec = plain.spec.model_copy(update={"averaged": True})
        controller = Controller(plain.layout.model_copy(update={"spec": spec}))
        controller.save(path := tmp_path / "rig.safetensors")
        return path

    short = {"validation": {"episodes": 1, "duration": 0.4, "window": 0.2}}
    results = foamrl.validate(finished_run, short, policy=averaging(finished_run), out=tmp_path / "flow")
    means, instants = (
        foamrl.load_episode(folder / of["uncontrolled"]["files"][0]).sensors[:11]
        for folder, of in [(tmp_path / "flow", results), (finished_run, stored(finished_run))]
    )
    assert abs(means[1:] - (instants[1:] + instants[:-1]) / 2).max() < 0.5 * abs(means - instants).max()
    with pytest.raises(InputError, match="averaged over each interval"):
        foamrl.validate(burgers_run, policy=averaging(burgers_run), out=tmp_path / "equation")
