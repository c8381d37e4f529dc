"""A controller for each of several objectives, from one dataset that they all add to."""

from collections.abc import Sequence
from statistics import fmean

from foamrl.config import Experiment
from foamrl.runs.policies import Feedback
from foamrl.runs.records import ControllerRecord, Data
from foamrl.stages.judging import CAPTURE_PERIODS, end_reward
from foamrl.stages.refitting import efforts_of, keeps_cae, refit
from foamrl.stages.simulator import Simulator
from foamrl.stages.train import ALONE, train


def best_for_each(
    simulator: Simulator, first: ControllerRecord, experiments: Sequence[Experiment]
) -> list[ControllerRecord]:
    """`first` was learned in rounds for the first experiment. The others differ in their objective alone.

    Each gets a controller of its own. All are tried from the same start, which validation never has, and
    each experiment keeps the one that does best there by its objective.
    """
    run, data, surrogate = simulator.run, first.data, first.surrogate
    assert surrogate and isinstance(first.policy, Feedback)
    candidates, trials = [(first.policy, surrogate)], list[tuple[str, ...]]()

    def tried(data: Data) -> Data:
        spec, policy = simulator.live.spec, candidates[-1][0]
        duration = min(CAPTURE_PERIODS * spec.time_scale, simulator.experiment.validation.span)
        jobs = [simulator.training_job("trial", k, policy, duration) for k in range(len(simulator.lives))]
        trials.append(simulator.simulate(f"Trying controller {len(candidates)}", jobs))
        return data.model_copy(update={"on_policy": (*data.on_policy, *trials[-1])})

    data = tried(data)
    for experiment in experiments[1:]:
        start = surrogate.file if keeps_cae(simulator) else None
        surrogate = refit(run, data, experiment, start, efforts_of(simulator, data, 1))
        candidates.append((train(run, surrogate.file, data, experiment, lesson=ALONE), surrogate))
        data = tried(data)

    def best(experiment: Experiment) -> ControllerRecord:
        scores = [fmean(end_reward(experiment.objective, e) for e in run.load(files)) for files in trials]
        policy, surrogate = candidates[scores.index(max(scores))]
        rounds = [r.model_copy(update={"chosen": r.chosen and policy == first.policy}) for r in data.rounds]
        known = data.model_copy(update={"rounds": tuple(rounds)})
        return run.describe(policy, first.method, experiment, known, surrogate)

    return list(map(best, experiments))
