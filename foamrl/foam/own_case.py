"""Make a meshed, serial copy of a user's case. The original is only ever read."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from foamrl.errors import InputError, SolverError
from foamrl.foam.folders import has, is_case, is_meshed, is_state, time_of
from foamrl.foam.installation import SETUP_SECONDS, OpenFoam, failure
from foamrl.storage import key_of

SOLVERS = ("pimpleFoam", "pisoFoam", "icoFoam")
MAX_CASE_BYTES = 50 * 10**9
# Larger files are known by their size and date, and are not searched for `#include`.
SMALL_FILE_BYTES = 2 * 10**6
# RunFunctions skips a program whose log exists, so logs are left behind too.
OUTPUTS = re.compile(r"\..*|log(\..*)?|.*\.(log|foam|OpenFOAM|toml)|postProcessing|VTK|dynamicCode|runs|logs")
INCLUDE = re.compile(rb'(#(?:include|sinclude|includeIfPresent)\s+")([^"]+)"')
# Stands in for the solver while a script of the case runs, and ends the script there.
SOLVER_STAND_IN = '#!/bin/sh\ntouch "$FOAMRL_REACHED"\nkill -TERM "-$FOAMRL_SCRIPT"\n'


def start_of(case: Path, wanted: float | None) -> str:
    """The name of the time folder to start from, which may exist only in the decomposed case."""
    folders = [*case.iterdir(), *case.glob("processor0/*"), *case.glob("processors*/*")]
    times = {0.0: "0"} | {float(path.name): path.name for path in folders if is_state(path)}
    if wanted is None:
        return times[max(times)]
    nearest = min(times, key=lambda time: abs(time - wanted))
    if abs(nearest - wanted) > 1e-9 * abs(wanted):
        raise InputError(
            f"system.start: {case} has no U and p at {wanted:g}. The nearest is {times[nearest]}."
        )
    return times[nearest]


def check_is_case(case: Path) -> None:
    if not is_case(case):
        raise InputError(f"{case} is not an OpenFOAM case: it has no system/controlDict.")
    constant = case / "constant"
    for theirs, ours in [
        ("physicalProperties", "transportProperties"),
        ("momentumTransport", "turbulenceProperties"),
    ]:
        if has(constant, theirs) and not has(constant, ours):
            raise InputError(
                f"{case} is a case for OpenFOAM.org: it has constant/{theirs} where OpenFOAM.com needs "
                f"constant/{ours}. foamrl runs OpenFOAM.com alone, but can import the results of either."
            )


def _inputs(case: Path, start: str) -> Iterator[Path]:
    """The files that meshing or solving can need, from the case folder."""
    decomposed = not is_meshed(case) or not (has(case / start, "U") or start == "0")

    def wanted(folder: Path, name: str) -> bool:
        if folder != case and not (folder.parent == case and folder.name.startswith("processor")):
            return not name.startswith(".")
        if name.startswith("processor"):
            return decomposed
        return not OUTPUTS.fullmatch(name) and (time_of(name) is None or name in ("0", start))

    for place, folders, files in os.walk(case, followlinks=True):
        folder = Path(place)
        # Not links to a folder above, which would never end.
        above = {parent.resolve() for parent in (folder, *folder.parents)}
        folders[:] = sorted(n for n in folders if wanted(folder, n) and (folder / n).resolve() not in above)
        paths = (folder / name for name in sorted(files) if wanted(folder, name))
        yield from (path.relative_to(case) for path in paths if path.is_file())


def _included(case: Path, file: Path, written: bytes) -> Path | None:
    """Where an `#include` in `file` leads, if that is a file and either of them is beyond the case."""
    name = re.sub(r"^(<case>|\$FOAM_CASE|\$\{FOAM_CASE\})", lambda _: str(case), os.fsdecode(written))
    name = re.sub(r"^<(system|constant)>", lambda found: str(case / found[1]), name)
    path = Path(os.path.normpath(file.parent / name))
    return path if path.is_file() and not (path.is_relative_to(case) and file.is_relative_to(case)) else None


def digest_of(case: Path, start: str) -> str:
    """It follows every input of the case, and the files beyond it that those include."""
    pending, marks, size = [case / name for name in _inputs(case, start)], {}, 0
    while pending:
        file = pending.pop()
        if (name := os.path.relpath(file, case)) in marks:
            continue
        facts = file.stat()
        if (size := size + facts.st_size) > MAX_CASE_BYTES:
            raise InputError(f"The inputs of {case} are over 50 GB, the limit for a case.")
        if facts.st_size > SMALL_FILE_BYTES:
            marks[name] = f"{facts.st_size} {facts.st_mtime_ns}"
            continue
        content = file.read_bytes()
        marks[name] = hashlib.sha256(content).hexdigest()
        pending += filter(None, (_included(case, file, found[2]) for found in INCLUDE.finditer(content)))
    return key_of(start, sorted(marks.items()))


def copy_inputs(case: Path, start: str, copy: Path) -> None:
    """Files that are included from beyond the case go under `included`, so that the copy stands alone."""

    def copied(source: Path) -> Path:
        """Its path from the copy's folder."""
        inside = source.is_relative_to(case)
        name = source.relative_to(case) if inside else Path("included", key_of(source))
        if (target := copy / name).exists():
            return name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        target.chmod(source.stat().st_mode & 0o777 | 0o600)

        def redirected(found: re.Match[bytes]) -> bytes:
            path = _included(case, source, found[2])
            return b'%s<case>/%s"' % (found[1], os.fsencode(copied(path))) if path else found[0]

        if source.stat().st_size <= SMALL_FILE_BYTES:
            target.write_bytes(INCLUDE.sub(redirected, source.read_bytes()))
        return name

    for name in _inputs(case, start):
        copied(case / name)


