"""Rounds (the paper's section 3.4): fit, train, deploy, add the episodes, and again."""

import logging
from collections.abc import Callable

from foamrl.config import Experiment
from foamrl.execution.jobs import Job
from foamrl.runs.policies import Feedback
from foamrl.runs.records import ControllerRecord, Data, Round, SurrogateRecord
from foamrl.runs.results import spent_times
from foamrl.runs.writing import OpenRun
from foamrl.stages.deployment import holding_time, round_jobs
from foamrl.stages.fit import fit
from foamrl.stages.judging import Forecast, judge_round
from foamrl.stages.progress import Progress, progress_of, refines
from foamrl.stages.refitting import LAST, efforts_of, keeps_cae, offline_lesson, policy_lesson, refit
from foamrl.stages.simulator import Simulator
from foamrl.stages.stopping import best_round, meets_goal, out_of_patience, rounds_left, scatter
from foamrl.stages.train import train
from foamrl.stages.validation import validation_jobs
from foamrl.surrogate.training import Lesson

log = logging.getLogger(__name__)

Keep = Callable[[Data, SurrogateRecord | None], None]
"""Is told what there is so far, for a run that is interrupted."""


def learn_offline(run: OpenRun, data: Data, experiment: Experiment, keep: Keep) -> ControllerRecord:
    """One surrogate and, if the system has actuators, one controller."""
    keep(data, surrogate := refit(run, data, experiment))
    if not run.load(data.episodes[:1])[0].spec.actions:
        return run.describe(None, "", experiment, data, surrogate)
    controller = train(run, surrogate.file, data, experiment, *offline_lesson(run, data, experiment))
    return run.describe(controller, experiment.agent.learner, experiment, data, surrogate)


def learn_in_rounds(simulator: Simulator, data: Data, keep: Keep) -> ControllerRecord:
    """From episodes of excitation to the controller that `rounds.keep` asks for."""
    rounds = _Rounds(simulator, data, keep)
    # With one controller there is no choice to spend flow on.
    if rounds.left() < 2 or not simulator.live.spec.actions:
        return learn_offline(simulator.run, data, simulator.experiment, keep)
    return rounds.play_all()


def go_on(simulator: Simulator, record: ControllerRecord, keep: Keep) -> ControllerRecord | None:
    """More rounds in another system, the first with the record's controller, if the budget allows two."""
    assert isinstance(record.policy, Feedback) and record.surrogate
    rounds = _Rounds(simulator, record.data, keep, (record.policy, record.surrogate))
    return rounds.play_all() if rounds.left() > 1 else None


def spent_on_each(simulator: Simulator, data: Data) -> float:
    """Of a range's values, since the budget is for each."""
    return sum(spent_times(simulator.run.load(data.spent))) / len(simulator.lives)


Candidate = tuple[Feedback, SurrogateRecord]


