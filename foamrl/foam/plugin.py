"""Compile bridge.C, once for each OpenFOAM build and version of the source."""

import logging
from functools import partial
from pathlib import Path

from foamrl.errors import SolverError
from foamrl.foam.installation import SETUP_SECONDS, OpenFoam
from foamrl.storage import key_of, make_once, tools_folder

log = logging.getLogger(__name__)

SOURCE = Path(__file__).with_name("bridge.C")
MODULES = ("OpenFOAM", "OSspecific/POSIX", "finiteVolume", "meshTools", "functionObjects/forces")


def plugin_path(foam: OpenFoam) -> Path:
    key = key_of(foam.root, foam.build, SOURCE.read_text())
    return tools_folder() / "bridge" / key / "libfoamrlBridge.so"


def find_headers(foam: OpenFoam) -> Path | None:
    """The `src` folder. conda-forge keeps it under `include`, where wmake does not look."""
    places = (foam.root / "src", foam.root / "include" / f"OpenFOAM-{foam.api}" / "src")
    return next((place for place in places if (place / "OpenFOAM" / "lnInclude").is_dir()), None)


def build_plugin(foam: OpenFoam) -> Path:
    library = plugin_path(foam)
    make_once(library, partial(_compile, foam), SETUP_SECONDS)
    return library


def _compile(foam: OpenFoam, library: Path) -> None:
    headers = find_headers(foam)
    if not headers or not foam.find("g++"):
        raise SolverError(
            f"The bridge needs g++ and the headers of the OpenFOAM in {foam.root}. Install them, or "
            "deactivate that OpenFOAM so that foamrl installs its own."
        )
    log.info("Compiling the bridge for OpenFOAM v%s (once)", foam.api)
    libraries = foam.environment.get("FOAM_LIBBIN", foam.root / "lib")
    precision = foam.environment.get("WM_PRECISION_OPTION", "DP")
    label = foam.environment.get("WM_LABEL_SIZE", "32")
    foam.run(
        library.parent, *compile_command(SOURCE, library, headers, libraries, foam.api, precision, label)
    )


def compile_command(
    source: object, library: object, headers: object, libraries: object, api: str, precision: str, label: str
) -> list[str]:
    return [
        "g++", "-std=c++17", "-O2", "-w", "-shared", "-fPIC", "-pthread",
        "-DNoRepository", f"-DOPENFOAM={api}", f"-DWM_{precision}", f"-DWM_LABEL_SIZE={label}",
        *(f"-I{headers}/{module}/lnInclude" for module in MODULES),
        str(source), f"-L{libraries}", "-lforces", "-lmeshTools", "-lfiniteVolume", "-lOpenFOAM",
        "-o", str(library),
    ]  # fmt: skip
