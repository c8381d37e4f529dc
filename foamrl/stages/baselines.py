"""Other ways to a controller, for the same validation: none, open loop, and model-free learning."""

import json
import logging
from itertools import count, product, takewhile

from foamrl.control.model_free import ALGORITHMS, train_model_free
from foamrl.data.episodes import save_episode
from foamrl.errors import InputError
from foamrl.runs.policies import AnyPolicy, Feedback, OpenLoop
from foamrl.runs.records import ControllerRecord, Data, settings_of
from foamrl.runs.statistics import judged_steps
from foamrl.stages.simulator import Simulator
from foamrl.storage import code_digest, key_of, seed_of
from foamrl.surrogate.training import Lesson
from foamrl.systems.episode import DIVERGED, Episode
from foamrl.systems.hardware import with_hardware
from foamrl.systems.rollout import Recorder

log = logging.getLogger(__name__)

MODEL_FREE = [*ALGORITHMS, *(f"{name}-history" for name in ALGORITHMS)]
METHODS = ["none", "sinusoid", *MODEL_FREE]
# In multiples of the uncontrolled frequency.
FREQUENCIES = (0.4, 0.6, 0.8, 1.2, 1.5, 2.0, 3.0)


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"There is no baseline {method!r}. Choose from: {', '.join(METHODS)}.")


def learn_baseline(simulator: Simulator, method: str) -> ControllerRecord:
    policy: AnyPolicy
    if method == "none":
        policy, files = OpenLoop(), tuple[str, ...]()
    elif not simulator.live.spec.actions:
        raise InputError("The system has no actuator, so there is no controller to find.")
    elif method == "sinusoid":
        policy, files = _search_sinusoids(simulator)
    else:
        policy, files = _model_free(simulator, method)
    data = Data(on_policy=files, system=simulator.live.key)
    return simulator.run.describe(policy, method, simulator.experiment, data)


def _search_sinusoids(simulator: Simulator) -> tuple[OpenLoop, tuple[str, ...]]:
    """A grid of frequencies and amplitudes, then a finer one around the best, judged by the objective."""
    run, experiment, spec = simulator.run, simulator.experiment, simulator.live.spec
    scores, tried = dict[OpenLoop, float](), list[str]()

    def best_of(candidates: list[tuple[float, float]]) -> OpenLoop:
        sinusoids = [
            OpenLoop(amplitude=amplitude, frequency=frequency) for amplitude, frequency in candidates
        ]
        sinusoids = [sinusoid for sinusoid in dict.fromkeys(sinusoids) if sinusoid not in scores]
        # A shorter episode would take a slow beat for a gain.
        duration = experiment.validation.span
        jobs = [
            simulator.training_job("sinusoid", len(scores) + i, s, duration) for i, s in enumerate(sinusoids)
        ]
        with run.timed("collect"):
            tried.extend(files := simulator.simulate("Trying sinusoids", jobs))
        for sinusoid, episode in zip(sinusoids, run.load(files), strict=True):
            end = episode.rewards(experiment.objective)[-2 * judged_steps(episode) :]
            scores[sinusoid] = -float("inf") if episode.ending == DIVERGED else end.mean()
        return max(scores, key=scores.__getitem__)

    best = best_of(list(product((0.5, 1.0), [ratio / spec.time_scale for ratio in FREQUENCIES])))
    amplitudes = (best.amplitude - 0.25, best.amplitude, min(best.amplitude + 0.25, 1.0))
    best = best_of(list(product(amplitudes, [best.frequency * ratio for ratio in (0.9, 1.0, 1.1)])))
    log.info("The best sinusoid has amplitude %g and %.3g Hz", best.amplitude, best.frequency)
    return best, tuple(tried)


def _model_free(simulator: Simulator, method: str) -> tuple[Feedback, tuple[str, ...]]:
    """Spend `rounds.budget` on episodes of `collect.duration`. The first is uncontrolled."""
    run, experiment, live = simulator.run, simulator.experiment, simulator.live
    flow, duration = experiment.system, experiment.collect.duration
    algorithm, _, with_history = method.partition("-")
    history = experiment.surrogate.observer.history if with_history else 1
    steps = flow.steps_in(duration)
    episodes = flow.steps_in(experiment.rounds.budget) // steps - 1
    if episodes < 1 or steps <= history:
        raise InputError(f"{method} needs rounds.budget to hold two episodes of more than {history} steps.")
    still_job = simulator.training_job("still", 0, OpenLoop(), duration)
    origin = {
        "method": method,
        "settings": settings_of(experiment, "objective", "hardware", "seed"),
        "still": still_job.file,
        "history": history,
        "episodes": episodes,
        "code": code_digest("stages/baselines.py", "control/model_free.py", "control/controller.py"),
    }
    key = key_of(origin)
    file = f"models/{method}-{key}.safetensors"

    def episode_file(index: int) -> str:
        return f"episodes/{method}-{index}-{key}.h5"

    with run.timed("train"):
        observed = simulator.simulate("Observing", [still_job])
        if not (run.folder / file).exists():
            (still,), unwritten = run.load(observed), map(episode_file, count())

            def keep(episode: Episode) -> None:
                save_episode(run.folder / next(unwritten), episode, origin=json.dumps(origin))

            decisions = episodes * (steps - history + 1)
            recorder = Recorder(live.environment(experiment.objective, steps), keep)
            env = with_hardware(recorder, experiment.hardware)
            with env, run.task(f"Training {method} in {live.solver}", decisions) as tick:
                lesson = Lesson(seed_of(experiment.seed, method), tick=tick)
                controller = train_model_free(
                    env, algorithm, history, decisions, still, experiment.objective, lesson
                )
            # The agent begins another episode as soon as one ends, but learns nothing from its first steps.
            recorder.keep_unfinished(history)
            controller.save(run.folder / file, origin)
    # A system that ends episodes early makes more of them.
    made = takewhile(lambda name: (run.folder / name).exists(), map(episode_file, count()))
    return Feedback.of(run.folder, file), (*observed, *made)
