"""Mesh the copy of a case with the case's own script, which can change nothing else."""

import logging
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from foamrl.errors import InputError, SolverError
from foamrl.foam import confinement
from foamrl.foam.case_files import SMALL_FILE_BYTES
from foamrl.foam.folders import SOLVERS, has_any_mesh
from foamrl.foam.inputs import Inputs
from foamrl.foam.installation import SETUP_SECONDS, VARIABLES_FILE, OpenFoam, failure
from foamrl.storage import scratch_folder

log = logging.getLogger(__name__)

# Stands in for the solver. The script is ended once the mark is there.
SOLVER_STAND_IN = f'#!/bin/sh\n: > "$FOAMRL_REACHED"\nexec sleep {SETUP_SECONDS}\n'
# In the words of libc and of OpenFOAM's `mkDir`.
REFUSED = re.compile(r"(?im)^.*(?:read-only file ?system|permission denied|not allow write permission).*$")
# A program is not run if its log cannot be opened, or if `chmod +x` did nothing, as under Landlock.
NOT_RUN = re.compile(r"\blog\.\w+: |\d: \./[^:]*: Permission denied")
# Lines that activate the author's OpenFOAM, or read its shell functions, from a path outside the case.
SOURCED = rb"""(?m)^([ \t]*)(?:\.|source)[ \t]+["']?[/~$][^\s;]*"""
AUTHORS_FUNCTIONS = re.compile(SOURCED + rb"""/((?:Run|Clean)Functions)["']?""")
OUR_FUNCTIONS = rb'\1. "$WM_PROJECT_DIR/bin/tools/\2"'
AUTHORS_SET_UP = re.compile(SOURCED + rb"""/etc/bashrc["']?|^[ \t]*module(?=[ \t]+(?:load|purge|add))""")
TO_LOG = r"( *(&?>|2>) *(log[\w.]*|&1))*"
NO_EFFECT = re.compile(
    r"""|set -[eux]+|cd "?(\$\{0%/\*\}|\$\(dirname "?\$0"?\))"?( *\|\| *exit( \d)?)?"""
    r"""|(\.|source) "?\$\{?WM_PROJECT_DIR(:\?)?\}?"?/bin/tools/(Run|Clean)Functions"?"""
)
BLOCK_MESH = re.compile(rf"(runApplication )?blockMesh{TO_LOG}")
SOLVER = re.compile(rf"(runApplication )?({'|'.join(SOLVERS)}|\$\(getApplication\)){TO_LOG}")


def available_means(foam: OpenFoam) -> str | None:
    """How a script can be confined on this machine, found by trying."""
    for means in confinement.MEANS:
        with scratch_folder() as room, suppress(SolverError):
            foam.run(room, *_confined(means, room, room, room, "true"), seconds=60)
            return means
    return None


def _confined(means: str, room: Path, copy: Path, case: Path, *command: str) -> list[str]:
    settings = f"TMPDIR={room / 'tmp'}", f"FOAMRL_REACHED={room / 'reached'}"
    places = map(str, (room.resolve(), copy, case, room / "reached"))
    return ["env", *settings, sys.executable, "-I", confinement.__file__, means, *places, *command]


def run_script(foam: OpenFoam, case: Path, copy: Path, script: str) -> None:
    """Run it up to where it starts the solver."""
    if not (means := available_means(foam)):
        return _do_without(foam, copy, script)
    with scratch_folder() as outer, _among_neighbours(case, copy, outer.resolve()) as (room, placed):
        for solver in SOLVERS:
            (room / "bin" / solver).write_text(SOLVER_STAND_IN)
            (room / "bin" / solver).chmod(0o700)
        _adapt_scripts(case, placed, room / "tmp")
        # `foam.run` takes the variables from its folder, and keeps the log there, beyond the script's reach.
        variables = shutil.copy(placed / VARIABLES_FILE, outer)
        launch = ("bash", "-c", 'PATH="$1:$PATH"; exec bash "./$2"', "bash", str(room / "bin"), script)
        try:
            foam.run(outer, *_confined(means, room, placed, case, *launch), seconds=SETUP_SECONDS)
        except SolverError as error:
            said = str(error).removeprefix("env ")
            advice = f"\n{_mesh_first(script)}" if REFUSED.search(said) else ""
            raise SolverError(f"{script} of the case {said}{advice}") from None
        finally:
            _unlock(room)
        if placed.resolve() != placed or not placed.is_dir():
            raise InputError(f"{script} removed the case that it ran in. {_mesh_first(script)}")
        _replace_links(placed, case, placed)
        _check_logs(placed, (outer / "log.env").rename(outer / f"log.{script}"), script)
        shutil.copy(variables, placed)
        # What the script wrote may name files elsewhere too.
        Inputs(foam, placed, "0", alias=case).copy_to(placed)


def _mesh_first(script: str) -> str:
    return f"{script} may change only foamrl's copy of the case. Mesh the case first, then run foamrl again."


