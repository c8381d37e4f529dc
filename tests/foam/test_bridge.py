import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from foamrl import DivergedError, InputError, SolverError, load_experiment, make_env
from foamrl.data.excitation import Sinusoid
from foamrl.foam.bridge import Bridge
from foamrl.foam.case import append
from foamrl.foam.developed import develop
from foamrl.foam.installation import openfoam
from foamrl.systems.environments import open_system
from foamrl.systems.rollout import Playback, rollout

REST = np.zeros(1, np.float32)


@pytest.fixture
def developed(coarse):
    return develop(openfoam(), coarse.system)


@pytest.fixture
def case(coarse, developed, tmp_path):
    developed.case.stage(tmp_path, coarse.system, developed.state(0))
    return tmp_path


@pytest.fixture
def start(coarse, developed):
    return lambda case: Bridge(openfoam(), case, coarse.system, developed.case.survey, 0.04)


def test_stock_pimplefoam_replays_the_kept_case(coarse, kept_case, coefficients, tmp_path):
    kept, episode, flow = shutil.copytree(kept_case[0], tmp_path / "kept"), kept_case[1], coarse.system
    times = sorted(float(path.parent.name) for path in kept.glob("*/U"))
    assert np.array(times) - times[0] == pytest.approx(episode.time)
    stock_files = (kept / "system/controlDict").read_text() + (kept / "constant/action0").read_text()
    assert "foamrl" not in stock_files and "bridge" not in stock_files

    shutil.rmtree(kept / "postProcessing")
    openfoam().run(kept, "pimpleFoam")
    stock = coefficients(kept)
    every = round(flow.control_interval / flow.time_step)
    assert stock["Time"][every - 1 :: every] - times[0] == pytest.approx(episode.time[1:])
    assert stock["Cd"][every - 1 :: every] == pytest.approx(episode.quantity("cd"), abs=1e-5)
    assert stock["Cl"][every - 1 :: every] == pytest.approx(episode.quantity("cl"), abs=1e-5)
    probes = np.loadtxt(next(kept.glob("postProcessing/probes/*/p")))[every - 1 :: every, 1:]
    assert probes == pytest.approx(episode.sensors[1:], abs=1e-5)
    # forceCoeffs takes its pitch axis as lift x drag, which is -z, so it gives the torque that drives.
    power = (
        stock["CmPitch"][every - 1 :: every] * episode.actions[:, 0] * flow.action_limit * flow.body.length
    )
    assert power.clip(0) == pytest.approx(episode.quantity("power"), abs=1e-5)
    assert power.mean() > 0


def test_a_restart_continues_exactly(coarse, developed, case, start, tmp_path_factory):
    def lifts(solver):
        return [solver.advance(np.array([2.0])).quantities[1] for _ in range(5)]

    with start(case) as solver:
        solver.advance()
        solver.write()
        straight = lifts(solver)

    again = tmp_path_factory.mktemp("restart")
    developed.case.stage(again, coarse.system, max(case.glob("[0-9]*"), key=lambda path: float(path.name)))
    with start(again) as solver:
        assert lifts(solver) == pytest.approx(straight, abs=1e-9)


def test_two_ranks_give_the_serial_readings(coarse, developed, tmp_path):
    def readings(ranks):
        flow, case = coarse.system.model_copy(update={"ranks": ranks}), tmp_path / str(ranks)
        developed.case.stage(case, flow, developed.state(0))
        # The linear solvers take other paths on two ranks, so the runs agree only as far as those converge.
        tight = "".join(f"{name} {{ tolerance 1e-10; relTol 0; }}" for name in ("p", "pFinal", "U", "UFinal"))
        append(case / "system/fvSolution", f"solvers {{ {tight} }}")
        with Bridge(openfoam(), case, flow, developed.case.survey, 0.04) as solver:
            return [solver.advance(np.array([omega])) for omega in (5.0, -5.0, 2.0)][-1]

    serial, parallel = readings(1), readings(2)
    assert "nProcs : 2" in (tmp_path / "2/log.pimpleFoam").read_text()
    for name in ("quantities", "sensors", "snapshot"):
        assert getattr(parallel, name) == pytest.approx(getattr(serial, name), abs=1e-6)


def test_two_ranks_keep_a_whole_case_and_leave_no_process(coarse, alive, wait_until, tmp_path):
    flow = coarse.system.model_copy(update={"ranks": 2})
    with open_system(flow).environment(coarse.objective, 3, tmp_path / "kept") as env:
        rollout(env, Sinusoid(env.system, 1.0, 3.0), seed=0)
    assert len(list(tmp_path.glob("kept/*/U"))) == 4

    with make_env(coarse, ranks=2) as env:
        env.reset(seed=0)
        places = [
            path for path in Path("/proc").glob("[0-9]*/cwd") if os.path.realpath(path) == str(env._work)
        ]
        assert len(places) >= 3
        env.abort()
        wait_until(lambda: not any(alive(path.parent.name) for path in places), 10)


def test_linked_jets_wall_sensors_and_named_forces(tmp_path):
    jet = {"patch": "topJet", "at": [[0.2, 0.25]], "field": "U", "components": ["y"]}
    sensors = [jet, {**jet, "patch": "bottomJet", "at": [[0.2, 0.15]]}]
    forces = {"wall": ["cylinder"], "slots": ["topJet", "bottomJet"]}
    with make_env("cylinder-jets", {"system.forces": forces}, mesh="coarse", sensors=sensors) as env:
        env.reset(seed=0)
        observation, _, _, _, info = env.step(REST + 1)
    # 0.01 a unit of depth through 10 degrees of a circle of radius 0.05. Both flows go upwards.
    assert observation[12:] == pytest.approx([0.01 / (0.05 * np.radians(10))] * 2, rel=5e-3)
    assert info["wall_cl"] + info["slots_cl"] == pytest.approx(info["cl"])
    assert abs(info["slots_cl"]) > 0.01 and info["power"] > 0


