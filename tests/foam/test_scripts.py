"""A case's own meshing script, under each means of confining it."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from foamrl import InputError
from foamrl.foam import confinement, own_case
from foamrl.foam.installation import openfoam

RUN_FUNCTIONS = ". ${WM_PROJECT_DIR:?}/bin/tools/RunFunctions\n"
HEADER = "FoamFile { format ascii; class dictionary; object d; }\n"


@pytest.fixture(params=confinement.MEANS)
def means(request, monkeypatch):
    monkeypatch.setattr(confinement, "MEANS", (request.param,))


@pytest.fixture
def case(tmp_path):
    folder = tmp_path / "home" / "my cavity"
    shutil.copytree(openfoam().root / "tutorials/incompressible/icoFoam/cavity/cavity", folder)
    for name in ("my cavity/postProcessing/forces", "my cavity/50/U", "other/results"):
        (folder.parent / name).parent.mkdir(exist_ok=True)
        (folder.parent / name).write_text("a month of work")
    return folder


def facts(folder):
    return {
        path: (path.is_file() and path.read_bytes(), path.lstat().st_mode, path.lstat().st_ctime_ns)
        for path in folder.rglob("*")
    }


def meshed(case, script):
    """The copy, once it is seen that nothing in or around the case has changed."""
    (case / "Allrun").write_text(f"#!/bin/sh\n{script}\n")
    before, copy = facts(case.parent), case.parent.with_name("copy")
    copy.mkdir()
    try:
        own_case.copy_inputs(case, "0", copy)
        own_case.complete(openfoam(), copy, "0")
    finally:
        assert facts(case.parent) == before
    return copy


def cells(copy):
    return int((copy / "constant/polyMesh/owner").read_text().partition("nCells:")[2].split()[0])


def test_a_script_that_goes_to_its_own_absolute_path_meshes_the_copy(case, means):
    script = f'cd "{case}" || exit\nrm -rf postProcessing 50\n'
    script += 'sed -i "s/20 20 1/5 5 1/" system/blockMeshDict\nblockMesh'
    assert cells(meshed(case, script)) == 25


def test_a_script_changes_nothing_outside_the_copy(case, means, monkeypatch, caplog):
    monkeypatch.setenv("HOME", str(case.parent))
    (case / "linked").symlink_to(case.parent / "other")
    (case.parent / "where").write_text(str(case))
    places = (f"{case.parent}/other", "../other", "$HOME/other", "linked", "made", '"$where"/50')
    attempts = """
        echo more >> @/results; truncate -s 0 @/results; chmod 000 @/results @/; chown 1 @/results
        touch @/results @/new; ln @/results hard && echo more >> hard; mkdir @/folder
        mv @/results @/moved; rm -rf @/*
    """
    start = f'[ "$HOME" = {case.parent} ] && where=$(cat ../where) && ln -s ~/other made || exit'
    copy = meshed(case, "\n".join([start, *(attempts.replace("@", place) for place in places), "blockMesh"]))
    assert cells(copy) == 400
    assert "kept from changing files outside" in caplog.text


def test_nothing_is_written_through_a_link_that_a_script_leaves(case, means):
    shutil.copytree(case / "0", case.parent / "fields")
    script = "blockMesh\nrm -r 0\nln -s ../fields 0\n"
    script += "ln -s ../other/results log.checkMesh\nln -s .. up\nchmod a-w system"
    copy = meshed(case, script)
    assert not any(path.is_symlink() for path in copy.rglob("*"))
    assert (copy / "0/U").read_bytes() == (case / "0/U").read_bytes()


def test_a_script_that_swaps_its_case_for_a_link_is_refused(case, means):
    (case.parent / "other/link").symlink_to("results")
    with pytest.raises(InputError, match="removed the case"):
        meshed(case, f'here=$PWD; cd ..; mv "$here" "$TMPDIR"; ln -s {case.parent}/other "$here"')


def test_no_process_outlives_a_script(case, means, wait_until):
    def left():
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cmdline").read_bytes().startswith(bytes(case)):
                    yield process

    linger = "bash -c 'touch started$0; exec -a \"$(cat ../name)\" sleep 100'"
    (case.parent / "name").write_text(str(case))
    copy = meshed(case, f"setsid {linger} 1 &\nnohup {linger} 2 &\nblockMesh\nicoFoam\nrm -r constant")
    assert cells(copy) == 400 and len(list(copy.glob("started*"))) == 2
    assert wait_until(lambda: not list(left()), 5)


def test_a_script_cannot_have_a_daemon_work_for_it(case, means, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind("socket")
        daemon.listen()
        ask = f"import os, socket; os.chdir('{tmp_path}'); socket.socket(socket.AF_UNIX).connect('socket')"
        copy = meshed(case, f'{sys.executable} -c "{ask}" 2> said\nblockMesh')
    assert "PermissionError" in (copy / "said").read_text()


def test_snappy_in_parallel_with_temporary_files_and_a_neighbour_works(case, means, tmp_path):
    (case.parent / "split").write_text(HEADER + "numberOfSubdomains 2; method simple; coeffs { n (2 1 1); }")
    (case / "system/snappyHexMeshDict").write_text(
        HEADER
        + """castellatedMesh true; snap false; addLayers false; mergeTolerance 1e-6;
        geometry { block { type box; min (0.04 0.04 -1); max (0.06 0.06 1); } }
        castellatedMeshControls {
            maxLocalCells 9999; maxGlobalCells 9999; minRefinementCells 0; nCellsBetweenLevels 1; features ();
            refinementSurfaces { block { level (0 0); } } resolveFeatureAngle 30; refinementRegions {}
            locationInMesh (0.011 0.011 0.004); allowFreeStandingZoneFaces true;
        }
        snapControls { nSmoothPatch 3; tolerance 2; nSolveIter 3; nRelaxIter 5; } addLayersControls {}
        meshQualityControls { #includeEtc "caseDicts/meshQualityDict" }
        """
    )
    (case / "0").rename(case / "0.orig")
    script = f"""set -e; cd "${{0%/*}}"; {RUN_FUNCTIONS}
        kept=$(mktemp); cp ../split $kept; cp $kept /tmp/foamrl-split.$$
        mv /tmp/foamrl-split.$$ system/decomposeParDict
        echo meshing > /dev/stderr
        sed -i 's/type empty/type patch/' system/blockMeshDict
        runApplication blockMesh; runApplication decomposePar
        runParallel snappyHexMesh -overwrite; runApplication reconstructParMesh -constant; rm -r processor*
        restore0Dir; runParallel $(getApplication); rm -r constant
    """
    assert cells(meshed(case, script)) == 400 - 16


@pytest.mark.parametrize("mesher", ["runApplication blockMesh", "blockMesh"])
def test_a_script_that_meshes_elsewhere_is_refused_not_replaced_by_blockmesh(case, means, mesher):
    shutil.copytree(case / "system", case.parent / "other/system")
    (case.parent / "other/constant/polyMesh").mkdir(parents=True)
    with pytest.raises(InputError, match=r"Mesh the case first"):
        meshed(case, f"{RUN_FUNCTIONS}(cd ../other && {mesher})\ntrue")


def test_a_step_that_landlock_leaves_unable_to_run_is_not_passed_over(case, monkeypatch):
    monkeypatch.setattr(confinement, "MEANS", ("landlock",))
    with pytest.raises(InputError, match=r"(?s)Mesh the case first.*\./refine"):
        meshed(case, "blockMesh\necho refineMesh -overwrite > refine\nchmod +x refine\n./refine\ntrue")


def test_where_nothing_confines_a_script_it_is_not_run(case, monkeypatch):
    monkeypatch.setattr(confinement, "MEANS", ())
    with pytest.raises(InputError, match=r"Allrun was not run.*Mesh the case first"):
        meshed(case, f'cd "{case}"\nrm -rf postProcessing 50\nblockMesh\nrefineMesh -overwrite')


def test_where_nothing_confines_a_script_plain_blockmesh_needs_none(case, monkeypatch):
    monkeypatch.setattr(confinement, "MEANS", ())
    script = f'cd "${{0%/*}}" || exit  # here\n{RUN_FUNCTIONS}'
    script += "runApplication blockMesh\nrunApplication icoFoam\nrm -r 0"
    assert cells(meshed(case, script)) == 400


@pytest.mark.parametrize("means", confinement.MEANS)
def test_confining_needs_no_privilege(case, tmp_path, means):
    (room := tmp_path / "room").mkdir()
    before = facts(case.parent)
    unprivileged = ["setpriv", "--bounding-set=-all,+setfcap"] if os.getuid() == 0 else []
    script = f"chmod 0 {case.parent}/other; rm -rf {case.parent}/other; echo done > made"
    command = [
        sys.executable,
        "-I",
        confinement.__file__,
        means,
        room,
        room,
        case,
        room / "stop",
        "sh",
        "-c",
        script,
    ]
    subprocess.run([*unprivileged, *command], check=True, timeout=60, start_new_session=True)
    assert facts(case.parent) == before and (room / "made").read_text() == "done\n"
