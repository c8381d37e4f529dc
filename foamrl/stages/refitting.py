"""What a round trains again, and for how long."""

from collections.abc import Mapping
from dataclasses import replace

from foamrl.config import Experiment
from foamrl.config.system import Recordings
from foamrl.control.gradient import learns_observer
from foamrl.runs.policies import Feedback
from foamrl.runs.records import Data, SurrogateRecord, settings_of
from foamrl.runs.writing import OpenRun
from foamrl.stages.fit import assessed, fit
from foamrl.stages.progress import refines
from foamrl.stages.simulator import Simulator
from foamrl.stages.train import ALONE, forerunners, is_logged_wake
from foamrl.surrogate.blocks import BLOCKS
from foamrl.surrogate.training import Lesson

# The share of their steps that the blocks around a flow's LSTM take in each of its many rounds.
BRIEF = 0.2
# Beyond this many real steps, the LSTM trains for longer in proportion, up to this factor.
USUAL_STEPS, LONGEST = 400, 4
# For a controller that goes on from the last round's.
LASTING = Lesson(effort=0.6)
# Refining starts the controller again, since it has kept some fault. From then on it only improves that one.
RENEWED = Lesson(effort=2, foresight=1.7, refining=True)
REFINED = replace(RENEWED, effort=1, pace=0.6)
# Without a steady flow to hold, signals are not faint and the sensor head's errors are large. Guarding
# against those would only make the controller timid.
THOROUGH = Lesson(effort=1.5)
# The training after the last round has the best surrogate, so it looks further ahead. No real episode
# checks it, so it takes small steps. Turned steps suit it, but not a policy that is still far from good.
LAST = Lesson(effort=3, pace=0.4, foresight=2.0, turned=True)


def efforts_of(simulator: Simulator, data: Data, effort: float) -> dict[str, float]:
    """The share of its steps that each block takes."""
    experiment, shares = simulator.experiment, dict[str, float]()
    if simulator.live.goes_on and not experiment.surrogate.plain:
        steps = sum(episode.steps for episode in simulator.run.load(data.episodes))
        steps *= 2 if simulator.live.spec.mirror else 1
        shares = dict.fromkeys(("cae", "fae", "heads"), BRIEF)
        shares["observer"] = BRIEF if learns_observer(experiment.surrogate.observer, experiment.agent) else 1
        shares["dynamics"] = min(max(steps / USUAL_STEPS, 1), LONGEST)
    return {block: effort * shares.get(block, 1) for block in BLOCKS}


def policy_lesson(simulator: Simulator, data: Data) -> tuple[bool, Lesson]:
    """Whether a full round goes on with the last one's controller, and how it trains."""
    experiment = simulator.experiment
    # Only a controller with an observer of its own is independent of the surrogate's latent axes.
    if not (data.rounds and learns_observer(experiment.surrogate.observer, experiment.agent)):
        return False, Lesson()
    if not refines(simulator, data.rounds):
        return True, LASTING
    if not simulator.has_steady_start:
        return True, THOROUGH
    return (True, REFINED) if refines(simulator, data.rounds[:-1]) else (False, RENEWED)


def offline_lesson(run: OpenRun, data: Data, experiment: Experiment) -> tuple[Feedback | None, Lesson]:
    """The controller that training without rounds goes on from, and how it trains."""
    if is_logged_wake(experiment, run.load(data.episodes[:1])[0].spec):
        # The first controller is timid, and its successors do better without that start.
        return None, ALONE
    if isinstance(experiment.system, Recordings) and learns_observer(
        experiment.surrogate.observer, experiment.agent
    ):
        settings = settings_of(experiment, "surrogate", "agent", "objective", "hardware", "seed")
        for record in forerunners(run, data):
            if all(record.experiment[name] == section for name, section in settings.items()):
                assert isinstance(record.policy, Feedback)
                return record.policy, LASTING
    return None, Lesson()


def keeps_cae(simulator: Simulator) -> bool:
    """Whether full rounds go on training one CAE. Its features serve the other blocks however they begin."""
    config = simulator.experiment.surrogate
    return "cae" in config.encoder and not config.plain and simulator.live.spec.field is not None


def refit(
    run: OpenRun,
    data: Data,
    experiment: Experiment,
    start: str | None = None,
    efforts: Mapping[str, float] = {},
    warm: bool = False,
) -> SurrogateRecord:
    """With the CAE of `start`, if any. The other blocks begin from its weights only if `warm`."""
    blocks = set(BLOCKS) - {"cae"} - ({"estimator"} if experiment.surrogate.reward == "latent" else set())
    with run.timed("fit"):
        file = fit(run, data, experiment, start, blocks if start else (), efforts, warm and start is not None)
        return assessed(run, data, experiment, file)
