import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from foamrl import SolverError
from foamrl.foam.installation import find_openfoam, openfoam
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
