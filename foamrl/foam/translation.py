"""Turn the copy of a case for OpenFOAM.org 6 to 10 into one for OpenFOAM.com."""

import logging
import re
from functools import partial
from pathlib import Path

from foamrl.errors import InputError
from foamrl.foam.installation import OpenFoam

log = logging.getLogger(__name__)

RENAMED = {"physicalProperties": "transportProperties", "momentumTransport": "turbulenceProperties"}
# OpenFOAM.com would pass over these without a word.
UNREAD = ("constant/fvModels", "system/fvConstraints")
COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/|FoamFile\s*\{[^}]*\}", re.DOTALL)
# There the arguments may begin on the next line, and hold spaces.
CALL = re.compile(r"(?m)^[ \t]*#includeFunc[ \t]+([\w.]+)(?:\s*(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)))?")
ARGUMENT = re.compile(r"(\w+)\s*=\s*(\([^()]*\)|[^,\s]+)")
# There `residualControl` ends the run, and the outer correctors have a key of their own.
CORRECTORS = """#remove "/PIMPLE/residualControl"
PIMPLE { residualControl { ${/PIMPLE/outerCorrectorResidualControl}; } }
"""


def _content(path: Path) -> str:
    return COMMENT.sub("", path.read_text("latin-1")) if path.is_file() else ""


def _add(path: Path, text: str) -> None:
    with path.open("a") as file:
        file.write(f"\n{text}")


def translate(foam: OpenFoam, copy: Path) -> None:
    for name in UNREAD:
        if _content(copy / name).strip() and not any(copy.glob("*/fvOptions")):
            raise InputError(f"{name} belongs to OpenFOAM.org. Write what it does as constant/fvOptions.")
    for theirs, ours in RENAMED.items():
        source, target = copy / "constant" / theirs, copy / "constant" / ours
        if source.is_file() and not target.exists():
            target.write_bytes(source.read_bytes())
            if model := re.search(r"\bviscosityModel\s+(\w+)", _content(source)):
                _add(target, f"transportModel {'Newtonian' if model[1] == 'constant' else model[1]};\n")
    if re.search(r"\bouterCorrectorResidualControl\b", _content(solution := copy / "system/fvSolution")):
        _add(solution, CORRECTORS)
    if not foam.ask(copy, "foamDictionary", "-keywords", "system/controlDict"):
        control = copy / "system/controlDict"
        control.write_text(CALL.sub(partial(_function, foam, copy), control.read_text("latin-1")), "latin-1")


def _function(foam: OpenFoam, copy: Path, call: re.Match[str]) -> str:
    """An `#includeFunc` that this OpenFOAM cannot read is fatal, though the flow does not depend on it."""
    (probe := copy / "system/.function").write_text(f"functions\n{{\n{call[0]}\n}}\n", "latin-1")
    if foam.ask(copy, "foamDictionary", str(probe.relative_to(copy))):
        return call[0]
    if call[1].startswith("forceCoeffs") and call[2]:
        entries = "".join(
            f"{key} {value}; " for key, value in ARGUMENT.findall(COMMENT.sub("", call[2][1:-1]))
        )
        return f"{call[1]} {{ type forceCoeffs; libs (forces); rho rhoInf; rhoInf 1; {entries}}}"
    log.warning("This OpenFOAM cannot read #includeFunc %s, so the copy does without it.", call[1])
    return ""
