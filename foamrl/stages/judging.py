"""How a round's controller did in the real system, beside what the surrogate expected."""

from collections.abc import Sequence
from statistics import fmean

import torch

from foamrl.config import Experiment
from foamrl.control.controller import Controller
from foamrl.control.gradient import Imagination
from foamrl.control.guidance import guided
from foamrl.control.latent_system import LatentSystem
from foamrl.runs.policies import Feedback
from foamrl.runs.records import Data, Round
from foamrl.runs.results import spent_times
from foamrl.runs.statistics import judged_steps
from foamrl.runs.writing import OpenRun
from foamrl.stages.fit import load_surrogate
from foamrl.stages.holdout import past_steps
from foamrl.stages.progress import CALM, lift_swing
from foamrl.surrogate.assessment import assess
from foamrl.systems.episode import DIVERGED, Episode
from foamrl.systems.objective import trailing

CAPTURE_PERIODS, JUDGED_PERIODS = 15, 6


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

    episodes, spent = run.load(files), sum(spent_times(run.load(data.episodes)))
    first, scores = past_steps(experiment, episodes[0].spec), [score(e) for e in episodes if e.steps]
    # Episodes may end early. Those that can be started from are compared as far as all of them go.
    long = [episode for episode in episodes if episode.steps > first]
    steps, predicted, real, errors = 0, 0.0, 0.0, {}
    if long:
        with run.timed("judge"):
            model = load_surrogate(run, surrogate, experiment)
            system = LatentSystem(model, rows := model.dataset(long), experiment)
            firsts = system.starts[rows.step[system.starts[:, 0]] == 0]
            state = system.start_from(firsts, torch.Generator(model.device).manual_seed(0))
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


def expects_capture(
    run: OpenRun, data: Data, experiment: Experiment, surrogate: str, controller: Feedback
) -> bool:
    """Whether, in the surrogate, the controller calms the shedding flow.

    A flow's episodes go on from each other, so the real ones show only that it holds a calm one.
    """
    with run.timed("judge"):
        model = load_surrogate(run, surrogate, experiment)
        system = LatentSystem(model, model.dataset(run.load(data.episodes[:1])), experiment)
        policy, spec = Controller.load(run.folder / controller.file).to(model.device), model.spec
        state, lifts = system.start_from(system.starts[:1], torch.Generator(model.device).manual_seed(0)), []
        for _ in range(spec.steps_in(CAPTURE_PERIODS)):
            state = system.advance(state, policy(*state.loop.seen))
            lifts.append(
                model.quantities(state.loop.latent, state.loop.ramp)[..., spec.quantities.index("cl")]
            )
        swing = torch.stack(lifts[-spec.steps_in(JUDGED_PERIODS) :]).std(0).mean()
    return float(swing) < CALM * lift_swing(spec)
