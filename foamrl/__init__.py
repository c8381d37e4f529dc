"""Learn flow controllers in a latent surrogate, and validate them in live OpenFOAM."""

from importlib import import_module
from typing import Any

import gymnasium

from foamrl.errors import DivergedError, FoamrlError, InputError, SolverError

# Imported on first use, so that `import foamrl` does not load torch.
_LAZY = {
    "load_experiment": "foamrl.config",
    "make_env": "foamrl.systems.environments",
    "run": "foamrl.commands.learning",
    "validate": "foamrl.commands.judging",
    "load_controller": "foamrl.commands.trained",
    "forecast": "foamrl.commands.trained",
    "make_latent_env": "foamrl.commands.trained",
    "make_latent_vec_env": "foamrl.commands.trained",
    "load_episode": "foamrl.data.episodes",
}
__all__ = ["DivergedError", "FoamrlError", "InputError", "SolverError", *_LAZY]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'foamrl' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


_FLOWS = {"Cylinder": "cylinder", "CylinderJets": "cylinder-jets", "Pinball": "pinball"}
_EQUATIONS = {"Burgers": "burgers", "KuramotoSivashinsky": "ks"}
for _name, _experiment in (_FLOWS | _EQUATIONS).items():
    gymnasium.register(
        f"foamrl/{_name}-v0",
        "foamrl.systems.environments:make_env",
        vector_entry_point="foamrl.systems.equation_batch:make_batch" if _name in _EQUATIONS else None,
        kwargs={"experiment": _experiment},
    )
