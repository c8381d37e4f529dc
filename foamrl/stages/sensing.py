"""Rank sensors by what a run has recorded, and learn a controller that uses a few of them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from foamrl.config import Experiment, Flow, load_experiment
from foamrl.control.controller import Controller
from foamrl.data.episodes import save_episode
from foamrl.runs.policies import Feedback
from foamrl.runs.records import ControllerRecord, Data, SurrogateRecord
from foamrl.runs.writing import OpenRun
from foamrl.stages.fit import assessed, fit
from foamrl.stages.holdout import usable_episodes
from foamrl.stages.train import ALONE, train
from foamrl.storage import key_of
from foamrl.surrogate.fitting import relative_weights
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.ranking import rank
from foamrl.systems.calibration import calibrate
from foamrl.systems.environments import open_system
from foamrl.systems.virtual_sensors import Places, with_sensors

SAMPLES = 2000


@dataclass(frozen=True)
class Basis:
    """What a controller with fewer sensors is learned from."""

    experiment: Experiment
    data: Data
    surrogate: SurrogateRecord


def ranking(
    run: OpenRun, record: ControllerRecord, places: Places | None, count: int
) -> list[tuple[int, float]]:
    """The best of the places, or else of the run's own sensors, at telling the state and the action."""
    assert record.surrogate and isinstance(record.policy, Feedback)
    model, episodes = Surrogate.load(run.folder / record.surrogate.file), usable_episodes(run, record.data)
    data, config = model.dataset(list(episodes.values())), model.config.observer
    readings = data.sensors
    if places:
        readings = torch.from_numpy(np.concatenate([places.read(e) for e in episodes.values()]))
    else:
        readings = readings.index_fill(1, torch.tensor(record.restored().hardware.dead, dtype=torch.long), 0)
    windows = data.fields.thinned(data.windows(config.history, config.history - 1), SAMPLES)
    weights = relative_weights(model, data)[windows[:, -1], None]
    weights = weights / weights.square().mean().sqrt()

    def centred(values: torch.Tensor) -> torch.Tensor:
        return weights * (values - (values * weights**2).mean(-2, keepdim=True))

    histories = (readings / readings.std(0).clamp(min=1e-12))[windows].permute(2, 0, 1)
    histories = histories - histories.mean(-1, keepdim=True) * config.relative
    action = Controller.load(run.folder / record.policy.file)(data.sensors[windows], data.known[windows])
    targets = [centred(values) for values in (model.encode(data)[windows[:, -1]], action)]
    return rank(centred(histories), centred(data.known[windows].flatten(1)), targets, count, config.noise)


def widened(run: OpenRun, basis: Basis, places: Places, chosen: list[int]) -> Basis:
    """With the chosen places as more sensors. Their mirror images come last, where the flow has them."""
    flow, episodes = basis.experiment.system, run.load(basis.data.episodes)
    assert isinstance(flow, Flow)
    images = places.images(flow)
    if any(episode.spec.mirror for episode in episodes):
        chosen = list(dict.fromkeys([*chosen, *images[chosen].tolist()]))
    added = places[chosen]
    groups = [group.model_dump(mode="json", exclude_none=True) for group in (*flow.sensors, *added.groups())]
    experiment = load_experiment(basis.experiment, {"system.sensors": groups})
    calibrate(live := open_system(experiment.system.members[0]))

    # An episode names the one that it went on from, so each keeps its name.
    folder = Path("episodes", f"sensors-{key_of(groups)}")
    moved = {file: str(folder / Path(file).name) for file in basis.data.episodes}
    for (file, new), episode in zip(moved.items(), episodes, strict=True):
        if not (run.folder / new).exists():
            save_episode(run.folder / new, with_sensors(episode, added, added.images(flow), live.spec), file)
    lists = {key: tuple(map(moved.get, getattr(basis.data, key))) for key in ("excitation", "on_policy")}
    data = basis.data.model_copy(update={**lists, "system": ""})
    return Basis(experiment, data, assessed(run, data, experiment, fit(run, data, experiment)))


def learn_with(run: OpenRun, basis: Basis, sensors: list[int], effort: float = 1.0) -> ControllerRecord:
    experiment = load_experiment(basis.experiment, {"surrogate.observer.probes": sensors})
    unchosen = tuple(entry.model_copy(update={"chosen": False}) for entry in basis.data.rounds)
    data = basis.data.model_copy(update={"rounds": unchosen})
    with run.timed("fit"):
        file = fit(run, data, experiment, basis.surrogate.file, ["observer"])
        surrogate = assessed(run, data, experiment, file)
    controller = train(run, file, data, experiment, lesson=replace(ALONE, effort=effort * ALONE.effort))
    return run.describe(controller, experiment.agent.learner, experiment, data, surrogate)