def complete(foam: OpenFoam, copy: Path, start: str) -> None:
    """Give the copy its mesh and its start state, in the way that the case provides for."""
    if not is_meshed(copy) and not any(map(is_meshed, copy.glob("processor*"))):
        script = next((name for name in ("Allrun.pre", "Allmesh", "Allrun") if (copy / name).is_file()), None)
        if script:
            _run_until_the_solver(foam, copy, script)
        if not is_meshed(copy) and not any(copy.glob("processor*")):
            foam.run(copy, "blockMesh", seconds=SETUP_SECONDS)
    rebuilt = not is_meshed(copy)
    if rebuilt:
        foam.run(copy, "reconstructParMesh", "-constant", seconds=SETUP_SECONDS)
    if (rebuilt or not has(copy / start, "U")) and any(copy.glob(f"processor*/{start}")):
        foam.run(copy, "reconstructPar", "-withZero", "-time", start, seconds=SETUP_SECONDS)
    for template in ("0.orig", "0.org"):
        if not has(copy / start, "U") and (copy / template).is_dir():
            shutil.copytree(copy / template, copy / start, dirs_exist_ok=True)
    if not has(copy / start, "U"):
        raise InputError("The case has no initial fields: there is no U in 0, 0.orig or a later time.")
    for path in list(copy.iterdir()):
        if path.is_dir() and (
            path.name.startswith("processor") or time_of(path.name) not in (None, 0, float(start))
        ):
            shutil.rmtree(path)


def _run_until_the_solver(foam: OpenFoam, copy: Path, script: str) -> None:
    tools, reached = copy / ".stand-ins", copy / ".stand-ins" / "reached"
    tools.mkdir()
    for solver in SOLVERS:
        (tools / solver).write_text(SOLVER_STAND_IN)
        (tools / solver).chmod(0o700)
    for path in copy.glob("All*"):
        path.chmod(0o700)
    launch = 'export FOAMRL_SCRIPT=$$ FOAMRL_REACHED="$1/reached" PATH="$1:$PATH"; exec bash "./$2"'
    try:
        foam.run(copy, "bash", "-c", launch, "bash", str(tools), script, seconds=SETUP_SECONDS)
    except SolverError as error:
        if not reached.exists():
            raise SolverError(f"{script} of the case did not finish: {error}") from None
    # RunFunctions goes on after a program has failed.
    for log in sorted(copy.glob("log.*"), key=os.path.getmtime):
        if b"FOAM FATAL" in log.read_bytes():
            raise failure(copy, log.name.removeprefix("log."), f"failed in {script}")
