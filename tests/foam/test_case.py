import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from foamrl import SolverError, load_experiment
from foamrl.foam.bridge import Bridge
from foamrl.foam.case import prepare
from foamrl.foam.developed import develop
from foamrl.foam.installation import openfoam
from foamrl.foam.shedding import cycles
from foamrl.foam.templates import build_mesh, render_case, write_files


def developed(**system):
    return develop(openfoam(), load_experiment("cylinder", {"system": system}).system)


def test_the_default_and_fine_meshes_agree_with_featflow():
    def errors(mesh):
        found = developed(mesh=mesh).spin_up
        return abs(np.array([found.cd_max / 3.2274, found.strouhal / 0.3019, found.cl_max / 0.9866]) - 1)

    with ThreadPoolExecutor(2) as pool:
        default, fine = pool.map(errors, ["default", "fine"])
    assert (default < [0.01, 0.03, 0.06]).all()
    assert (fine < [0.01, 0.015, 0.05]).all()
    assert (fine < default).all()


def test_the_steady_flow_at_re_20_has_the_published_drag():
    found = developed(reynolds=20).spin_up
    assert found.strouhal is None
    assert found.cd_max == pytest.approx(5.5795, rel=0.01)


def test_the_cache_follows_what_affects_the_flow_and_nothing_else():
    folder = developed(mesh="coarse").folder
    assert developed(mesh="coarse", probes=[[1, 0.2]], action_limit=2, control_interval=0.02).folder == folder
    assert developed(mesh="coarse", reynolds=120).folder != folder
    assert developed(mesh="coarse", max_time_step=0.004).folder != folder


def test_named_meshes_follow_re_and_a_factor_does_not(caplog):
    def cells(mesh, reynolds):
        flow = load_experiment("cylinder", {"system": {"mesh": mesh, "reynolds": reynolds}}).system
        return prepare(openfoam(), flow).survey.cells

    caplog.set_level("INFO", "foamrl")
    assert cells("default", 150) == cells(1, 600) == 4128 and not caplog.text
    # At four times Re the boundary layer is half as thick.
    assert cells("default", 600) == 4 * 4128 and "system.mesh = 2" in caplog.text


def test_a_failed_blockmesh_is_an_error_and_leaves_no_old_mesh(coarse, tmp_path):
    write_files(tmp_path, render_case(coarse.system))
    build_mesh(openfoam(), tmp_path)
    dictionary = tmp_path / "system/blockMeshDict"
    dictionary.write_text(dictionary.read_text().replace("blocks", "blokes"))
    with pytest.raises(SolverError, match=r"(?s)blockMesh failed.*FOAM FATAL"):
        build_mesh(openfoam(), tmp_path)
    assert not (tmp_path / "constant/polyMesh").exists()


def test_a_start_without_the_previous_step_is_an_error(tmp_path):
    source = developed(mesh="coarse")
    shutil.copytree(source.folder / "start-0", tmp_path / "start-0", ignore=shutil.ignore_patterns("phi_0"))
    with pytest.raises(SolverError, match="lacks phi_0"):
        replace(source, folder=tmp_path).state(0)


@pytest.mark.parametrize(
    ("name", "patch", "box"),
    [
        ("square", "square", [(5, 9), (6, 10)]),
        ("square-long", "inlet", [(-5, 0), (-5, 20)]),
        ("pinball", "front", [(-1.799, -0.5), (-0.799, 0.5)]),
        ("pinball", "top", [(-0.5, 0.25), (0.5, 1.25)]),
    ],
)
def test_the_built_in_meshes_have_their_stated_geometry(name, patch, box):
    survey = prepare(openfoam(), load_experiment(name, quick=True).system).survey
    assert np.array(survey.patches[patch].box)[:, :2] == pytest.approx(np.array(box), abs=5e-3)


def test_cycles_are_measured_between_samples():
    time = np.arange(0, 3, 0.005)
    found = cycles(time, 3 + np.cos(4 * np.pi * time / 0.337), 2 * np.sin(2 * np.pi * time / 0.337))
    assert found.period == pytest.approx(0.337, rel=1e-4)
    assert found.cd_mean == pytest.approx(3, rel=1e-4)
    assert found.cl_rms == pytest.approx(2**0.5, rel=1e-3)


@pytest.mark.parametrize("name", ["5.9", "5.899999999999382", "0.0012999999999994"])
def test_a_start_is_found_however_long_its_name(coarse, tmp_path, name):
    source = developed(mesh="coarse")
    state = shutil.copytree(source.state(0), tmp_path / name, ignore=shutil.ignore_patterns("time"))
    source.case.stage(work := tmp_path / "case", coarse.system, state)
    with Bridge(openfoam(), work, coarse.system, source.case.survey, 0.04) as solver:
        assert solver.advance().time == pytest.approx(float(name) + 0.04)
