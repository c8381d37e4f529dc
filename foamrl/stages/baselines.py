"""Other ways to a controller, for the same validation: none, open loop, and model-free learning."""

import logging
from itertools import count, product, takewhile

from foamrl.control.model_free import ALGORITHMS, train_model_free
from foamrl.data.episodes import save_episode
from foamrl.errors import InputError
from foamrl.runs.policies import OpenLoop
from foamrl.runs.statistics import judged_steps
from foamrl.stages.collection import training_job
from foamrl.stages.learning import feedback
from foamrl.stages.run_folder import Run
from foamrl.storage import key_of, seed_of
from foamrl.surrogate.training import Lesson
from foamrl.systems.episode import Episode
from foamrl.systems.hardware import with_hardware
from foamrl.systems.rollout import Recorder
from foamrl.systems.spec import Spec

log = logging.getLogger(__name__)

MODEL_FREE = [*ALGORITHMS, *(f"{name}-history" for name in ALGORITHMS)]
METHODS = ["none", "sinusoid", *MODEL_FREE]
# In multiples of the uncontrolled frequency.
FREQUENCIES = (0.4, 0.6, 0.8, 1.2, 1.5, 2.0, 3.0)


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"There is no baseline {method!r}. Choose from: {', '.join(METHODS)}.")


def learn_baseline(run: Run, method: str, spec: Spec) -> None:
    if not spec.actions and method != "none":
        raise InputError("The system has no actuator, so there is no controller to find.")
    run.start_afresh(run.live.key)
    if method == "none":
        run.adopt_controller(OpenLoop(), method)
    elif method == "sinusoid":
        _search_sinusoids(run, spec)
    else:
        _model_free(run, method)


def _search_sinusoids(run: Run, spec: Spec) -> None:
    """A grid of frequencies and amplitudes, then a finer one around the best, judged by the objective."""
    experiment, scores = run.experiment, dict[OpenLoop, float]()

    def best_of(candidates: list[tuple[float, float]]) -> OpenLoop:
        sinusoids = [
            OpenLoop(amplitude=amplitude, frequency=frequency) for amplitude, frequency in candidates
        ]
        sinusoids = [sinusoid for sinusoid in dict.fromkeys(sinusoids) if sinusoid not in scores]
        # A shorter episode would take a slow beat for a gain.
        duration = experiment.validation.duration
        jobs = [training_job(run, "sinusoid", len(scores) + i, s, duration) for i, s in enumerate(sinusoids)]
        with run.stage("collect"):
            files = run.simulate("Trying sinusoids", jobs)
            run.ledger.on_policy += files
        for sinusoid, episode in zip(sinusoids, run.load(files), strict=True):
            scores[sinusoid] = episode.rewards(experiment.objective)[-2 * judged_steps(episode) :].mean()
        return max(scores, key=scores.__getitem__)

    best = best_of(list(product((0.5, 1.0), [ratio / spec.time_scale for ratio in FREQUENCIES])))
    amplitudes = (best.amplitude - 0.25, best.amplitude, min(best.amplitude + 0.25, 1.0))
    best = best_of(list(product(amplitudes, [best.frequency * ratio for ratio in (0.9, 1.0, 1.1)])))
    log.info("The best sinusoid has amplitude %g and %.3g Hz", best.amplitude, best.frequency)
    run.adopt_controller(best, "sinusoid")


def _model_free(run: Run, method: str) -> None:
    """Spend `rounds.budget` on episodes of `collect.duration`. The first is uncontrolled."""
    experiment, flow, duration = run.experiment, run.experiment.system, run.experiment.collect.duration
    algorithm, _, with_history = method.partition("-")
    history = experiment.surrogate.observer.history if with_history else 1
    steps = flow.steps_in(duration)
    episodes = flow.steps_in(experiment.rounds.budget) // steps - 1
    if episodes < 1 or steps <= history:
        raise InputError(f"{method} needs rounds.budget to hold two episodes of more than {history} steps.")
    key = key_of(
        run.live.key, experiment.seed, experiment.objective, experiment.hardware, history, steps, episodes
    )
    file = f"models/{method}-{key}.safetensors"

    def episode_file(index: int) -> str:
        return f"episodes/{method}-{index}-{key}.h5"

    with run.stage("train"):
        run.ledger.on_policy = run.simulate(
            "Observing", [training_job(run, "still", 0, OpenLoop(), duration)]
        )
        if not (run.folder / file).exists():
            (still,), unwritten = run.load(run.ledger.on_policy), map(episode_file, count())

            def keep(episode: Episode) -> None:
                save_episode(run.folder / next(unwritten), episode, origin=method)

            decisions = episodes * (steps - history + 1)
            env = with_hardware(
                Recorder(run.live.environment(experiment.objective, steps), keep), experiment.hardware
            )
            with env, run.task(f"Training {method} in {run.live.solver}", decisions) as tick:
                lesson = Lesson(seed_of(experiment.seed, method), tick=tick)
                controller = train_model_free(
                    env, algorithm, history, decisions, still, experiment.objective, lesson
                )
            controller.save(run.folder / file)
        # A system that ends episodes early makes more of them.
        run.ledger.on_policy += takewhile(
            lambda name: (run.folder / name).exists(), map(episode_file, count())
        )
        run.adopt_controller(feedback(run, file), method)
