"""The `train` stage. It reads a surrogate and episode files, and needs no OpenFOAM."""

from dataclasses import replace

import numpy as np

from foamrl.config import Experiment
from foamrl.config.system import Recordings
from foamrl.control.controller import Controller
from foamrl.control.doubt import DoubtedSystem
from foamrl.control.latent_system import LatentSystem
from foamrl.control.learners import train_controller
from foamrl.errors import InputError
from foamrl.runs.policies import Feedback
from foamrl.runs.records import ControllerRecord, Data, settings_of
from foamrl.runs.statistics import judged_steps
from foamrl.runs.writing import OpenRun
from foamrl.stages.collection import safe_reach
from foamrl.stages.fit import CODE as FIT_CODE
from foamrl.stages.fit import load_surrogate
from foamrl.stages.holdout import usable_episodes
from foamrl.stages.machine import machine_of
from foamrl.storage import code_digest, key_of, seed_of
from foamrl.surrogate.training import Lesson
from foamrl.systems.spec import Spec

# A controller that swings between its limits gets about half as much again, and one that stays there more.
HEADROOM = 1.7
ORDINARY = Lesson()
# For a controller that no later round improves.
ALONE = Lesson(effort=2, foresight=1.7)
CODE = (*FIT_CODE, "control/*.py", "stages/train.py", "systems/objective.py", "systems/hardware.py")


def is_logged_wake(experiment: Experiment, spec: Spec) -> bool:
    return isinstance(experiment.system, Recordings) and spec.base is not None


def forerunners(run: OpenRun, data: Data) -> list[ControllerRecord]:
    """The controllers from only some of these data, latest first. The rest may be of their trials."""
    return [
        record
        for record in map(run.controller, reversed(run.numbers))
        if isinstance(record.policy, Feedback) and set(record.data.episodes) < set(data.episodes)
    ]


def _reach(run: OpenRun, data: Data) -> tuple[float, ...]:
    """Each actuator's authority, or more where controllers have kept using most of what they had."""
    episodes = run.load(data.episodes)
    reach = np.min([episode.spec.authority for episode in episodes], 0)
    for episode in (episode for episode in run.load(data.on_policy) if episode.steps):
        end = episode.actions[-judged_steps(episode) :] - episode.spec.rest
        reach = np.maximum(reach, HEADROOM * np.sqrt(np.mean(end**2, 0)))
    if mirror := episodes[0].spec.mirror:
        reach = np.maximum(reach, abs(mirror.actions(reach)))
    reach = np.minimum(reach, safe_reach(episodes))
    return () if (reach == 1).all() else tuple(reach.tolist())


def train(
    run: OpenRun,
    surrogate: str,
    data: Data,
    experiment: Experiment,
    previous: Feedback | None = None,
    lesson: Lesson = ORDINARY,
) -> Feedback:
    """A controller trained in the surrogate of that file, on rollouts that start from the data's states."""
    agent, reach = experiment.agent, _reach(run, data)
    if doubted := is_logged_wake(experiment, run.load(data.episodes[:1])[0].spec):
        lesson = replace(lesson, refining=bool(forerunners(run, data)))
    origin = {
        "settings": settings_of(experiment, "agent", "objective", "hardware", "seed"),
        "data": data.model_dump(include={"excitation", "on_policy"}),
        "surrogate": surrogate,
        "start": previous and previous.file,
        "lesson": {
            key: getattr(lesson, key) for key in ("effort", "pace", "foresight", "refining", "turned")
        },
        "reach": reach,
        "machine": machine_of(experiment),
        "code": code_digest(*CODE),
    }
    file = f"models/controller-{key_of(origin)}.safetensors"
    with run.timed("train"):
        if not (run.folder / file).exists():
            model = load_surrogate(run, surrogate, experiment)
            if not model.spec.actions:
                raise InputError("The system has no actuator, so there is no controller to train.")
            rows = model.dataset(list(usable_episodes(run, data).values()))
            system = (DoubtedSystem if doubted else LatentSystem)(model, rows, experiment, lesson.refining)
            start = Controller.load(run.folder / previous.file) if previous else None
            lesson = replace(lesson, seed=seed_of(experiment.seed, len(data.episodes), "train"))
            with run.task("Training the agent", lesson.steps(agent.training)) as tick:
                controller = train_controller(system, agent, start, replace(lesson, tick=tick), reach)
            controller.save(run.folder / file, origin)
    return Feedback.of(run.folder, file)
