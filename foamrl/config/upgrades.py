"""Settings that foamrl 0.2.0 stored in a run folder, as they have to read today to mean the same."""

import json
from pathlib import Path
from typing import Any

from foamrl.config.cases import LEVEL_REYNOLDS, MESH_LEVELS

REMOVED = ("disagreement", "disturbance", "margin")


def is_of_version_1(folder: Path) -> bool:
    try:
        return json.loads((folder / "run.json").read_bytes())["format_version"] == 1
    # Whoever needs that file names what is wrong with it.
    except OSError, ValueError, KeyError, TypeError:
        return False


def upgraded(settings: dict[str, Any]) -> dict[str, Any]:
    """The named meshes did not follow Re."""
    system = dict(settings.get("system", {}))
    if system.get("mesh") in MESH_LEVELS and system["reynolds"] > LEVEL_REYNOLDS:
        system["mesh"] = MESH_LEVELS[system["mesh"]]
    return settings | {"system": system}


def without_removed(settings: dict[str, Any]) -> dict[str, Any]:
    """A record keeps every setting that made it, but an experiment takes only those that still exist."""
    agent = {key: value for key, value in settings.get("agent", {}).items() if key not in REMOVED}
    return settings | {"agent": agent}
