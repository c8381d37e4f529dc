import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from foamrl import SolverError
from foamrl.commands.doctor import examine
from foamrl.foam.installation import failure, find_openfoam, openfoam, own_prefix
from foamrl.foam.plugin import build_plugin


def test_an_active_installation_is_used(monkeypatch, tmp_path):
    installed = openfoam()
    monkeypatch.setenv("FOAMRL_CACHE", str(tmp_path))
    monkeypatch.delenv("WM_PROJECT_DIR", raising=False)
    assert find_openfoam() is None
    monkeypatch.setattr(os, "environ", dict(installed.environment, FOAMRL_CACHE=str(tmp_path)))
    assert find_openfoam().root == installed.root


def test_concurrent_starts_compile_the_bridge_once(monkeypatch, tmp_path, caplog):
    foam = openfoam()
    monkeypatch.setenv("FOAMRL_CACHE", str(tmp_path))
    with caplog.at_level("INFO"), ThreadPoolExecutor(3) as pool:
        (library,) = set(pool.map(build_plugin, [foam] * 3))
    assert library.read_bytes().startswith(b"\x7fELF")
    assert caplog.text.count("Compiling") == 1


def test_a_program_that_overruns_is_ended(tmp_path):
    with pytest.raises(SolverError, match="did not finish"):
        openfoam().run(tmp_path, "sleep", "100", seconds=0.1)


def activate(monkeypatch, root, release):
    """The real solver, under another release's number."""
    foam = openfoam()
    (root / "pimpleFoam").write_text(
        f'#!/bin/sh\nexport WM_PROJECT_DIR="{foam.root}"\n'
        f'"{foam.find("pimpleFoam")}" "$@" | sed s/{foam.api}/{release}/g\n'
    )
    (root / "pimpleFoam").chmod(0o700)
    monkeypatch.setenv("WM_PROJECT_DIR", str(root))
    monkeypatch.setenv("PATH", f"{root}:{os.environ['PATH']}")


@pytest.mark.parametrize(("release", "used"), [("2206", False), ("2212", False), ("2306", True)])
def test_a_release_before_2306_is_passed_over_and_doctor_says_so(monkeypatch, tmp_path, release, used):
    activate(monkeypatch, tmp_path, release)
    assert find_openfoam().root == (tmp_path if used else own_prefix())
    said = " ".join(finding.found for finding in examine())
    assert (f"v{release} in {tmp_path} is older than v2306, and is not used" in said) != used


def test_another_architecture_is_named_before_any_download(monkeypatch, tmp_path):
    monkeypatch.setenv("FOAMRL_TOOLS", str(tmp_path))
    monkeypatch.delenv("WM_PROJECT_DIR", raising=False)
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    with pytest.raises(SolverError, match=r"this is Linux on aarch64.*linux/amd64") as error:
        openfoam.__wrapped__()
    assert "network" not in str(error.value) and not list(tmp_path.iterdir())
    assert any(finding.problem and "aarch64" in finding.advice for finding in examine())


ON_A_SMALL_DISK = """
import shutil
from foamrl import FoamrlError
from foamrl.foam.installation import openfoam
from foamrl.storage import scratch_folder, temporary_folder

foam = openfoam()
cavity = foam.root / "tutorials/incompressible/icoFoam/cavity/cavity"

def python_writes(work):
    (work / "big").write_bytes(bytes(2**21))

def python_copies(work):
    shutil.copytree(foam.root / "tutorials/resources", work / "copy")

def openfoam_writes(work):
    shutil.copytree(cavity, work, dirs_exist_ok=True)
    mesh = work / "system/blockMeshDict"
    mesh.write_text(mesh.read_text().replace("(20 20 1)", "(100 100 1)"))
    foam.run(work, "blockMesh")

def report(act):
    try:
        with scratch_folder() as work:
            act(work)
    except FoamrlError as error:
        print(error)

for act in (python_writes, python_copies, openfoam_writes):
    report(act)
(temporary_folder() / "filler").write_bytes(bytes(2**20))
report(print)
"""


def test_a_full_temporary_folder_is_named_whoever_meets_it(tmp_path):
    mount = 'mount -t tmpfs -o size=1m tmpfs "$1" && TMPDIR="$1" exec "$2" -c "$3"'
    command = ["unshare", "-rm", "sh", "-c", mount, "sh", tmp_path, sys.executable, ON_A_SMALL_DISK]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    advice = f"{tmp_path} is full. Free some space there, or set TMPDIR to a folder with more room."
    assert done.stdout.splitlines() == [advice, advice, f"blockMesh could not write: {advice}", advice], (
        done.stderr
    )


def test_a_floating_point_exception_is_shown_without_stack_frames(tmp_path):
    case = shutil.copytree(
        openfoam().root / "tutorials/incompressible/icoFoam/cavity/cavity", tmp_path / "case"
    )
    (case / "0/U").write_text((case / "0/U").read_text().replace("(1 0 0)", "(1e200 0 0)"))
    openfoam().run(case, "blockMesh")
    with pytest.raises(SolverError, match="Floating point") as error:
        openfoam().run(case, "icoFoam")
    assert "sigFpe::sigHandler" in (case / "log.icoFoam").read_text()
    assert "Courant Number" in str(error.value)
    assert not re.search(r"Foam::|\.so|#\d|stack trace|\?\?", str(error.value))


def test_the_frames_of_several_ranks_are_left_out_and_a_log_may_be_missing(tmp_path):
    assert "Its log is empty" in str(failure(tmp_path, "icoFoam", "failed"))
    (tmp_path / "log.icoFoam").write_text(
        "Time = 2\n[1] #0  Foam::error::printStack(Foam::Ostream&) at ??:?\n[1] #1  ?\n in /lib/libc.so.6\n"
        "[0] \n[node:12] [ 0] /lib/libc.so.6(+0x3c050)[0x7f01]\n at ??:?\n"
    )
    assert str(failure(tmp_path, "icoFoam", "failed")).splitlines()[1:] == ["    Time = 2"]
