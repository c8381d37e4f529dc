"""The `sensors` command."""

import json
from pathlib import Path
from typing import Any

from rich.progress import Progress

from foamrl.commands.judging import conclude, validate_and_adopt
from foamrl.commands.settings import PLACE_KEYS
from foamrl.config import Flow
from foamrl.config.system import Recordings
from foamrl.errors import InputError
from foamrl.foam.case import prepare
from foamrl.foam.installation import openfoam
from foamrl.report.choices import sensor_counts
from foamrl.report.style import DPI
from foamrl.report.summary import Results
from foamrl.runs.folder import RunFolder
from foamrl.runs.policies import Feedback
from foamrl.runs.records import ControllerRecord, settings_of
from foamrl.runs.writing import OpenRun, open_run
from foamrl.stages import sensing
from foamrl.stages.judging import Forecast
from foamrl.stages.machine import repeatable_torch
from foamrl.stages.simulator import set_up
from foamrl.storage import FORMAT_VERSION, atomic, write_text
from foamrl.systems import virtual_sensors

AMONG = ("own", "field", "body")
SENSORS, FIGURE = "sensors.json", "sensors.png"
MOST_CHOSEN, LEAST_RANKED = 64, 12
# The share of the training that the other counts of the figure get.
GLANCE = 0.5


def choose_sensors(
    folder: Path,
    count: int,
    among: str = "own",
    controller: int | None = None,
    progress: Progress | None = None,
) -> tuple[dict[str, Any], Results]:
    """The contents of `sensors.json`, and the results of the new controller, which becomes current."""
    run, among = RunFolder(folder), among.lower()
    record = run.controller(controller)
    experiment = record.restored(settings_of(run.experiment(), *PLACE_KEYS))
    if among not in AMONG:
        raise InputError(f"--among takes {', '.join(AMONG)}, not {among!r}.")
    if not (record.surrogate and isinstance(record.policy, Feedback)):
        raise InputError(f"That controller was not learned in a surrogate of {folder}.")
    flow = experiment.system
    plain = isinstance(flow, Flow) and not flow.averaged and flow.snapshot.planes == flow.segments == 1
    if among != "own" and not plain:
        raise InputError("New sensors need a live flow with one plane, one segment and no averaged readings.")
    places, own = _places(run, record, among), run.load(record.data.episodes[:1])[0].spec.sensors
    offered = virtual_sensors.thinned(places) if places else range(len(own))
    if not 1 <= count <= (most := min(len(offered), MOST_CHOSEN)):
        raise InputError(f"--count must be from 1 to {most}, not {count}.")
    counts = sorted({max(count // 2, 1), count, min(2 * count, most)})

    with open_run(folder, progress) as work, repeatable_torch(experiment):
        ranked = sensing.ranking(
            work, record, places and places[list(offered)], max(counts[-1], LEAST_RANKED)
        )
        order = [int(offered[index]) for index, _ in ranked]
        basis = sensing.Basis(experiment, record.data, record.surrogate)
        names = [places.name(index) if places else own[index] for index in order]
        if places:
            # The system gets no more sensors than were asked for.
            counts = [each for each in counts if each <= count]
            basis = sensing.widened(work, basis, places, order[:count])
            order = list(range(len(own), len(own) + count))
        learned = {k: sensing.learn_with(work, basis, order[:k], 1 if k == count else GLANCE) for k in counts}
        results = _adopt(work, learned[count])
        found = {
            "format_version": FORMAT_VERSION,
            "number": results["number"],
            "ranking": [
                {"sensor": name, "unexplained": left} for name, (_, left) in zip(names, ranked, strict=True)
            ],
            "chosen": order[:count],
            "counts": [{"count": k, "forecast": _forecast(work, each)} for k, each in learned.items()],
            "before": {
                "count": len(experiment.surrogate.observer.probes or own),
                "forecast": _forecast(work, record),
            },
        }
        write_text(work.folder / SENSORS, json.dumps(found, indent=1))
        with atomic(work.folder / FIGURE) as draft:
            sensor_counts(found, results).savefig(draft, dpi=DPI)
    return found, results


def _places(run: RunFolder, record: ControllerRecord, among: str) -> virtual_sensors.Places | None:
    if among == "own":
        return None
    flow, (episode,) = record.restored().system.members[0], run.load(record.data.episodes[:1])
    assert isinstance(flow, Flow)
    if among == "field":
        return virtual_sensors.in_the_field(flow, episode)
    return virtual_sensors.on_the_body(flow, prepare(openfoam(), flow), episode)


def _forecast(work: OpenRun, record: ControllerRecord) -> float:
    assert record.surrogate and isinstance(record.policy, Feedback)
    return Forecast(work, record.data, record.restored(), record.surrogate.file).score(record.policy)


def _adopt(work: OpenRun, record: ControllerRecord) -> Results:
    experiment = record.restored()
    if isinstance(experiment.system, Recordings):
        work.use(work.add_controller(record), experiment)
        return conclude(work, work.results())
    with set_up(work, experiment) as simulator:
        return validate_and_adopt(simulator, record)
