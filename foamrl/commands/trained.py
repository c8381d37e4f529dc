"""What a finished run offers to Python programs."""

from pathlib import Path

import torch

from foamrl.config import load_experiment
from foamrl.control.controller import Controller
from foamrl.control.latent_env import LatentEnv, LatentVecEnv
from foamrl.control.latent_system import LatentSystem
from foamrl.data.episodes import open_episode
from foamrl.errors import InputError
from foamrl.runs.ledger import Ledger
from foamrl.runs.policies import Feedback
from foamrl.surrogate.model import Surrogate


def load_controller(path: str | Path) -> Controller:
    """The controller of a run folder, or the one in a `.safetensors` file."""
    return Controller.load(controller_file(Path(path)))


def controller_file(path: Path) -> Path:
    if path.is_file():
        return path
    controller = Ledger.load(path).controller
    if not isinstance(controller, Feedback):
        raise InputError(f"{path} has no feedback controller. Run `foamrl train` first.")
    return path / controller.file


def make_latent_vec_env(folder: str | Path, count: int = 256, device: str = "cpu") -> LatentVecEnv:
    """The run's surrogate as `count` environments for stable-baselines3."""
    system, steps = _latent_system(Path(folder), torch.device(device))
    return LatentVecEnv(system, count, steps)


def make_latent_env(folder: str | Path) -> LatentEnv:
    """The run's surrogate as a Gymnasium environment, with episodes of the validation length."""
    return LatentEnv(*_latent_system(Path(folder), torch.device("cpu")))


def _latent_system(folder: Path, device: torch.device) -> tuple[LatentSystem, int]:
    ledger = Ledger.load(folder)
    surrogate = Surrogate.load(folder / ledger.surrogate_in(folder)).to(device)
    experiment = load_experiment(folder)
    data = surrogate.dataset([open_episode(folder / file) for file in ledger.episodes])
    system = LatentSystem(surrogate, data, experiment)
    return system, experiment.system.steps_in(experiment.validation.duration)
