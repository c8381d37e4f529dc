import ctypes
import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
from safetensors import safe_open

import foamrl
from foamrl.commands.exports import export
from foamrl.config import learning
from foamrl.control.c_export import c_source
from foamrl.control.controller import Controller, ControllerLayout
from foamrl.data.histories import write_histories
from foamrl.foam import text_output
from foamrl.foam.installation import openfoam
from foamrl.runs.folder import RunFolder
from foamrl.systems.spec import Action, BaseFlow, Mirror, Reflection, Signal


def compiled(file, controller):
    """A function like `controller.act` that also gives the actuators' values."""
    strict = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2", "-nostdlib", "-ffreestanding"
    openfoam().run(file.parent, "gcc", *strict, "-shared", "-fPIC", file.name, "-o", "c.so")
    library, memory = ctypes.CDLL(file.with_name("c.so")), np.ones(controller.blank().numel(), np.float32)
    library.foamrl_reset(memory.ctypes)

    def act(observation):
        action, actuator = np.zeros((2, len(controller.spec.actions)), np.float32)
        library.foamrl_step(np.float32(observation).ctypes, memory.ctypes, action.ctypes, actuator.ctypes)
        return action, actuator

    return act


def test_the_c_controller_is_the_python_one_in_closed_loop(finished_run, tmp_path):
    list(export(finished_run, c=tmp_path / "controller.c"))
    act = compiled(tmp_path / "controller.c", controller := foamrl.load_controller(finished_run))
    with foamrl.make_env(finished_run) as env:
        observation, _ = env.reset(seed=0)
        for _ in range(40):
            action, actuator = act(observation)
            assert action == pytest.approx(controller.act(observation), abs=1e-5)
            assert actuator == pytest.approx(5 * action, abs=1e-6)
            observation = env.step(action)[0]
    assert abs(action).max() > 1e-3


SAME, SWAPPED = Reflection(sources=(0, 1), signs=(1, -1)), Reflection(sources=(2, 1, 0), signs=(1, -1, 1))
KINDS = {
    "symmetric": ({"symmetric": True, "reach": (0.5, 0.5)}, {}),
    "model-free": (
        {"latent": None, "activation": "relu", "squash": False},
        {"signals": (Signal(name="s", period=1),)},
    ),
    "chosen": ({"observer": learning.Observer(history=1, probes=(2,), relative=False)}, {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_controller_compiles_whatever_its_names(kind, oscillator, tmp_path):
    layout, more = KINDS[kind]
    base = BaseFlow(time=0, mirror=Mirror(sensors=SWAPPED, actions=SAME, quantities=SAME))
    actions = (Action(name="*/ x??/", unit="\\", low=-1, high=3),) * 2
    spec = oscillator(0, 2).spec.model_copy(update={"actions": actions, "base": base, **more})
    usual = {"observer": learning.Observer(), "latent": 4, "hidden": (8,), "activation": "silu"}
    controller = Controller(ControllerLayout(spec=spec, **usual | layout))
    for weights in controller.parameters():
        weights += 0.1 * torch.randn(weights.shape, generator=torch.Generator().manual_seed(0))
    (file := tmp_path / "controller.c").write_text(c_source(controller, ["a\nb /* c"]))
    act = compiled(file, controller)
    for observation in np.random.default_rng(0).normal(0, 2, (30, 3 + len(spec.signals))):
        action, actuator = act(observation)
        assert action == pytest.approx(controller.act(observation), abs=1e-5)
        assert actuator == pytest.approx(1 + 2 * action, abs=1e-6)


@pytest.mark.parametrize(("ranks", "tolerance"), [(1, 1e-4), (2, 2e-3)])
def test_the_exported_case_repeats_the_validation_alone(finished_run, tmp_path, ranks, tolerance):
    list(export(finished_run, case=tmp_path / "made"))
    case, run = shutil.move(tmp_path / "made", tmp_path / "moved"), RunFolder(finished_run)
    assert not [path for path in case.rglob("*") if path.is_symlink()]
    if ranks > 1:
        openfoam().run(case, "decomposePar")
    with openfoam().start(case, "pimpleFoam", ranks=ranks) as solver:
        try:
            assert solver.wait(120) == 0
        except subprocess.TimeoutExpired:
            solver.kill()
            raise
    time, cd = text_output.read_columns(text_output.output_files(case)["forces/coefficient"], ["Cd"]).T
    (episode,) = run.load(run.results()["controlled"]["files"][:1])
    at = time[-1] - episode.duration + episode.time[1:]
    errors = np.interp(at, time, cd) - episode.quantity("cd")
    # Rounding in an action can change the pressure solver's count of iterations, and so one step's force.
    assert abs(errors.mean()) < tolerance and abs(errors).max() < 20 * tolerance
    with pytest.raises(foamrl.InputError, match="exists already"):
        list(export(finished_run, case=case))


def origin(controller):
    return json.loads(safe_open(controller, "np").metadata()["foamrl"])["origin"]


def test_a_rig_goes_from_a_proposal_through_logs_to_a_better_informed_controller(finished_run, tmp_path, cli):
    (tmp_path / "rig.toml").write_text(
        'base = "cylinder"\nhardware.rate_limit = 6\n[system]\nsources = "log*.csv"\n'
        "control_interval = 0.04\nperiod = 0.34\nactions.omega = [-5, 5]\n"
        'quantities = { cd = "cd", cl = "cl" }'
    )
    assert cli("excite", "rig.toml", "--duration", 20).returncode == 0
    time, omega = np.loadtxt(tmp_path / "excitation.csv", delimiter=",", skiprows=1).T
    assert (time[-1], omega[0]) == (20, 0) and 0.9 < abs(np.diff(omega)).max() / (5 * 6 * 0.04) < 1 + 1e-6
    assert 2 < abs(np.fft.rfft(omega))[20:].argmax() / 20 + 1 < 4.5

    run, files = RunFolder(finished_run), []
    for number, file in enumerate((run.ledger.data.episodes[0], run.results()["controlled"]["files"][0])):
        list(export(finished_run / file, csv=tmp_path / f"log{number}.csv"))
        results = foamrl.run(tmp_path / "rig.toml", tmp_path / "run", quick=True)
        files.append(results["controller"]["file"])
    (read,), (episode,) = RunFolder(tmp_path / "run").load([results["training"][1]["file"]]), run.load([file])
    assert read.sensors == pytest.approx(episode.sensors) and read.actions == pytest.approx(episode.actions)
    assert cli("train", "run", "--set", "seed=1").returncode == 0
    files.append(RunFolder(tmp_path / "run").controller().policy.file)
    assert [origin(tmp_path / "run" / file)["lesson"]["refining"] for file in files] == [False, True, True]


def test_a_controller_from_more_logs_of_what_is_no_wake_goes_on_from_the_last(oscillator, tmp_path):
    (tmp_path / "rig.toml").write_text(
        'objective.linear.energy = 1\n[system]\nsources = "log*.csv"\ncontrol_interval = 0.1\n'
        'actions.force = [-1, 1]\nquantities.energy = "cd"\nsensors = ["s*"]'
    )
    files = []
    for number in range(2):
        write_histories(oscillator(number), tmp_path / f"log{number}.csv")
        files.append(foamrl.run(tmp_path / "rig.toml", tmp_path / "run", quick=True)["controller"]["file"])
    assert [origin(tmp_path / "run" / file)["start"] for file in files] == [None, files[0]]
