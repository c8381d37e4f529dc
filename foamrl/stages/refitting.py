"""What a round trains again, and for how long."""

from collections.abc import Mapping

from foamrl.config import Experiment
from foamrl.control.gradient import learns_observer
from foamrl.runs.records import Data, SurrogateRecord
from foamrl.runs.writing import OpenRun
from foamrl.stages.fit import assessed, fit
from foamrl.stages.simulator import Simulator
from foamrl.surrogate.blocks import BLOCKS

# The share of their steps that the blocks around a flow's LSTM take in each of its many rounds.
BRIEF = 0.2
# Beyond this many real steps, the LSTM trains for longer in proportion, up to this factor.
USUAL_STEPS, LONGEST = 400, 4
# The share of its steps for a controller that goes on from the last round's, and for one that starts again
# because this many periods of flow have not been enough.
LASTING, RENEWED, STUCK_PERIODS = 0.6, 2.0, 45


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


def policy_effort(simulator: Simulator, data: Data) -> tuple[bool, float]:
    """Whether a full round goes on with the last one's controller, and the share of its steps to take."""
    experiment = simulator.experiment
    # Only a controller with an observer of its own is independent of the surrogate's latent axes.
    if not (data.rounds and learns_observer(experiment.surrogate.observer, experiment.agent)):
        return False, 1.0
    stuck = (
        sum(e.duration for e in simulator.run.load(data.episodes))
        > STUCK_PERIODS * simulator.live.spec.time_scale
    )
    return (False, RENEWED) if stuck else (True, LASTING)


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
