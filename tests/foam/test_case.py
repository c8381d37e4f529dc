import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foamrl import SolverError, load_experiment
from foamrl.foam.case import build_mesh, render_case, restore, write_files
from foamrl.foam.coefficients import read_coefficients
from foamrl.foam.developed import develop
from foamrl.foam.installation import openfoam
from foamrl.foam.shedding import cycles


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


def test_a_failed_blockmesh_is_an_error_and_leaves_no_old_mesh(coarse, tmp_path):
    write_files(tmp_path, render_case(coarse.system))
    build_mesh(openfoam(), tmp_path)
    dictionary = tmp_path / "system/blockMeshDict"
    dictionary.write_text(dictionary.read_text().replace("blocks", "blokes"))
    with pytest.raises(SolverError, match=r"(?s)blockMesh failed.*FOAM FATAL"):
        build_mesh(openfoam(), tmp_path)
    assert not (tmp_path / "constant/polyMesh").exists()


def test_a_start_without_the_previous_step_is_an_error(coarse, tmp_path):
    source = develop(openfoam(), coarse.system).folder
    state = shutil.copytree(source / "start-0", tmp_path / "state", ignore=shutil.ignore_patterns("phi_0"))
    with pytest.raises(SolverError, match="lacks phi_0"):
        restore(tmp_path / "case", coarse.system, source / "polyMesh", state)


@given(st.permutations(["Cd", "Cl", "CmPitch", "Cd(f)"]), st.integers(1, 5))
def test_coefficients_come_by_name_from_the_newest_file(tmp_path_factory, names, rows):
    case = tmp_path_factory.mktemp("case")
    table = np.arange(rows * 5.0).reshape(rows, 5)
    header = "# Force coefficients\n# CofR : (0 0 0)\n#\n# Time   \t" + "\t".join(names) + "\n"
    text = header + "\n".join("\t".join(map(str, row)) for row in table)
    output = "postProcessing/forces/0/coefficient"
    write_files(case, {f"{output}.dat": header + "9 9 9 9 9", f"{output}_0.dat": text})
    os.utime(case / f"{output}.dat", (0, 0))
    assert np.array_equal(read_coefficients(case)["Cl"], table[:, 1 + names.index("Cl")])


def test_cycles_are_measured_between_samples():
    time = np.arange(0, 3, 0.005)
    found = cycles(time, 3 + np.cos(4 * np.pi * time / 0.337), 2 * np.sin(2 * np.pi * time / 0.337))
    assert found.period == pytest.approx(0.337, rel=1e-4)
    assert found.cd_mean == pytest.approx(3, rel=1e-4)
    assert found.cl_rms == pytest.approx(2**0.5, rel=1e-3)
