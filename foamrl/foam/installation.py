"""Find an active OpenFOAM.com, or install one from conda-forge, and run its programs."""

import json
import logging
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from foamrl.errors import SolverError
from foamrl.storage import (
    NO_ROOM,
    cache_folder,
    exclusive,
    is_full,
    no_room_in,
    temporary_folder,
    tools_folder,
    write_text,
)

log = logging.getLogger(__name__)

VERSION = "2412"
# The first release with every interface that the bridge uses.
OLDEST = "2306"
# In a copy of a user's case: the environment variables that it reads, as they were. Null is unset.
VARIABLES_FILE = "foamrl-environment.json"
# OpenFOAM's frames take several lines where it finds no source; glibc's and MPI's take one.
STACK_FRAME = re.compile(
    r"(\[[\w.:-]+\] ?)*\s*(#\d+\s|\[stack trace\]|={5,}\s*$"
    r"|(in|at) \S*(/|\?\?|:\d|\.so)\S*\s*$|in \"|\[ ?\d+\] /"
    r"|.*\[0x[0-9a-f]+\]\s*$|\d+ +0x[0-9a-f]+ |\d+ +/\S+\(|.*addr2line)"
)
SETUP_SECONDS = 3600
FOAM_VARIABLES = ("WM_", "FOAM_")
# conda-forge's programs look for the MPI build of Pstream under the first name, and else take the serial one.
# wmake, which compiles a case's own code, looks for the headers under the second.
LINKS = {"lib/sys-mpich": "mpich-3.3", "src": f"include/OpenFOAM-{VERSION}/src"}
BUILD = {
    "FOAM_API": VERSION, "FOAM_MPI": "sys-mpich", "WM_PROJECT": "OpenFOAM", "WM_ARCH": "linux64",
    "WM_COMPILER": "Gcc", "WM_OPTIONS": "linux64GccDPInt32Opt", "WM_LABEL_SIZE": "32",
    "WM_PRECISION_OPTION": "DP", "GXX": "g++",
}  # fmt: skip
# For versions 4 and 5. MPICH behaves so by default.
OPEN_MPI_SETTINGS = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


@dataclass(frozen=True)
class OpenFoam:
    root: Path
    api: str
    """The release, such as 2412."""
    build: str
    """What the solver says of its build, for cache keys."""
    environment: Mapping[str, str]

    def find(self, program: str) -> str | None:
        return shutil.which(program, path=self.environment.get("PATH"))

    def _environment_in(self, folder: Path) -> dict[str, str]:
        kept = folder / VARIABLES_FILE
        variables = {**self.environment, **(json.loads(kept.read_bytes()) if kept.is_file() else {})}
        return {name: value for name, value in variables.items() if value is not None} | {"PWD": str(folder)}

    def start(self, folder: Path, program: str, *arguments: str, ranks: int = 1) -> subprocess.Popen[bytes]:
        """Start a program in `folder`, with its output in `log.<program>` there."""
        command, environment = [program, *arguments], self._environment_in(folder)
        if ranks > 1:
            if not self.find("mpirun"):
                raise SolverError(f"system.ranks is {ranks}, but the OpenFOAM in {self.root} has no mpirun.")
            command = ["mpirun", "-np", str(ranks), *command, "-parallel"]
            # All ranks stay on this node, and unbound, so that concurrent solvers do not share cores.
            environment = {k: v for k, v in environment.items() if not k.startswith(("SLURM_", "PMI"))}
            environment |= OPEN_MPI_SETTINGS
        with (folder / f"log.{program}").open("wb") as output:
            return subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                # Ctrl-C goes to Python alone, which then ends the program in good order.
                start_new_session=True,
            )

    def run(self, folder: Path, program: str, *arguments: str, seconds: float = 600) -> None:
        with self.start(folder, program, *arguments) as process:
            try:
                code = process.wait(seconds)
            except subprocess.TimeoutExpired:
                raise failure(folder, program, f"did not finish in {seconds:g} s") from None
            finally:
                # The whole group, since a script has programs of its own.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if code:
            raise failure(folder, program, f"failed: it {ending(code)}")
        # OpenFOAM does not check its writes, and ends well with its files cut short.
        if is_full(folder):
            raise failure(folder, program, "could not write its files")

    def ask(self, folder: Path, program: str, *arguments: str) -> str:
        """What a quick program prints. Nothing, if it fails."""
        environment = self._environment_in(folder)
        done = subprocess.run(
            [program, *arguments], cwd=folder, env=environment, capture_output=True, timeout=600
        )
        return "" if done.returncode else done.stdout.decode(errors="replace")


def ending(code: int) -> str:
    return f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"


def failure(folder: Path, program: str, cause: str, kind: type[SolverError] = SolverError) -> SolverError:
    """An error that names a full disk, or else ends with the tail of the program's log, less stack frames."""
    text = ""
    with suppress(FileNotFoundError), (folder / f"log.{program}").open("rb") as output:
        start = output.seek(max(0, output.seek(0, os.SEEK_END) - 200_000))
        text = output.read().decode(errors="replace").split("\n", 1 if start else 0)[-1]
    if is_full(folder):
        return SolverError(f"{program} could not write: {no_room_in(folder)}")
    # A compiler removes its temporary files as it fails, so the disk has room again.
    if any(os.strerror(number) in text for number in NO_ROOM):
        place = temporary_folder() if f"{temporary_folder()}/" in text else folder
        return SolverError(f"{program} could not write: {no_room_in(place)}")
    if "administrator rights" in text:
        return SolverError(
            f"{program} has to compile code that the case holds (#codeStream, #calc or a coded condition), "
            "and OpenFOAM refuses to do so as root. Run foamrl as an ordinary user."
        )
    fatal = text.find("--> FOAM FATAL")
    lines = text[max(fatal, 0) :].splitlines()
    lines = [
        line[:200] for line in lines if re.sub(r"^\[\d+\]", "", line).strip() and not STACK_FRAME.match(line)
    ]
    tail = lines[:15] if fatal >= 0 else lines[-15:]
    if not tail:
        return kind(f"{program} {cause}. Its log is empty.")
    return kind(f"{program} {cause}. Its log ends:\n" + "\n".join(f"    {line}" for line in tail))


