"""What foamrl finds on this machine, and what to do about it."""

import os
import platform
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from foamrl.foam.installation import (
    VERSION,
    find_openfoam,
    openfoam,
    own_prefix,
    passed_over,
    why_not_installable,
)
from foamrl.foam.plugin import build_plugin, find_headers, plugin_path
from foamrl.storage import cache_folder, is_full, no_room_in, temporary_folder

INSTALLED_GB = 3


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    advice: str = ""
    problem: bool = False


def examine(install: bool = False) -> Iterator[Finding]:
    import torch

    if install:
        build_plugin(openfoam())

    linux = sys.platform == "linux"
    system = f"{sys.platform} on {platform.machine()}, Python {sys.version.split()[0]}"
    yield Finding("System", system, "" if linux else why_not_installable() or "Use Linux.", not linux)
    if not linux:
        return
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no CUDA device"
    yield Finding("Compute", f"{len(os.sched_getaffinity(0))} cores; torch {torch.__version__}, {device}")

    foam, cache = find_openfoam(), cache_folder()
    nearest = next(folder for folder in (cache, *cache.parents) if folder.exists())
    free = shutil.disk_usage(nearest).free / 1e9
    unfit = not os.access(nearest, os.W_OK) or (not foam and free < INSTALLED_GB)
    advice = f"Set FOAMRL_CACHE to a writable folder with {INSTALLED_GB} GB free." if unfit else ""
    yield Finding("Cache", f"{cache}, {free:.0f} GB free", advice, unfit)

    if is_full(scratch := temporary_folder()):
        yield Finding("Scratch", "full", no_room_in(scratch), problem=True)

    unused = passed_over()
    if not foam:
        obstacle = why_not_installable()
        advice = obstacle or f"Nothing: the first run installs v{VERSION} into the cache."
        yield Finding("OpenFOAM", unused or "none is active", advice, problem=bool(obstacle))
        return
    # The line for a shell that is given below sets WM_PROJECT_DIR to foamrl's own.
    if unused and os.environ["WM_PROJECT_DIR"] != str(foam.root):
        yield Finding("Active OpenFOAM", unused, "Nothing: foamrl uses its own.")
    if foam.root == own_prefix():
        shell = f'export WM_PROJECT_DIR={shlex.quote(str(foam.root))}; PATH="$PATH:$WM_PROJECT_DIR/bin"'
        yield Finding("OpenFOAM", f"v{foam.api}, installed by foamrl", f"To use it in a shell: {shell}")
    else:
        yield Finding("OpenFOAM", f"v{foam.api}, active in {foam.root}")

    if plugin_path(foam).exists():
        yield Finding("Bridge", "compiled")
    elif foam.find("g++") and find_headers(foam):
        yield Finding("Bridge", "not compiled", "Nothing: the first run compiles it.")
    else:
        advice = "Install g++ and OpenFOAM's development package, or deactivate that OpenFOAM."
        yield Finding("Bridge", "no g++, or no OpenFOAM headers", advice, problem=True)
