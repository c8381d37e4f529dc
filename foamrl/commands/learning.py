"""The commands that make episodes, surrogates and controllers. Only these move a run folder's pointers."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import Progress

from foamrl.commands.estimate import estimate
from foamrl.commands.excitation import what_to_record
from foamrl.commands.judging import conclude, validate_and_adopt
from foamrl.commands.settings import FIT_KEYS, TRAIN_KEYS, Overrides, resolve, stored_experiment
from foamrl.config import Experiment, Source, load_experiment
from foamrl.config.objective import RewardFunction
from foamrl.config.system import Recordings
from foamrl.errors import InputError
from foamrl.report.summary import Results
from foamrl.runs.records import ControllerRecord, Data, SurrogateRecord
from foamrl.runs.results import save_results, unvalidated_results
from foamrl.runs.writing import OpenRun, open_run
from foamrl.stages import collection
from foamrl.stages.simulator import Simulator, set_up
from foamrl.systems.interface import difference

log = logging.getLogger(__name__)


def run(
    experiment: Source,
    out: str | Path | None = None,
    seed: int | None = None,
    overrides: Overrides | None = None,
    quick: bool = False,
    progress: Progress | None = None,
    objective: RewardFunction | None = None,
) -> Results:
    """Learn a controller, validate it and write the report. Returns the contents of `results.json`.

    Recorded data gives a controller that is not validated, and a system without actuators only a surrogate.
    """
    from foamrl.stages import machine, rounds

    settings, folder = resolve(experiment, out, seed, overrides, quick)
    machine.device_of(settings)
    with open_run(folder, progress) as work, machine.repeatable_torch(settings):
        if isinstance(settings.system, Recordings):
            settings, data = collection.import_recordings(work, settings, objective)
            (keep := _keeper(work, settings))(data, None)
            results = _leave_unvalidated(work, settings, rounds.learn_offline(work, data, settings, keep))
            if results["controller"]:
                log.info(what_to_record(work.load(data.episodes), results["surrogate_errors"]))
            return results
        with learned(work, settings, objective) as (simulator, record):
            if record.policy is None:
                return _leave_unvalidated(work, simulator.experiment, record)
            return validate_and_adopt(simulator, record)


def _keeper(work: OpenRun, settings: Experiment) -> Callable[..., None]:
    def keep(data: Data, surrogate: SurrogateRecord | None = None) -> None:
        """Unfinished work is pointed to only if it displaces nothing."""
        ledger = work.ledger
        if not ledger.current and set(ledger.data.episodes) <= set(data.episodes):
            work.point_to(settings, data, surrogate or ledger.surrogate, None)

    return keep


@contextmanager
def learned(
    work: OpenRun, experiment: Experiment, objective: RewardFunction | None = None
) -> Iterator[tuple[Simulator, ControllerRecord]]:
    """All of a live system's run up to its validation."""
    from foamrl.stages import correction, holdout, rounds, stopping
    from foamrl.systems.flow import FlowSystem

    # Episodes that `collect` has made on the case itself are not made again on a draft.
    drafting = all(episode.spec.draft for episode in work.load(work.ledger.data.excitation[:1]))
    with set_up(work, experiment, objective, learning=True, drafting=drafting) as simulator:
        settings, live, own = simulator.experiment, simulator.live, simulator.own
        stopping.check_budget(settings)
        holdout.check_lengths(settings, live.spec)
        if isinstance(live, FlowSystem) and isinstance(own, FlowSystem):
            paces = own.developed.spin_up.pace, live.developed.spin_up.pace
            log.info(estimate(settings, own.developed.case.survey.cells, own.spec.time_scale, *paces))
        (keep := _keeper(work, settings))(Data())
        record = rounds.learn_in_rounds(simulator, collection.collect(simulator, keep), keep)
        yield simulator, correction.corrected(simulator, record, keep)


def _leave_unvalidated(work: OpenRun, experiment: Experiment, record: ControllerRecord) -> Results:
    if record.policy:
        work.use(work.add_controller(record), experiment)
        return conclude(work, work.results())
    work.point_to(experiment, record.data, record.surrogate, None)
    save_results(work.folder, results := unvalidated_results(record, None, work.ledger.seconds))
    return conclude(work, results)


