"""The `fit` stage. It reads episode files, and needs no OpenFOAM."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from foamrl.config import Experiment
from foamrl.errors import InputError
from foamrl.runs.folder import RunFolder
from foamrl.runs.records import Data, SurrogateRecord, settings_of
from foamrl.runs.writing import OpenRun
from foamrl.stages.holdout import split_episodes
from foamrl.stages.machine import device_of, machine_of
from foamrl.storage import code_digest, key_of, seed_of
from foamrl.surrogate.assessment import assess
from foamrl.surrogate.blocks import BLOCKS, blocks_of, keep_blocks, shares_blocks
from foamrl.surrogate.dataset import ranges_of
from foamrl.surrogate.fitting import Fitting
from foamrl.surrogate.model import Surrogate, SurrogateLayout
from foamrl.surrogate.training import Lesson
from foamrl.systems.mirror import mirrored

CODE = (
    "systems/mirror.py",
    "surrogate/*.py",
    "stages/fit.py",
    "stages/holdout.py",
    "systems/episode.py",
    "systems/spec.py",
)


def load_surrogate(run: RunFolder, file: str, experiment: Experiment) -> Surrogate:
    return Surrogate.load(run.folder / file).to(device_of(experiment))


def fit(
    run: OpenRun,
    data: Data,
    experiment: Experiment,
    start: str | None = None,
    blocks: Collection[str] = (),
    efforts: Mapping[str, float] = {},
    warm: bool = False,
) -> str:
    """The file of a surrogate fitted to the data.

    From the surrogate in the file `start`, only `blocks` are trained: from their weights if `warm`,
    or else afresh, together with whatever they outdate.
    `efforts` has the share of its steps that a block takes.
    """
    origin = {
        "settings": settings_of(experiment, "surrogate", "hardware", "seed"),
        "data": data.model_dump(include={"excitation", "on_policy"}),
        "start": start,
        "blocks": sorted(blocks),
        "efforts": dict(efforts),
        "warm": warm,
        "machine": machine_of(experiment),
        "code": code_digest(*CODE),
    }
    file, config = f"models/surrogate-{key_of(origin)}.safetensors", experiment.surrogate
    if (run.folder / file).exists():
        return file

    episodes, _ = split_episodes(run, data, experiment)
    spec = max((episode.spec for episode in episodes), key=lambda spec: (bool(spec.base), bool(spec.spread)))
    estimator = config.reward == "field" or ("estimator" in blocks and not warm)
    if estimator and spec.field is None:
        raise InputError("The CNN-MLP estimator needs snapshots, and this system has no field.")
    layout = SurrogateLayout(
        spec=spec,
        config=config,
        estimator=estimator,
        ranges=ranges_of(episodes),
        informed=not spec.field and config.embedding > 1,
    )
    surrogate = Surrogate(layout, seed_of(experiment.seed, "fit")).to(device_of(experiment))
    old = load_surrogate(run, start, experiment) if start else None
    if afresh := old is None or not shares_blocks(old.layout, layout):
        blocks = BLOCKS
    elif old and warm:
        surrogate = old
    elif old:
        blocks = keep_blocks(old, surrogate, blocks)

    images = [mirrored(episode, episode.spec.mirror) for episode in episodes if episode.spec.mirror]
    fitting = Fitting(surrogate, surrogate.dataset(episodes + images), experiment.hardware)
    if afresh:
        fitting.scale()
    for block in (name for name in blocks_of(layout) if name in blocks):
        lesson = Lesson(seed_of(experiment.seed, len(episodes), block), efforts.get(block, 1.0), warm)
        with run.task(f"Fitting the {block}", lesson.steps(getattr(config, block))) as tick:
            getattr(fitting, block)(replace(lesson, tick=tick))
    surrogate.save(run.folder / file, origin)
    return file


def assessed(run: RunFolder, data: Data, experiment: Experiment, file: str) -> SurrogateRecord:
    """The record of a surrogate from `fit`, with its errors on the held-out data."""
    surrogate = load_surrogate(run, file, experiment)
    held_out = surrogate.dataset(split_episodes(run, data, experiment)[1])
    return SurrogateRecord(
        file=file,
        episodes=data.episodes,
        settings=settings_of(experiment, "surrogate"),
        errors=assess(surrogate, held_out, experiment.hardware),
    )