def _identify(environment: Mapping[str, str]) -> OpenFoam | None:
    """The OpenFOAM.com that `environment` activates, if any. OpenFOAM.org has another interface."""
    if "WM_PROJECT_DIR" not in environment or not shutil.which("pimpleFoam", path=environment.get("PATH")):
        return None
    answer = subprocess.run(
        ["pimpleFoam", "-help"], env=environment, capture_output=True, text=True, timeout=120
    )
    found = re.search(r"Using: \S+ \((\d{4})\) - visit www\.openfoam\.com.*", answer.stdout, re.DOTALL)
    if not found:
        return None
    return OpenFoam(Path(environment["WM_PROJECT_DIR"]), found[1], found[0], environment)


def own_prefix() -> Path:
    return tools_folder() / f"openfoam-{VERSION}"


def _own() -> OpenFoam | None:
    prefix = own_prefix()
    if not (prefix / ".complete").exists():
        return None
    # Another OpenFOAM's variables would send this one to the wrong libraries.
    clean = {k: v for k, v in os.environ.items() if not k.startswith((*FOAM_VARIABLES, "LD_LIBRARY_PATH"))}
    path = f"{prefix / 'bin'}{os.pathsep}{clean.get('PATH', os.defpath)}"
    for name, target in LINKS.items():
        if not (prefix / name).exists():
            with suppress(OSError):
                (prefix / name).symlink_to(target)
    places = {"WM_PROJECT_DIR": str(prefix), "FOAM_TUTORIALS": str(prefix / "tutorials"), "PATH": path}
    return _identify({**clean, **places, **BUILD, "WM_DIR": str(prefix / "wmake")})


def _active() -> OpenFoam | None:
    found = _identify(dict(os.environ))
    return found if found and found.api >= OLDEST else None


def passed_over() -> str | None:
    """Why the active OpenFOAM is not used, if there is one and it is not."""
    if not (root := os.environ.get("WM_PROJECT_DIR")) or _active():
        return None
    if old := _identify(dict(os.environ)):
        return f"v{old.api} in {root} is older than v{OLDEST}, and is not used"
    return f"{root} is not a working OpenFOAM.com of v{OLDEST} or later, and is not used"


def find_openfoam() -> OpenFoam | None:
    """The active OpenFOAM.com if it is recent enough, else the one in the cache. Installs nothing."""
    return _active() or _own()


def why_not_installable() -> str | None:
    """What to do on a machine that conda-forge has no OpenFOAM for."""
    system, machine = platform.system(), platform.machine()
    if (system, machine) == ("Linux", "x86_64"):
        return None
    native = f"Activate an OpenFOAM.com of v{OLDEST} or later, or run" if system == "Linux" else "Run"
    return (
        f"conda-forge builds OpenFOAM for Linux on x86-64 alone, and this is {system} on {machine}. "
        f"{native} foamrl in a container for the platform linux/amd64."
    )


def _install(prefix: Path) -> None:
    if " " in str(prefix):
        raise SolverError(
            f"conda-forge's compiler cannot work in {prefix}. Set FOAMRL_CACHE to a path without spaces."
        )
    log.warning(
        "No OpenFOAM.com of v%s or later is active. Installing v%s and a compiler "
        "from conda-forge into %s (2 GB, once).",
        OLDEST, VERSION, prefix,
    )  # fmt: skip
    shutil.rmtree(prefix, ignore_errors=True)
    program = [sys.executable, "-m", "foamrl.foam.conda", str(prefix), str(cache_folder() / "packages")]
    try:
        done = subprocess.run(
            [*program, f"openfoam={VERSION}", "gxx", "make"],
            capture_output=True,
            text=True,
            timeout=SETUP_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SolverError(f"Installing OpenFOAM took more than {SETUP_SECONDS} s.") from None
    if done.returncode:
        raise SolverError(
            "Could not install OpenFOAM from conda-forge. Check the network and the free space, or activate "
            f"an OpenFOAM.com installation. The installer said:\n{done.stderr[-600:]}"
        )
    # By default OpenFOAM refuses a case whose path has a space.
    switches = prefix / "etc" / "controlDict"
    write_text(switches, switches.read_text() + "\nInfoSwitches { allowSpaceInFileName 1; }\n")


@cache
def openfoam() -> OpenFoam:
    """The OpenFOAM to use, installed first if there is none."""
    if found := find_openfoam():
        return found
    if reason := why_not_installable():
        raise SolverError(f"{passed_over() or 'No OpenFOAM.com is active'}. {reason}")
    prefix = own_prefix()
    # Packages hold their own path, so they are installed in place and marked complete afterwards.
    with exclusive(prefix, SETUP_SECONDS):
        if not (prefix / ".complete").exists():
            _install(prefix)
            (prefix / ".complete").touch()
    if found := _own():
        return found
    raise SolverError(f"pimpleFoam in {prefix} does not start. Delete that folder to install it again.")