def baseline(method: str, experiment: Experiment, folder: Path, progress: Progress | None = None) -> Results:
    """In the folder of a run that learns from excitation, it is listed and does not become current."""
    from foamrl.stages import baselines, machine

    baselines.check_method(method)
    with (
        open_run(folder, progress) as work,
        machine.repeatable_torch(experiment),
        set_up(work, experiment) as simulator,
    ):
        record = baselines.learn_baseline(simulator, method)
        return validate_and_adopt(simulator, record, adopt=not work.ledger.data.excitation)


def collect(experiment: Experiment, folder: Path, progress: Progress | None = None) -> Data:
    with open_run(folder, progress) as work, set_up(work, experiment, learning=True) as simulator:
        collection.collect(simulator, _admission(simulator))
        return work.ledger.data


def submit_collection(experiment: Experiment, folder: Path, progress: Progress | None = None) -> None:
    """Put the excitation episodes in Slurm's queue, and leave them for `collect` to pick up."""
    from foamrl.execution.slurm import SlurmExecutor

    on_slurm = load_experiment(experiment, {"executor": "slurm"})
    with open_run(folder, progress) as work, set_up(work, on_slurm, learning=True) as simulator:
        _admission(simulator)
        assert isinstance(simulator.executor, SlurmExecutor)
        simulator.executor.launch(collection.excitation_jobs(simulator))


def _admission(simulator: Simulator) -> Callable[[Data], None]:
    """Store the settings, and return what lists new episodes: beside the folder's, if they belong there."""
    work, experiment, key = simulator.run, simulator.experiment, simulator.key
    old = work.ledger.data
    if old.episodes:
        system = work.experiment().system
        apart = difference(work.load(old.episodes[:1])[0].spec, simulator.live.spec)
        if not apart and system == experiment.system and old.system not in ("", key):
            apart = "files of the case"
        if apart:
            log.warning("The earlier episodes differ in their %s, so these start a new dataset.", apart)
            old = Data()
        elif system != experiment.system:
            log.info("These episodes join those of a system with other settings.")
            if work.ledger.current:
                # More data do not change what the controller is for.
                experiment, key = experiment.model_copy(update={"system": system}), old.system
    old = old.model_copy(update={"system": key})

    def keep(new: Data) -> None:
        work.point_to(experiment, collection.joined(old, new), work.ledger.surrogate, work.ledger.current)

    work.point_to(experiment, old, work.ledger.surrogate, work.ledger.current)
    return keep


def import_data(experiment: Experiment, folder: Path) -> Data:
    if not isinstance(experiment.system, Recordings):
        raise InputError("The experiment lists no data to import: its [system] has no `sources`.")
    with open_run(folder) as work:
        experiment, data = collection.import_recordings(work, experiment)
        work.point_to(experiment, data, work.ledger.surrogate, work.ledger.current)
        return data


def fit(
    folder: Path, overrides: Overrides, blocks: Collection[str], progress: Progress | None = None
) -> SurrogateRecord:
    from foamrl.stages import fit as stage
    from foamrl.stages.machine import repeatable_torch
    from foamrl.surrogate.blocks import check_blocks

    check_blocks(blocks)
    experiment = stored_experiment(folder, overrides, FIT_KEYS)
    with open_run(folder, progress) as work, repeatable_torch(experiment):
        data, start = work.ledger.data, work.surrogate.file if blocks else None
        with work.timed("fit"):
            surrogate = stage.assessed(
                work, data, experiment, stage.fit(work, data, experiment, start, blocks)
            )
        work.point_to(experiment, data, surrogate, work.ledger.current)
        return surrogate


def train(folder: Path, overrides: Overrides, progress: Progress | None = None) -> int:
    """Returns the new controller's number."""
    from foamrl.stages import train as stage
    from foamrl.stages.machine import repeatable_torch

    experiment = stored_experiment(folder, overrides, TRAIN_KEYS)
    with open_run(folder, progress) as work, repeatable_torch(experiment):
        data, surrogate = work.ledger.data, work.surrogate
        controller = stage.train(work, surrogate.file, data, experiment)
        unchosen = tuple(entry.model_copy(update={"chosen": False}) for entry in data.rounds)
        data = data.model_copy(update={"rounds": unchosen})
        record = work.describe(controller, experiment.agent.learner, experiment, data, surrogate)
        work.use(number := work.add_controller(record), experiment)
        return number


def use(folder: Path, number: int) -> Results:
    """Make an earlier controller current again."""
    stored_experiment(folder, {}, ())
    with open_run(folder) as work:
        work.use(number)
        return conclude(work, work.results())
