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


# In the order of training. Each name is also a section of `[surrogate]` and a method of `Fitting`.
BLOCKS = {
    "cae": Block(("cae",)),
    "fae": Block(("fae",), ("cae",)),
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
    stale = {name for name in BLOCKS if getattr(old.config, name) != getattr(new.config, name)} | set(retrain)
    stale |= {"fae"} if old.config.latent != new.config.latent else set()
    stale |= (
        {"cae"}
        if (old.config.encoder, old.config.features) != (new.config.encoder, new.config.features)
        else set()
    )
    stale |= set(BLOCKS) if old.config.recipe != new.config.recipe else set()
    if old.layout.grid != new.layout.grid:
        raise InputError("surrogate.embedding changes every block. Fit without --block.")
    stale |= {"estimator"} if old.estimator is None else set()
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
