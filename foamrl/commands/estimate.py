"""What a run in a flow will take, from the pace of its solver."""

import os

from foamrl.config import Experiment, Flow
from foamrl.config.times import Periods
from foamrl.pace import in_words

# The periods that learning, a controlled episode of validation and an uncontrolled one usually take.
LEARNING, CONTROLLED, UNCONTROLLED = 50, 25, 8
# A start state's bytes for each cell, and how many the spin-up keeps.
CELL_BYTES, STATES = 150, 32
# The solver time from which it is worth saying how to shorten it, s.
LONG = 1200


def estimate(
    experiment: Experiment, cells: int, period: float, pace: float, draft_pace: float, spin_up: float = 0
) -> str:
    """The paces are wall seconds for a second of flow, and `spin_up` is the periods of that still to come."""
    flow, validation = experiment.system, experiment.validation
    assert isinstance(flow, Flow)

    def periods(time: float) -> float:
        return float(time) if isinstance(time, Periods) else time / period

    budget = periods(experiment.rounds.budget)
    learning = min(LEARNING, budget)
    each = CONTROLLED + UNCONTROLLED if validation.duration == "auto" else 2 * periods(validation.span)
    together = experiment.workers or max(len(os.sched_getaffinity(0)) // flow.ranks, 1)
    judging = validation.episodes * each / min(together, 2 * validation.episodes)
    usual, most = (
        len(flow.members) * period * (pace * (spin_up + judging) + draft_pace * part)
        for part in (learning, budget)
    )
    snapshots = (learning + validation.episodes * each) / periods(flow.control_interval)
    disk = (
        snapshots * flow.snapshot_bytes
        + (STATES + learning / periods(experiment.rounds.duration)) * cells * CELL_BYTES
    )
    text = (
        f"The period is {'about ' * bool(spin_up)}{period:.3g} s, "
        f"and the solver takes {in_words(pace * period)} for one. "
        f"Expect {in_words(usual)} of solver time, or {in_words(most)} if all of rounds.budget is used, "
        f"and {disk / 1e6:.0f} MB of disk. Training adds some minutes."
    )
    if usual > LONG:
        text += (
            " To shorten it: more system.ranks, fewer validation.episodes, or a coarser case as system.draft."
        )
    return text
