"""Where networks are trained, and what of that affects them."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import torch

from foamrl.config import Experiment
from foamrl.errors import InputError
from foamrl.surrogate.training import threads


def device_of(experiment: Experiment) -> torch.device:
    if experiment.device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is 'cuda', but torch finds no CUDA device.")
    return torch.device("cuda" if experiment.device != "cpu" and torch.cuda.is_available() else "cpu")


def machine_of(experiment: Experiment) -> dict[str, object]:
    return {"torch": version("torch"), "device": device_of(experiment).type, "threads": experiment.threads}


@contextmanager
def repeatable_torch(experiment: Experiment) -> Iterator[None]:
    """Results depend on the thread count, and on which of cuDNN's algorithms run."""
    with threads(experiment.threads), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        yield
