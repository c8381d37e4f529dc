import json
import os
import shutil
import subprocess
import sys

import numpy as np

from foamrl.config import CASES
from foamrl.foam.code import PACKAGE, sources
from foamrl.systems.flow import CODE

PROGRAM = """
import json, sys, foamrl
from foamrl.systems.flow import FlowSystem
live = FlowSystem(foamrl.load_experiment(sys.argv[1]).system)
print(json.dumps([live.key, live.code, live.developed.folder.name, live.developed.case.folder.name]))
"""


def test_what_is_made_follows_the_code_and_the_key_does_not(box, tmp_path):
    box(spin_up=0.1)
    copy = shutil.copytree(PACKAGE, tmp_path / "foamrl")
    if not CASES.is_relative_to(PACKAGE):
        (tmp_path / "cases").symlink_to(CASES)

    def marks(edited):
        with (copy / edited).open("a") as file:
            file.write("# An edit.\n")
        command, environment = [sys.executable, "-c", PROGRAM, "box.toml"], {**os.environ, "PYTHONPATH": "."}
        return np.array(json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment)))

    first, spin_up, case = map(marks, ["foam/guesses.py", "foam/shedding.py", "foam/survey.py"])
    assert list(first != spin_up) == [False, True, True, False]
    assert list(spin_up != case) == [False, True, True, True]


def test_the_plugin_counts_as_code_of_flows_and_the_readers_do_not():
    assert "foam/bridge.C" in set(sources(*CODE)) & set(sources("foam/developed.py"))
    assert "foam/bridge.C" not in sources("foam/case.py")
    assert not {"foam/guesses.py", "foam/text_output.py", "foam/written_fields.py"} & set(sources(*CODE))
