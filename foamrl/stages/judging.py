"""How a round's controller did in the real system, beside what the surrogate expected."""

import math
from collections.abc import Sequence
from statistics import fmean

import torch

from foamrl.config import Experiment, Objective
from foamrl.control.controller import Controller
from foamrl.control.gradient import Imagination
from foamrl.control.guidance import guided
from foamrl.control.latent_system import LatentSystem, State
from foamrl.runs.policies import Feedback
from foamrl.runs.records import Data, Round
from foamrl.runs.results import spent_times
from foamrl.runs.statistics import judged_steps
from foamrl.runs.writing import OpenRun
from foamrl.stages.fit import load_surrogate
from foamrl.stages.holdout import past_steps
from foamrl.stages.progress import CALM, lift_swing
from foamrl.surrogate.assessment import assess
from foamrl.systems.episode import DIVERGED, STEADY_START, Episode
from foamrl.systems.objective import trailing

CAPTURE_PERIODS, JUDGED_PERIODS = 15, 6


def end_reward(objective: Objective, episode: Episode) -> float:
    steps = min(judged_steps(episode), episode.spec.steps_in(JUDGED_PERIODS))
    return -math.inf if episode.ending == DIVERGED else float(episode.rewards(objective)[-steps:].mean())


def judge_round(
    run: OpenRun,
    data: Data,
    experiment: Experiment,
    surrogate: str,
    controller: Feedback,
    files: Sequence[str],
    scouting: bool,
) -> Round:
    """`files` are the round's episodes, which the data include. Returns run from the first decision on."""

    def score(episode: Episode) -> float:
        guidance = guided(experiment, episode.spec)
        recent = trailing(episode.quantities, guidance.window)
        shaped = episode.rewards(experiment.objective) + guidance.reward(
            episode.spec.quantities, recent, episode.actions
        )
        return shaped[-judged_steps(episode) :].mean()

    episodes, spent = run.load(files), sum(spent_times(run.load(data.spent)))
    first, scores = past_steps(experiment, episodes[0].spec), [score(e) for e in episodes if e.steps]
    # Episodes may end early. Those that can be started from are compared as far as all of them go.
    long = [episode for episode in episodes if episode.steps > first]
    steps, predicted, real, errors = 0, 0.0, 0.0, {}
    if long:
        with run.timed("judge"):
            model = load_surrogate(run, surrogate, experiment)
            system = LatentSystem(model, rows := model.dataset(long), experiment)
            state = system.start_from(system.first_starts, torch.Generator(model.device).manual_seed(0))
            policy = Controller.load(run.folder / controller.file).to(model.device)
            steps = min(episode.steps for episode in long) - first
            predicted = float(Imagination(system, policy)(state, steps)[0].sum(0).mean())
            real = fmean(e.rewards(experiment.objective)[first : first + steps].sum() for e in long)
            errors = assess(model, rows, experiment.hardware)
    return Round(
        number=len(data.rounds),
        real_time=round(spent, 9),
        predicted_return=predicted,
        real_return=real,
        steps=steps,
        score=fmean(scores or [0]),
        errors=errors,
        scouting=scouting,
        diverged=any(episode.ending == DIVERGED for episode in episodes),
    )


class Forecast:
    """What a surrogate expects of controllers that start in the shedding flow.

    A flow's episodes go on from each other, so the real ones show only how they cope with what they inherit.
    """

    def __init__(self, run: OpenRun, data: Data, experiment: Experiment, surrogate: str) -> None:
        self._folder, self._model = run.folder, load_surrogate(run, surrogate, experiment)
        shedding = [episode for episode in run.load(data.excitation) if episode.start != STEADY_START]
        # The first of the longest, for each value of a range.
        longest = {str(e.spec.parameters): e for e in sorted(shedding, key=lambda e: -e.steps)[::-1]}
        self._system = LatentSystem(self._model, self._model.dataset(list(longest.values())), experiment)

    def _loop(self, controller: Feedback) -> tuple[Imagination, State]:
        system, device = self._system, self._model.device
        policy = Controller.load(self._folder / controller.file).to(device)
        return Imagination(system, policy), system.start_from(
            system.first_starts, torch.Generator(device).manual_seed(0)
        )

    def calms(self, controller: Feedback) -> bool:
        (imagine, start), spec = self._loop(controller), self._model.spec
        latents, ramps, _ = imagine.follow(start, spec.steps_in(CAPTURE_PERIODS))
        recent = self._model.quantities(latents, ramps)[-spec.steps_in(JUDGED_PERIODS) :]
        lifts = recent[..., spec.quantities.index("cl")]
        return float(lifts.std(0).mean()) < CALM * lift_swing(spec)

    def score(self, controller: Feedback) -> float:
        """The mean reward once it has had time to calm the flow."""
        (imagine, start), steps = self._loop(controller), self._model.spec.steps_in(CAPTURE_PERIODS)
        return float(imagine(start, 2 * steps)[0][steps:].mean())
