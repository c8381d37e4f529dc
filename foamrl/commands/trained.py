"""What a finished run offers to Python programs."""

from pathlib import Path

import torch
from numpy.typing import ArrayLike

from foamrl.control.controller import Controller
from foamrl.control.latent_env import LatentEnv, LatentVecEnv
from foamrl.control.latent_system import LatentSystem
from foamrl.data.episodes import open_episode
from foamrl.runs.folder import RunFolder
from foamrl.stages.given import file_of
from foamrl.stages.holdout import usable_episodes
from foamrl.surrogate import forecasting
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.training import threads
from foamrl.systems.episode import Episode


def load_controller(path: str | Path, number: int | None = None) -> Controller:
    """A run folder's controller, by default the current one, or the one in a `.safetensors` file."""
    return Controller.load(file_of(Path(path), number))


def forecast(
    folder: str | Path, episode: Episode | str | Path, actions: ArrayLike, start: int = -1
) -> Episode:
    """What the run's surrogate expects after state `start` of an episode, by default the last.

    `actions` is [steps, actions], in [-1, 1].
    """
    run = RunFolder(Path(folder))
    recorded = episode if isinstance(episode, Episode) else open_episode(Path(episode))
    with threads(1):
        return forecasting.forecast(Surrogate.load(run.folder / run.surrogate.file), recorded, actions, start)


def make_latent_vec_env(folder: str | Path, count: int = 256, device: str = "cpu") -> LatentVecEnv:
    """The run's surrogate as `count` environments for stable-baselines3."""
    system, steps = _latent_system(Path(folder), torch.device(device))
    return LatentVecEnv(system, count, steps)


def make_latent_env(folder: str | Path) -> LatentEnv:
    """The run's surrogate as a Gymnasium environment, with episodes of the validation length."""
    return LatentEnv(*_latent_system(Path(folder), torch.device("cpu")))


def _latent_system(folder: Path, device: torch.device) -> tuple[LatentSystem, int]:
    run = RunFolder(folder)
    surrogate, experiment = Surrogate.load(folder / run.surrogate.file).to(device), run.experiment()
    data = surrogate.dataset(list(usable_episodes(run, run.ledger.data).values()))
    system = LatentSystem(surrogate, data, experiment)
    return system, experiment.system.steps_in(experiment.validation.span)
