"""Which blocks a fit has to train, and what it can keep."""

from collections.abc import Collection
from dataclasses import dataclass

from foamrl.errors import InputError
from foamrl.surrogate.model import Surrogate, SurrogateLayout


@dataclass(frozen=True)
class Block:
    modules: tuple[str, ...]
    rests_on: tuple[str, ...] = ()
    """The blocks whose output is this one's input."""
    settings: tuple[str, ...] = ()
    """What shapes it in `[surrogate]`, besides its own section and the recipe."""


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


def keep_blocks(old: Surrogate, new: Surrogate, retrain: Collection[str]) -> list[str]:
    """Copy into `new` what stays valid of `old`, and return the blocks that are left to train.

    Those are the ones named, the ones whose settings differ, and the ones that rest on either.
    """
    if old.layout.grid != new.layout.grid:
        raise InputError("surrogate.embedding changes every block. Fit without --block.")

    def differs(*keys: str) -> bool:
        return any(getattr(old.config, key) != getattr(new.config, key) for key in keys)

    stale = {name for name in BLOCKS if name in retrain or differs(name, "recipe", *BLOCKS[name].settings)}
    if old.estimator is None:
        stale.add("estimator")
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
