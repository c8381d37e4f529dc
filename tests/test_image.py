"""What can be checked of the image without building it. `scripts/test-compose` builds it."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DOCKERFILE, COMPOSE = ((ROOT / name).read_text() for name in ("Dockerfile", "compose.yaml"))
RUNS = re.findall(r"^RUN (.*)", DOCKERFILE.replace("\\\n", ""), re.MULTILINE)
COMMANDS = [command.strip() for run in RUNS for command in run.split("&&")]


def write_wheel(folder, name, version, *lines):
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *lines]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join(metadata))
        wheel.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")


def test_compose_and_a_plain_build_have_the_same_defaults_and_the_platform_of_openfoam():
    arguments = dict(re.findall(r"^ARG (\w+)=(\S+)", DOCKERFILE, re.MULTILINE))
    assert dict(re.findall(r"^ {8}(\w+): \$\{FOAMRL_\w+:-(\S+)\}", COMPOSE, re.MULTILINE)) == arguments != {}
    assert re.findall(r"^FROM (\S+)", DOCKERFILE, re.MULTILINE) == ["--platform=linux/amd64"]
    assert re.findall(r"^ {4}platform: (\S+)", COMPOSE, re.MULTILINE) == ["linux/amd64"]


def test_torch_installs_from_an_index_that_has_its_dependencies_in_old_versions_or_not_at_all(tmp_path):
    version = re.search(r"^torch==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1] + "+cpu"
    write_wheel(tmp_path, "torch", version, "Requires-Dist: typing-extensions>=4.10", "Requires-Dist: sympy")
    write_wheel(tmp_path, "typing_extensions", "4.4.0")
    (command,) = (command for command in COMMANDS if "$TORCH_INDEX" in command)
    command = command.replace("/opt/foamrl/source", "$SOURCE").replace("pip", '"$PYTHON" -m pip', 1)
    serve = [sys.executable, ROOT / "docker" / "torch_index.py", tmp_path]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            places = {
                "TORCH_INDEX": server.stdout.readline().strip(),
                "PYTHON": sys.executable,
                "SOURCE": ".",
            }
            done = subprocess.run(
                f"{command} --dry-run --ignore-installed --disable-pip-version-check --no-cache-dir",
                shell=True,
                cwd=ROOT,
                env={**places, "PIP_CONFIG_FILE": os.devnull},
                capture_output=True,
                text=True,
                timeout=120,
            )
        finally:
            server.kill()
    assert f"Would install torch-{version}\n" in done.stdout, done.stderr


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("useradd"), reason="needs root and useradd")
@pytest.mark.parametrize("taken", [False, True])
def test_the_user_is_1000_whether_or_not_the_base_has_such_a_user(tmp_path, taken):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc" / "passwd").write_text("ubuntu:x:1000:1000::/home/ubuntu:/bin/bash\n" * taken)
    (tmp_path / "etc" / "group").write_text("ubuntu:x:1000:\n" * taken)
    for program, *arguments in map(str.split, COMMANDS):
        if program in ("groupadd", "useradd"):
            subprocess.run([program, "--prefix", tmp_path, *arguments], check=True, timeout=60)
    assert re.search(r"^foamrl:[^:]*:1000:1000:", (tmp_path / "etc" / "passwd").read_text(), re.MULTILINE)
