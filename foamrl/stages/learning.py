"""The `fit` and `train` stages. They read episode files, and need no OpenFOAM."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import torch

from foamrl.config import Experiment
from foamrl.control.controller import Controller
from foamrl.control.latent_system import LatentSystem
from foamrl.control.learners import train_controller
from foamrl.errors import InputError
from foamrl.runs.policies import Feedback, digest_of
from foamrl.stages.run_folder import Run
from foamrl.storage import key_of, seed_of
from foamrl.surrogate.assessment import assess, context_steps
from foamrl.surrogate.blocks import BLOCKS, blocks_of, keep_blocks
from foamrl.surrogate.fitting import Fitting
from foamrl.surrogate.model import Surrogate, SurrogateLayout
from foamrl.surrogate.training import Lesson, threads
from foamrl.systems.episode import Episode
from foamrl.systems.spec import Spec


def device_of(experiment: Experiment) -> torch.device:
    if experiment.device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is 'cuda', but torch finds no CUDA device.")
    return torch.device("cuda" if experiment.device != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def repeatable_torch(experiment: Experiment) -> Iterator[None]:
    """Results depend on the thread count, and on which of cuDNN's algorithms run."""
    with threads(experiment.threads), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        yield


def check_lengths(experiment: Experiment, spec: Spec) -> None:
    """Refuse episodes that would be too short to fit to, before any is collected."""
    config, flow = experiment.surrogate, experiment.system
    context = _past(experiment, spec)
    needed = max(context + 1, config.dynamics.warm_up + spec.steps_in(config.dynamics.horizon))
    if (steps := _fitted_steps(experiment, flow.steps_in(experiment.collect.duration))) < needed:
        raise InputError(
            f"collect.duration leaves {steps} control steps to fit to; the surrogate needs {needed}."
        )
    if (steps := flow.steps_in(min([*experiment.rounds.scouting, experiment.rounds.duration]))) <= context:
        raise InputError(f"rounds has an episode of {steps} control steps; it needs {context + 1}.")


def _past(experiment: Experiment, spec: Spec) -> int:
    """Steps that must precede a state for the surrogate to start from it."""
    config = experiment.surrogate
    return context_steps(config, experiment.hardware) + (0 if spec.field else config.embedding - 1)


def _fitted_steps(experiment: Experiment, steps: int) -> int:
    return steps - max(1, round(experiment.surrogate.holdout * steps))


def split_episodes(run: Run, context: int | None = None) -> tuple[list[Episode], list[Episode]]:
    """What is fitted to, and what is held out, with `context` steps of its past to start from."""
    if not run.ledger.episodes:
        raise InputError(f"{run.folder} has no episodes yet. Run `foamrl collect` first.")
    tested = set(run.ledger.excitation or run.ledger.episodes)
    fitted, held_out = [], []
    episodes = run.load(run.ledger.episodes)
    context = _past(run.experiment, episodes[0].spec) if context is None else context
    for file, episode in zip(run.ledger.episodes, episodes, strict=True):
        cut = _fitted_steps(run.experiment, episode.steps) if file in tested else episode.steps
        fitted.append(episode.part(0, cut))
        if file in tested:
            held_out.append(episode.part(max(cut - context, 0)))
    return fitted, held_out


def _model_file(run: Run, kind: str, *inputs: object) -> str:
    experiment = run.experiment
    setting = [version("foamrl"), version("torch"), device_of(experiment).type, experiment.threads]
    key = key_of(setting, experiment.seed, experiment.hardware, run.ledger.episodes, inputs)
    return f"models/{kind}-{key}.safetensors"


def load_surrogate(run: Run, file: str) -> Surrogate:
    return Surrogate.load(run.folder / file).to(device_of(run.experiment))


def fit(
    run: Run, start: str | None = None, blocks: Collection[str] = (), effort: float = 1.0, warm: bool = False
) -> str:
    """The file of a surrogate fitted to the ledger's episodes.

    From the surrogate in the file `start`, only `blocks` are trained: from their weights if `warm`,
    or else afresh, together with whatever they outdate.
    """
    experiment, config, device = run.experiment, run.experiment.surrogate, device_of(run.experiment)
    file = _model_file(run, "surrogate", config, start, sorted(blocks), effort, warm)
    if (run.folder / file).exists():
        return file

    episodes, _ = split_episodes(run)
    unmeasured = any(np.isnan(episode.quantities).any() for episode in episodes)
    estimator = config.reward == "field" or unmeasured or ("estimator" in blocks and not warm)
    if estimator and episodes[0].spec.field is None:
        raise InputError("The CNN-MLP estimator needs snapshots, and this system has no field.")
    layout = SurrogateLayout(spec=episodes[0].spec, config=config, estimator=estimator)
    surrogate = Surrogate(layout, seed_of(experiment.seed, "fit")).to(device)
    if start is None:
        blocks = BLOCKS
    elif warm:
        surrogate = load_surrogate(run, start)
    else:
        blocks = keep_blocks(load_surrogate(run, start), surrogate, blocks)

    fitting = Fitting(surrogate, surrogate.dataset(episodes), experiment.hardware)
    if start is None:
        fitting.scale()
    for block in (name for name in blocks_of(layout) if name in blocks):
        lesson = Lesson(seed_of(experiment.seed, len(episodes), block), effort, warm)
        with run.task(f"Fitting the {block}", lesson.steps(getattr(config, block))) as tick:
            getattr(fitting, block)(replace(lesson, tick=tick))
    surrogate.save(run.folder / file)
    return file


def adopt_surrogate(run: Run, file: str) -> None:
    """Make a surrogate current, and measure its errors on the held-out data."""
    surrogate = load_surrogate(run, file)
    held_out = surrogate.dataset(split_episodes(run)[1])
    run.ledger.surrogate, run.ledger.errors = file, assess(surrogate, held_out, run.experiment.hardware)


def train(run: Run, previous: Feedback | None = None, effort: float = 1.0, pace: float = 1.0) -> Feedback:
    """Train a controller in the ledger's surrogate."""
    experiment, agent = run.experiment, run.experiment.agent
    file = _model_file(
        run, "controller", run.ledger.surrogate, agent, experiment.objective, previous, effort, pace
    )
    with run.stage("train"):
        if not (run.folder / file).exists():
            surrogate = load_surrogate(run, run.surrogate)
            if not surrogate.spec.actions:
                raise InputError("The system has no actuator, so there is no controller to train.")
            system = LatentSystem(surrogate, surrogate.dataset(run.load(run.ledger.episodes)), experiment)
            start = Controller.load(run.folder / previous.file) if previous else None
            lesson = Lesson(seed_of(experiment.seed, len(run.ledger.episodes), "train"), effort, pace=pace)
            with run.task("Training the agent", lesson.steps(agent.training)) as tick:
                train_controller(system, agent, start, replace(lesson, tick=tick)).save(run.folder / file)
    return feedback(run, file)


def feedback(run: Run, file: str) -> Feedback:
    return Feedback(file=file, digest=digest_of(run.folder / file))