class _Rounds:
    def __init__(self, simulator: Simulator, data: Data, keep: Keep, first: Candidate | None = None) -> None:
        self._simulator, self._run, self._experiment = simulator, simulator.run, simulator.experiment
        self._config, self.data, self._keep = simulator.experiment.rounds, data, keep
        self._first, self._earlier = first, len(data.rounds)
        self._candidates: list[Candidate] = []
        self._files: tuple[str, ...] = ()
        """The last round's episodes, without any from the steady flow."""
        self._progress: Progress | None = None
        self._warm_start: str | None = None

    @property
    def _refining(self) -> bool:
        return refines(self._simulator, self.data.rounds)

    @property
    def _played(self) -> tuple[Round, ...]:
        """The rounds in this system, one for each candidate."""
        return self.data.rounds[self._earlier :]

    def play_all(self) -> ControllerRecord:
        while self.left():
            self.play()
            if why := self.goal_met():
                return self.result(why, self.data.rounds[-1])
            if why := self.out_of_patience():
                return self.result(why)
        return self.result("rounds.budget or rounds.limit allowed no further round")

    def left(self) -> int:
        extra = self._experiment.system.steps_in(holding_time(self._simulator))
        spent = spent_on_each(self._simulator, self.data)
        return rounds_left(self._experiment, len(self.data.rounds), spent, extra)

    def play(self) -> None:
        simulator, config, number = self._simulator, self._config, len(self.data.rounds)
        # Training leaves a core free for the uncontrolled episodes that validation will need.
        for job in validation_jobs(simulator)[number : number + 1]:
            simulator.executor.anticipate(job)
        # Warm starts are quick, but they carry their faults along.
        # A round that has to give the controller never scouts.
        scouting = config.scouts(number) and (self.left() > 1 or config.keep == "last")
        progress, refining = self._progress, self._refining
        staying = bool(
            progress and progress.finishing and not progress.arrived(refining) and self._may_stop()
        )
        if self._first and not self._candidates:
            controller, surrogate = self._first
        else:
            controller, surrogate = self._candidates[-1] if staying else self._learn(scouting)
        self._candidates.append((controller, surrogate))

        jobs = round_jobs(simulator, number, controller, self._files, progress, staying, refining)
        made, self._warm_start = _deploy(simulator, self.data, surrogate, jobs)
        data, self._files = (
            self.data.model_copy(update={"on_policy": (*self.data.on_policy, *made)}),
            made[: config.episodes * len(simulator.lives)],
        )
        self._progress = progress_of(self._experiment.objective, self._run.load(self._files))
        entry = judge_round(
            self._run, data, self._experiment, surrogate.file, controller, self._files, scouting
        )
        self.data = data.model_copy(update={"rounds": (*data.rounds, entry)})
        self._keep(self.data, surrogate)
        log.info(
            "Round %d, %g %s used: return %.1f predicted, %.1f real; score %.4f%s",
            number + 1, entry.real_time, simulator.live.spec.time_unit,
            entry.predicted_return, entry.real_return, entry.score,
            ". The solver diverged, so actions are now smaller" * entry.diverged,
        )  # fmt: skip

    def _learn(self, scouting: bool) -> Candidate:
        run, data, experiment = self._run, self.data, self._experiment
        effort = self._config.effort if scouting else 1.0
        surrogate = refit(
            run, data, experiment, self._warm_start, efforts_of(self._simulator, data, effort), scouting
        )
        self._keep(data, surrogate)
        lasting, lesson = (True, Lesson(effort=effort)) if scouting else policy_lesson(self._simulator, data)
        previous = self._candidates[-1][0] if lasting and self._candidates else None
        return train(run, surrogate.file, data, experiment, previous, lesson), surrogate

    def _may_stop(self) -> bool:
        last = self.data.rounds[-1]
        return self._config.keep == "best" and not (last.scouting or last.diverged)

    def _forecast(self) -> Forecast:
        return Forecast(self._run, self.data, self._experiment, self._candidates[-1][1].file)

    def goal_met(self) -> str:
        """Which, if any. Without `rounds.goal`, it is the steady flow."""
        if not self._may_stop():
            return ""
        if self._config.goal:
            return "the real flow had met rounds.goal" * meets_goal(
                self._experiment, self._run.load(self._files)
            )
        arrived = self._progress and self._progress.arrived(self._refining)
        with self._run.timed("judge"):
            met = bool(arrived and self._forecast().calms(self._candidates[-1][0]))
        return "the real flow was still, and near the steady flow" * met

    def out_of_patience(self) -> str:
        """Refining trains in another way, and so gets its own."""
        refining, simulator, rounds = self._refining, self._simulator, self.data.rounds
        alike = [entry for entry in self._played if refines(simulator, rounds[: entry.number]) == refining]
        # Where scores scatter, the best was partly luck, and takes longer to beat.
        patience = self._config.patience * (2 if simulator.live.goes_on and scatter(self._played) else 1)
        ended = self._config.keep == "best" and out_of_patience(alike, patience)
        return f"{patience} more rounds had brought hardly a better controller" * ended

    def _best(self) -> Round:
        if not (self._simulator.live.goes_on and self._config.keep == "best"):
            return best_round(self._played)
        with self._run.timed("judge"):
            forecast = self._forecast()
            forecasts = [forecast.score(controller) for controller, _ in self._candidates]
        return best_round(self._played, forecasts)

    def result(self, why: str, chosen: Round | None = None) -> ControllerRecord:
        run, data, experiment, chosen = self._run, self.data, self._experiment, chosen or self._best()
        if self._config.keep == "last" or chosen.diverged:
            controller, surrogate = self._candidates[-1]
            surrogate = refit(run, data, experiment, self._warm_start or surrogate.file, warm=True)
            controller = train(run, surrogate.file, data, experiment, controller, LAST)
        else:
            controller, surrogate = self._candidates[chosen.number - self._earlier]
            marked = (entry.model_copy(update={"chosen": entry is chosen}) for entry in data.rounds)
            data = data.model_copy(update={"rounds": tuple(marked)})
        record = run.describe(controller, experiment.agent.learner, experiment, data, surrogate)
        return record.model_copy(update={"stopped": why})


def _deploy(
    simulator: Simulator, data: Data, surrogate: SurrogateRecord, jobs: list[Job]
) -> tuple[tuple[str, ...], str | None]:
    """A round's episodes and, if it needs one, the next round's start: the CAE is refitted meanwhile."""
    run, experiment, number = simulator.run, simulator.experiment, len(data.rounds)
    config, warm_start = experiment.rounds, None
    with run.timed("collect"):
        for job in jobs:
            simulator.executor.anticipate(job)
        if config.scouts(number + 1) or keeps_cae(simulator):
            warm_start = fit(
                run,
                data,
                experiment,
                surrogate.file,
                ["cae"],
                efforts_of(simulator, data, config.effort),
                warm=True,
            )
        return simulator.simulate(f"Deploying round {number + 1}", jobs), warm_start
