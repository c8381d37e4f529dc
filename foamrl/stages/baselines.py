"""Other ways to a controller, for the same validation: none, open loop, and model-free learning."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, count, product, takewhile, zip_longest

from foamrl.config import Flow
from foamrl.control.model_free import ALGORITHMS, train_model_free
from foamrl.data.episodes import open_episode, save_episode
from foamrl.errors import InputError
from foamrl.runs.policies import AnyPolicy, Feedback, OpenLoop
from foamrl.runs.records import ControllerRecord, Data, settings_of
from foamrl.runs.statistics import judged_steps
from foamrl.stages.machine import machine_of
from foamrl.stages.simulator import Simulator
from foamrl.storage import code_digest, key_of, seed_of
from foamrl.surrogate.training import Lesson
from foamrl.systems.episode import DIVERGED, Episode
from foamrl.systems.hardware import with_hardware
from foamrl.systems.replay import Replaying
from foamrl.systems.rollout import Recorder

log = logging.getLogger(__name__)

MODEL_FREE = [*ALGORITHMS, *(f"{name}-history" for name in ALGORITHMS)]
METHODS = ["none", "sinusoid", *MODEL_FREE]
CODE = ("stages/baselines.py", "control/model_free.py", "control/controller.py", "systems/replay.py")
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
    data = Data(on_policy=files, system=simulator.key)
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
    """Spend `rounds.budget` on episodes of `collect.duration`. The first is uncontrolled.

    In a flow, PPO runs `rounds.episodes` solvers at once. In a range, every agent has one for each value.
    """
    run, experiment, lives = simulator.run, simulator.experiment, simulator.lives
    flow, duration = experiment.system, experiment.collect.duration
    algorithm, _, with_history = method.partition("-")
    history = experiment.surrogate.observer.history if with_history else 1
    steps = flow.steps_in(duration)
    solvers = len(lives) * (
        experiment.rounds.episodes if algorithm == "ppo" and isinstance(flow, Flow) else 1
    )
    episodes = (len(lives) * (flow.steps_in(experiment.rounds.budget) // steps) - 1) // solvers * solvers
    if episodes < 1 or steps <= history:
        raise InputError(
            f"{method} needs rounds.budget to hold {solvers + 1} episodes of more than {history} steps."
        )
    still_job = simulator.training_job("still", 0, OpenLoop(), duration)
    origin = {
        "method": method,
        "settings": settings_of(experiment, "objective", "hardware", "seed"),
        "still": still_job.file,
        "system": simulator.key,
        "history": history,
        "episodes": episodes,
        "solvers": solvers,
        "machine": machine_of(experiment),
        "code": code_digest(*CODE),
    }
    key = key_of(origin)
    file = f"models/{method}-{key}.safetensors"

    def files_of(solver: int) -> Iterator[str]:
        return (f"episodes/{method}-{index}-{key}.h5" for index in count(solver, solvers))

    def recorder_of(solver: int) -> Recorder:
        def following() -> tuple[int, Episode | None]:
            begun.append(name := next(files))
            stored = open_episode(run.folder / name) if (run.folder / name).exists() else None
            return seed_of(experiment.seed, method, solver, len(begun)), stored

        def keep(episode: Episode) -> None:
            if not (run.folder / begun[-1]).exists():
                save_episode(run.folder / begun[-1], episode, origin=json.dumps(origin))

        files, begun = files_of(solver), list[str]()
        return Recorder(
            Replaying(lives[solver % len(lives)].environment(experiment.objective, steps), following), keep
        )

    with run.timed("train"):
        observed = simulator.simulate("Observing", [still_job])
        if not (run.folder / file).exists():
            decisions, recorders = episodes * (steps - history + 1), list(map(recorder_of, range(solvers)))
            with (
                ExitStack() as held,
                run.task(f"Training {method} in {lives[0].solver}", decisions // solvers) as tick,
            ):
                envs = [held.enter_context(with_hardware(env, experiment.hardware)) for env in recorders]
                lesson = Lesson(seed_of(experiment.seed, method), tick=tick)
                controller = train_model_free(
                    envs, algorithm, history, decisions, run.load(observed)[0], experiment.objective, lesson
                )
            # The agent begins another episode as soon as one ends, but learns nothing from its first steps.
            for recorder in recorders:
                recorder.keep_unfinished(history)
            controller.save(run.folder / file, origin)
    # A system that ends episodes early makes more of them.
    made = (takewhile(lambda name: (run.folder / name).exists(), files_of(k)) for k in range(solvers))
    return Feedback.of(run.folder, file), (*observed, *filter(None, chain(*zip_longest(*made))))
