"""The real episodes of a round: where each starts, how long it is, and how much noise it has."""

from foamrl.execution.jobs import Job
from foamrl.runs.policies import Feedback
from foamrl.stages.progress import CALM, Progress
from foamrl.stages.simulator import Simulator
from foamrl.systems.live import STEADY

# The share of an episode that has action noise. The rest shows how the controller recovers from it.
SCOUTING_EXPLORED, FULL_EXPLORED, LIVELY_EXPLORED, HOLDING_EXPLORED = 0.5, 0.3, 0.7, 0.6
# Over `rounds.duration`: the episode from the steady flow, and a round that has little left to show.
HOLDING, STAYING = 0.5, 0.6
# The share of the way to the steady flow from which a round's own episodes show enough of it.
CLOSE = 0.8
# The motion from which there is all of the action noise, and the most of it that there is in refining.
LOUD, GENTLE = 0.9, 0.4


def holding_time(simulator: Simulator) -> float:
    return HOLDING * simulator.experiment.rounds.duration * simulator.has_steady_start


def round_jobs(
    simulator: Simulator,
    number: int,
    controller: Feedback,
    last: tuple[str, ...],
    progress: Progress | None,
    staying: bool,
    refining: bool,
) -> list[Job]:
    """A flow's episodes go on from the `last` round's. Until they near the steady flow, one starts there."""
    config, stage, jobs = simulator.experiment.rounds, f"round{number + 1}", []

    def policy(noise: float, share: float, past: str | None) -> Feedback:
        return controller.model_copy(update={"exploration": noise, "explored": share, "past": past or ""})

    explored = SCOUTING_EXPLORED if config.scouts(number) else FULL_EXPLORED
    if simulator.has_steady_start and not config.scouts(number):
        # Without noise, the effects of state and action cannot be told apart. With it, no flow gets still.
        explored = LIVELY_EXPLORED if progress is None or progress.lively else 0
    # Noise in proportion to the motion does not by itself keep the flow lively.
    share = min(GENTLE if refining else 1, progress.motion[-1] / LOUD if progress else 1)
    duration, noise = config.duration_of(number), float(share * config.exploration)
    # The sensors may be unable to hold the steady flow, so refining keeps to the flow that there is.
    brief = staying or (progress and progress.near and progress.motion[-1] < CALM and not refining)
    duration = STAYING * duration if brief else duration + holding_time(simulator) * refining
    duration = max(duration, simulator.live.spec.control_interval)
    for index in range(config.episodes * len(simulator.lives)):
        before = simulator.run.load(last)[index] if last else None
        start = last[index] if before and before.handed_on else None
        job = simulator.training_job(stage, index, policy(noise, explored, start), duration, start)
        # A flow that needed a shorter step would most likely diverge again without it.
        substeps = before.substeps if before and start else 1
        jobs.append(job.changed(hands_on=simulator.live.goes_on, substeps=substeps))
    if simulator.has_steady_start and not (staying or refining or (progress and progress.way > CLOSE)):
        gentle = policy(config.exploration / 2, HOLDING_EXPLORED, STEADY)
        jobs.append(simulator.training_job(stage, len(jobs), gentle, holding_time(simulator), STEADY))
    return jobs
