import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from foamrl import InputError, SolverError, make_env
from foamrl.data.excitation import Playback, excitation
from foamrl.foam.bridge import Bridge
from foamrl.foam.case import render_case, restore, write_files
from foamrl.foam.coefficients import read_coefficients
from foamrl.foam.developed import develop
from foamrl.foam.installation import openfoam
from foamrl.systems.flow import FlowEnv
from foamrl.systems.rollout import rollout

REST = np.zeros(1, np.float32)


@pytest.fixture
def case(coarse, tmp_path):
    write_files(tmp_path, render_case(coarse.system, coupled=True))
    develop(openfoam(), coarse.system).restore(tmp_path, coarse.system, 0)
    return tmp_path


def test_stock_pimplefoam_replays_the_kept_case(coarse, tmp_path):
    kept, flow = tmp_path / "kept", coarse.system
    with FlowEnv(flow, coarse.objective, 30, kept) as env:
        episode = rollout(env, Playback(excitation(np.random.default_rng(0), env.system, 30)), seed=0)
    assert (kept / "1.2" / "U").exists()
    assert "foamrl" not in (kept / "system/controlDict").read_text() + (kept / "constant/action0").read_text()

    shutil.rmtree(kept / "postProcessing")
    openfoam().run(kept, "pimpleFoam")
    stock = read_coefficients(kept)
    every = round(flow.control_interval / flow.time_step)
    assert stock["Time"][every - 1 :: every] == pytest.approx(episode.time[1:])
    assert stock["Cd"][every - 1 :: every] == pytest.approx(episode.quantity("cd"), abs=1e-5)
    assert stock["Cl"][every - 1 :: every] == pytest.approx(episode.quantity("cl"), abs=1e-5)
    probes = np.loadtxt(kept / "postProcessing/probes/0/p")[every - 1 :: every, 1:]
    assert probes == pytest.approx(episode.sensors[1:], abs=1e-5)
    # forceCoeffs takes its pitch axis as lift x drag, which is -z, so it gives the torque that drives.
    power = (
        stock["CmPitch"][every - 1 :: every] * episode.actions[:, 0] * flow.action_limit * flow.body.length
    )
    assert power == pytest.approx(episode.quantity("power"), abs=1e-5)
    assert power.mean() > 0


def test_a_restart_continues_exactly(coarse, case, tmp_path_factory):
    flow = coarse.system
    with Bridge(openfoam(), case, flow, flow.control_interval, snapshots=False) as solver:
        solver.advance(0)
        solver.write()
        straight = [solver.advance(2.0).cl for _ in range(5)]

    again = tmp_path_factory.mktemp("restart")
    write_files(again, render_case(flow, coupled=True))
    restore(again, flow, case / "constant/polyMesh", case / f"{flow.control_interval:g}")
    with Bridge(openfoam(), again, flow, flow.control_interval, snapshots=False) as solver:
        assert [solver.advance(2.0).cl for _ in range(5)] == pytest.approx(straight, abs=1e-9)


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
        ("body.patches", ["cylindre"], SolverError, r"no patch cylindre.*cylinder"),
        ("case", "sphere", InputError, "no built-in case"),
    ],
)
def test_what_openfoam_would_pass_over_is_an_error(coarse, key, value, error, cause):
    with pytest.raises(error, match=cause), make_env(coarse, {f"system.{key}": value}) as env:
        env.reset()


@pytest.mark.parametrize(
    ("entry", "cause"), [("type nonsense;", "nonsense"), ("type absent; libs (missingLibrary);", "absent")]
)
def test_a_function_object_that_does_not_load_is_an_error(coarse, case, entry, cause):
    control = case / "system/controlDict"
    control.write_text(
        control.read_text().replace('#include "bridge"', f'extra {{ {entry} }}\n#include "bridge"')
    )
    with pytest.raises(SolverError, match=cause):
        Bridge(openfoam(), case, coarse.system, 0.04, snapshots=False)


def test_a_plugin_that_does_not_load_is_an_error(coarse, case, monkeypatch):
    monkeypatch.setattr("foamrl.foam.bridge.build_plugin", lambda foam: case / "libmissing.so")
    with pytest.raises(SolverError, match="foamrlAction"):
        Bridge(openfoam(), case, coarse.system, 0.04, snapshots=False)


def test_divergence_is_an_error(coarse, alive):
    with make_env(coarse, action_limit=1e5) as env:
        env.reset(seed=0)
        pid = env.solver.process.pid
        with pytest.raises(SolverError, match=r"(?s)diverged.*Its log ends"):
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
        "from foamrl.systems.flow import FlowEnv\n"
        "quick = foamrl.load_experiment('cylinder', quick=True)\n"
        "env = FlowEnv(quick.system.model_copy(update={'control_interval': 1000.0}), quick.objective, 1)\n"
        "env.reset()\n"
        "print(env.solver.process.pid, flush=True)\n"
        "env.step([0.0])\n"
    )
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, env=environment) as python:
        try:
            pid = int(python.stdout.readline())
            wait_until(lambda: b"ExecutionTime" in next(tmp_path.glob("*/log.pimpleFoam")).read_bytes())
        finally:
            python.kill()
    wait_until(lambda: not alive(pid), 5)