def test_a_normal_velocity_blows_into_the_fluid_and_replays(coarse, coefficients, tmp_path):
    wall = {"patch": "cylinder", "at": [[0.25, 0.2]], "field": "U"}
    changes = {
        "actuators": [{"kind": "normal", "limit": 0.05}],
        "sensors": [wall],
        "probes": [],
        "spin_up": 2,
    }
    flow = load_experiment(coarse, {"system": changes}).system
    with open_system(flow).environment(coarse.objective, 3, tmp_path / "kept") as env:
        episode = rollout(env, Playback(np.array([[1.0], [0], [-1]])), seed=0)
    assert episode.sensors[1:, 0] == pytest.approx([0.05, 0, -0.05], abs=1e-4)
    openfoam().run(tmp_path / "kept", "pimpleFoam")
    assert coefficients(tmp_path / "kept")["Cd"][-1] == pytest.approx(episode.quantity("cd")[-1], abs=1e-5)


def test_the_snapshot_agrees_with_probes_and_inlet(coarse):
    window = {"x": [0.001, 0.601], "y": [0.005, 0.405], "points": [7, 5]}
    with make_env(coarse, probes=[[0.401, 0.105]], snapshot=window) as env:
        observation, info = env.reset(seed=0)
    u, _, p = info["field"]
    assert p[1, 4] == pytest.approx(observation[0], abs=1e-6)
    assert u[2, 0] == pytest.approx(1.5, abs=0.03)
    assert not info["field"][:, 2, 2].any()


@pytest.mark.parametrize(
    ("key", "value", "error", "cause"),
    [
        ("probes", [[0.3, 0.2], [3, 0.2]], InputError, r"outside the mesh: probe 1 at \[3.0, 0.2\]"),
        ("probes", [[0.2, 0.2]], InputError, "outside the mesh: probe 0"),
        ("snapshot.x", [5, 6], InputError, "window lies outside"),
        ("probe_field", "T", SolverError, "no field T"),
        ("body.patches", ["cylindre"], InputError, r"patch cylindre.*cylinder"),
        ("sensors", [{"patch": "cylinder", "at": [[0.5, 0.2]]}], InputError, "not on the patch cylinder"),
        ("sensors", [{"components": ["x"], "at": [[0.5, 0.2]]}], InputError, "p is a scalar"),
        ("actuators", [{"patch": "sides"}], InputError, "system.actuators.*patch sides"),
        ("case", "sphere", InputError, "no built-in case"),
    ],
)
def test_what_openfoam_would_pass_over_is_an_error(coarse, key, value, error, cause):
    with pytest.raises(error, match=cause), make_env(coarse, {f"system.{key}": value}) as env:
        env.reset()


@pytest.mark.parametrize(
    ("entry", "cause"), [("type nonsense;", "nonsense"), ("type absent; libs (missingLibrary);", "absent")]
)
def test_a_function_object_that_does_not_load_is_an_error(start, case, entry, cause):
    control = case / "system/controlDict"
    control.write_text(
        control.read_text().replace('#include "bridge"', f'extra {{ {entry} }}\n#include "bridge"')
    )
    with pytest.raises(SolverError, match=cause):
        start(case)


def test_a_plugin_that_does_not_load_is_an_error(start, case, monkeypatch):
    monkeypatch.setattr("foamrl.foam.bridge.build_plugin", lambda foam: case / "libmissing.so")
    with pytest.raises(SolverError, match="foamrlAction"):
        start(case)


def test_divergence_is_an_error(coarse, alive):
    with make_env(coarse, action_limit=1e5) as env:
        env.reset(seed=0)
        pid = env.solver.process.pid
        with pytest.raises(DivergedError, match=r"(?s)diverged.*Its log ends"):
            for _ in range(50):
                env.step(REST + 1)
    assert not alive(pid)


@pytest.mark.parametrize(("number", "cause"), [(signal.SIGKILL, "was killed"), (signal.SIGSTOP, "stalled")])
def test_a_dead_or_stalled_solver_is_an_error_and_reset_recovers(coarse, alive, number, cause):
    with make_env(coarse, stall_seconds=2) as env:
        first, _ = env.reset(seed=0)
        env.step(REST)
        pid = env.solver.process.pid
        os.kill(pid, number)
        with pytest.raises(SolverError, match=f"(?s){cause}.*Time = "):
            env.step(REST)
        assert not alive(pid)
        assert np.array_equal(env.reset(seed=0)[0], first)


def test_a_busy_solver_ends_when_python_is_killed(coarse, tmp_path, alive, wait_until):
    program = (
        "import foamrl\n"
        "from foamrl.systems.flow import FlowSystem\n"
        "quick = foamrl.load_experiment('cylinder', quick=True)\n"
        "env = FlowSystem(quick.system.model_copy(update={'control_interval': 1000.0}))\n"
        "env = env.environment(quick.objective, 1)\n"
        "env.reset()\n"
        "print(env.solver.process.pid, flush=True)\n"
        "env.step([0.0])\n"
    )
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, env=environment) as python:
        try:
            pid = int(python.stdout.readline())
            wait_until(lambda: b"ExecutionTime" in next(tmp_path.glob("*/case/log.pimpleFoam")).read_bytes())
        finally:
            python.kill()
    wait_until(lambda: not alive(pid), 5)

    # The next process to need scratch space clears away what that one left.
    assert list(tmp_path.iterdir())
    program = "from foamrl.storage import scratch_folder\nwith scratch_folder(): pass"
    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=60)
    assert not list(tmp_path.iterdir())