def _check_logs(copy: Path, output: Path, script: str) -> None:
    """A shell goes on after a program has failed."""
    said = output.read_text(errors="replace")
    refused = REFUSED.findall(said)
    lines = "".join(f"\n    {line[:200]}" for line in refused[:5])
    # OpenFOAM does not always notice that it could not write.
    meshed_elsewhere = not has_any_mesh(copy) and (refused or "Writing polyMesh" in said)
    if meshed_elsewhere or any(map(NOT_RUN.search, refused)):
        raise InputError(_mesh_first(script) + lines)
    for path in [*sorted(filter(Path.is_file, copy.glob("log.*")), key=os.path.getmtime), output]:
        if b"FOAM FATAL" in path.read_bytes():
            cause = "failed" if path == output else f"failed in {script}"
            raise failure(path.parent, path.name.removeprefix("log."), cause)
    if refused:
        log.warning("%s was kept from changing files outside the copy of the case:%s", script, lines)


def _do_without(foam: OpenFoam, copy: Path, script: str) -> None:
    """Where a script cannot be confined, do what it does only if that is plainly `blockMesh` alone."""
    lines = (copy / script).read_text(errors="replace").splitlines()
    steps = [" ".join(re.sub(r"(^|\s)#.*", "", line).split()) for line in lines]
    steps = steps[: next((index for index, step in enumerate(steps) if SOLVER.fullmatch(step)), None)]
    if not all(
        NO_EFFECT.fullmatch(step) or BLOCK_MESH.fullmatch(step) or step == "restore0Dir" for step in steps
    ):
        raise InputError(
            f"The case has no mesh, and {script} was not run: this machine allows neither user namespaces "
            "nor Landlock, so nothing would keep it from changing your files. Mesh the case first, then run "
            "foamrl again."
        )
    if "restore0Dir" in steps and (copy / "0.orig").is_dir():
        shutil.rmtree(copy / "0", ignore_errors=True)
    foam.run(copy, "blockMesh", seconds=SETUP_SECONDS)


@contextmanager
def _among_neighbours(case: Path, copy: Path, outer: Path) -> Iterator[tuple[Path, Path]]:
    """Move the copy to where `..` holds links to what is around the case. Yields the writable room and it."""
    room = placed = outer / "room"
    for name in ("bin", "tmp"):
        (room / name).mkdir(parents=True)
    placed /= "root"
    for folder, inner in zip(reversed(case.parents), case.parts[1:], strict=True):
        # OpenFOAM may refuse a path with spaces or quotes.
        plain = re.sub(r"[^\w.+-]", "_", inner)
        placed.mkdir()
        with suppress(OSError):
            for name in set(os.listdir(folder)) - {plain}:
                (placed / name).symlink_to(plain if name == inner else folder / name)
        placed /= plain
    copy.rename(placed)
    try:
        yield room, placed
    except BaseException:
        copy.mkdir()
        raise
    placed.rename(copy)


def _adapt_scripts(case: Path, copy: Path, temporary: Path) -> None:
    """Point the case's scripts at our OpenFOAM and, as Landlock cannot, at the copy and a private /tmp."""
    end = rb"""(?=[/\s"';)]|$)"""
    spellings = [re.escape(os.fsencode(case)), re.escape(os.fsencode(case).replace(b" ", b"\\ "))]
    if case.is_relative_to(Path.home()):
        spellings.append(rb"(?:~|\$HOME|\$\{HOME\})/" + re.escape(os.fsencode(case.relative_to(Path.home()))))
    places = re.compile(
        rb"(?<![\w./})-])(?:(?:%s)%s|(/tmp(/[\w.$-]+)?)%s)" % (b"|".join(spellings), end, end)
    )

    def moved(found: re.Match[bytes]) -> bytes:
        if not found[1]:
            return os.fsencode(copy)
        return (
            found[0] if found[2] and os.path.exists(found[1]) else os.fsencode(temporary) + (found[2] or b"")
        )

    for path in copy.rglob("*"):
        if path.is_file() and path.stat().st_size <= SMALL_FILE_BYTES:
            text = path.read_bytes()
            if text.startswith(b"#!") or path.name.startswith("All") or path.suffix == ".sh":
                text = AUTHORS_SET_UP.sub(rb"\1:", AUTHORS_FUNCTIONS.sub(OUR_FUNCTIONS, text))
                path.write_bytes(places.sub(moved, text))
                path.chmod(0o700)


def _unlock(folder: Path) -> None:
    """What a script made read-only has to be edited and removed."""
    folder.chmod(0o700)
    for entry in os.scandir(folder):
        if entry.is_dir(follow_symlinks=False):
            _unlock(Path(entry))
        elif entry.is_file(follow_symlinks=False):
            os.chmod(entry, entry.stat().st_mode | 0o600)


def _replace_links(folder: Path, case: Path, copy: Path, within: tuple[Path, ...] = ()) -> None:
    """Put what each link leads to in its place, so that nothing is later written or read through one."""
    for path in list(folder.iterdir()):
        source = Path(os.path.realpath(path))
        if path.is_symlink():
            path.unlink()
            if source.is_relative_to(case) and (copy / source.relative_to(case)).exists():
                source = copy / source.relative_to(case)
            # Not links to a folder above, which would never end.
            if any(place.is_relative_to(source) for place in (path, case, *within)):
                continue
            if source.is_file():
                shutil.copyfile(source, path)
            elif source.is_dir():
                path.mkdir()
                for entry in source.iterdir():
                    (path / entry.name).symlink_to(entry)
        if path.is_dir():
            _replace_links(path, case, copy, (*within, source))
        elif not path.is_file():
            path.unlink(missing_ok=True)
