"""Which source files make a cached case, a developed flow or an episode, so that each follows an edit."""

import ast
from functools import cache
from pathlib import Path

from foamrl.storage import code_digest

PACKAGE = Path(__file__).parents[1]


@cache
def _imported(file: str) -> set[str]:
    """The files of this subpackage that a module imports."""
    nodes = [n for n in ast.walk(ast.parse((PACKAGE / file).read_bytes())) if isinstance(n, ast.ImportFrom)]
    names = [name for n in nodes for name in (n.module or "", *(f"{n.module}.{a.name}" for a in n.names))]
    stems = [name.removeprefix("foamrl.foam.") for name in names if name.startswith("foamrl.foam.")]
    # The plugin goes with the module of its name.
    files = (f"foam/{stem}{ending}" for stem in stems for ending in (".py", ".C"))
    return {file for file in files if (PACKAGE / file).is_file()}


def sources(*files: str) -> list[str]:
    """These files of the package, and all of this subpackage that they need."""
    found, pending = set[str](), set(files)
    while pending:
        found.add(file := pending.pop())
        pending |= _imported(file) - found if file.endswith(".py") else set()
    return sorted(found)


def digest_of_code(*files: str) -> str:
    return code_digest(*sources(*files))
