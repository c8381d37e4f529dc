import os
import subprocess
import sys
from pathlib import Path

import pytest

from foamrl.commands import judging
from foamrl.commands.exports import export

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_stages_one_by_one(cli, tmp_path):
    assert "2 episodes" in cli("collect", "cylinder", "--quick", "--out", "r").stdout
    for stage, needs in [
        ("train", "foamrl fit"),
        ("validate", "foamrl train"),
    ]:
        assert needs in cli(stage, "r").stderr
    for stage, before in [
        ("fit", "No controller yet"),
        ("train", "a surrogate alone"),
        ("validate", "Not validated"),
    ]:
        assert before in judging.report(tmp_path / "r").read_text()
        done = cli(stage, "r")
        assert done.returncode == 0, done.stderr
    assert "of the way to the steady flow" in done.stdout and "Learned from 6." in done.stdout
    assert (tmp_path / "r" / "report.html").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["collect", "cylindre"], "built-in experiments are: burgers, cylinder"),
        (["collect", "cylinder", "--set", "system.reynold=80"], "did you mean 'system.reynolds'"),
        (["collect", "cylinder", "--set", "seed"], "key=value"),
        (["import", "cylinder"], "no `sources`"),
        (["init", "nowhere"], "not an OpenFOAM case"),
        (["validate", "burgers", "--policy", "absent.onnx"], "absent.onnx does not exist"),
        (["sweep", "burgers", "--over", "seed=0,-1"], "seed"),
        (["export", "nowhere"], "--onnx FILE"),
        (["validate", "nowhere"], "not a run folder"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(cli, tmp_path, arguments, cause):
    done = cli(*arguments)
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_list_and_doctor(cli, finished_run):
    assert "\ncylinder: A rotating" in cli("list").stdout
    doctor = cli("doctor")
    assert doctor.returncode == 0 and "Bridge: compiled" in doctor.stdout


def test_importing_loads_neither_torch_nor_matplotlib():
    program = (
        "import sys, foamrl, foamrl.cli; sys.exit('torch' in sys.modules or 'matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0


@pytest.mark.parametrize("example", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_an_example_runs(example, finished_run, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "cylinder").symlink_to(finished_run)
    if "onnx" in example:
        list(export(finished_run, tmp_path / "controller.onnx", None))
    done = subprocess.run(
        [sys.executable, EXAMPLES / example], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0 and done.stdout, done.stderr


def test_a_log_whose_drag_is_negative_is_refused(cli, tmp_path):
    rows = "".join(f"{k / 10},{k * k % 17 / 7:.3f},{k % 3 - 1},{-3 - k % 5 / 10}\n" for k in range(100))
    (tmp_path / "log.csv").write_text("time,p,omega,Cd\n" + rows)
    (tmp_path / "log.toml").write_text(
        'objective.linear.cd = 1\n[system]\nsources = "log.csv"\ncontrol_interval = 0.1\n'
        'actions.omega = [-1, 1]\nquantities.cd = "Cd"'
    )
    done = cli("import", "log.toml")
    assert done.returncode == 1 and "negative" in done.stderr


def test_nothing_is_said_of_a_missing_terminal():
    bare = {name: value for name, value in os.environ.items() if name != "TERM"}
    program = [sys.executable, "-c", "import foamrl.foam.templates"]
    assert not subprocess.run(program, env=bare, capture_output=True, timeout=120, check=True).stderr
