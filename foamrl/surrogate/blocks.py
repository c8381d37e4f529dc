"""Which blocks a fit has to train, and what it can keep."""

from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter

from torch import nn

from foamrl.errors import InputError
from foamrl.surrogate.model import Surrogate, SurrogateLayout


@dataclass(frozen=True)
class Block:
    modules: tuple[str, ...]
    rests_on: tuple[str, ...] = ()
    """The blocks whose output is this one's input."""
    settings: tuple[str, ...] = ()
    """What shapes it in `[surrogate]`, besides its own section."""


# In the order of training. Each name is also a section of `[surrogate]` and a method of `Fitting`.
BLOCKS = {
    "cae": Block(("cae",), settings=("encoder", "features")),
    "fae": Block(("fae",), ("cae",), ("latent",)),
    "estimator": Block(("estimator",)),
    "heads": Block(("sensor_head", "reward_head"), ("fae",)),
    "observer": Block(("observer",), ("fae",)),
    "dynamics": Block(("dynamics",), ("fae",)),
}
SCALINGS = ("field_scaling", "sensor_scaling", "quantity_scaling")


def check_blocks(names: Collection[str]) -> None:
    if unknown := set(names) - set(BLOCKS):
        raise InputError(f"There is no block {min(unknown)!r}. Choose from: {', '.join(BLOCKS)}.")


def shares_blocks(old: SurrogateLayout, new: SurrogateLayout) -> bool:
    """Whether any block can be kept. With another hold-out, what it was fitted to would be scored."""
    same = all(getattr(old.config, key) == getattr(new.config, key) for key in ("recipe", "holdout"))
    return same and (old.grid, old.ranges) == (new.grid, new.ranges) and old.spec.base == new.spec.base


def _shapes(module: nn.Module) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}


def keep_blocks(old: Surrogate, new: Surrogate, retrain: Collection[str]) -> list[str]:
    """Copy into `new` what stays valid of `old`, and return the blocks that are left to train.

    Those are the ones named, the ones whose settings or shapes differ, and the ones that rest on either.
    """

    def differs(*keys: str) -> bool:
        return any(attrgetter(key)(old.config) != attrgetter(key)(new.config) for key in keys)

    def reshaped(module: str) -> bool:
        ours, theirs = (getattr(model, module) for model in (old, new))
        return ours is None or theirs is None or _shapes(ours) != _shapes(theirs)

    stale = {
        name
        for name, block in BLOCKS.items()
        if name in retrain or differs(name, *block.settings) or any(map(reshaped, block.modules))
    }
    kept = list(SCALINGS)
    for name in blocks_of(new.layout):
        if stale & {name, *BLOCKS[name].rests_on}:
            stale.add(name)
        else:
            kept += BLOCKS[name].modules
    for module in kept:
        setattr(new, module, getattr(old, module))
    return [name for name in blocks_of(new.layout) if name in stale]


def blocks_of(layout: SurrogateLayout) -> list[str]:
    return [name for name in BLOCKS if name != "estimator" or layout.estimator]
