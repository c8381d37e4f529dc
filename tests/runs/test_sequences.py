"""Random commands on one run folder, some of them cut short."""

import json
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from safetensors import safe_open

import foamrl
from foamrl import InputError
from foamrl.commands import judging, learning
from foamrl.execution.jobs import Job
from foamrl.runs.folder import RunFolder, is_run
from foamrl.runs.policies import Feedback
from foamrl.runs.records import Data
from foamrl.runs.writing import open_run
from foamrl.stages.fit import fit
from foamrl.stages.train import train
from foamrl.surrogate.training import Lesson
from foamrl.systems.calibration import calibrate
from foamrl.systems.environments import open_system
from foamrl.systems.rollout import no_tick

COMMANDS = {
    "run": lambda folder, cheap: foamrl.run(cheap, folder),
    "run on": lambda folder, _: foamrl.run(folder),
    "run seed": lambda folder, _: foamrl.run(folder, seed=5),
    "run other": lambda folder, cheap: foamrl.run(cheap, folder, overrides={"system.sensors": 4}),
    "collect": lambda folder, _: learning.collect(
        foamrl.load_experiment(folder, {"collect.duration": 7}), folder
    ),
    "collect other": lambda folder, cheap: learning.collect(
        foamrl.load_experiment(cheap, {"system.sensors": 2}), folder
    ),
    "fit": lambda folder, _: learning.fit(folder, {"seed": 2}, []),
    "fit block": lambda folder, _: learning.fit(folder, {"surrogate.observer.probes": [0]}, ["observer"]),
    "train": lambda folder, _: learning.train(folder, {"objective.action": 0.5}),
    "train noisy": lambda folder, _: learning.train(folder, {"hardware.noise": 0.1, "seed": 3}),
    "validate": lambda folder, _: foamrl.validate(folder),
    "validate delayed": lambda folder, _: foamrl.validate(folder, {"hardware.delay": 1}),
    "validate first": lambda folder, _: foamrl.validate(folder, controller=1),
    "baseline": lambda folder, _: learning.baseline("none", foamrl.load_experiment(folder), folder),
    "use": lambda folder, _: learning.use(folder, 1),
    "report": lambda folder, _: judging.report(folder),
}


class Killed(BaseException):
    pass


def run_until_killed(command, writes):
    """Every file appears by a rename. After this many, none does, as if the process had been killed."""
    rename, left = Path.replace, iter(range(writes))

    def limited(draft, path):
        if next(left, None) is None:
            raise Killed
        return rename(draft, path)

    with pytest.MonkeyPatch.context() as patch, suppress(Killed, InputError):
        patch.setattr(Path, "replace", limited)
        command()


def finished(folder):
    """What each listed controller does, and what each validation found."""
    if not is_run(folder):
        return {}
    run, found = RunFolder(folder), {}
    for number in run.numbers:
        policy = run.controller(number).policy
        found[number] = policy.model_dump()
        if isinstance(policy, Feedback):
            controller = foamrl.load_controller(folder, number)
            found[number]["action"] = controller.act(np.ones(len(controller.spec.sensors) + 2)).tolist()
    for entry in run.ledger.validations:
        results = run.results_in(entry.folder)
        found[entry.folder] = [
            results[key] for key in ("number", "seed", "conditions", "learning", "controlled")
        ]
    return found


def remake(file, source, target):
    """Make a file again in another folder from what it says of itself, with all that it rests on."""
    if (target.folder / file).exists():
        return
    if file.endswith(".h5"):
        with h5py.File(source / file) as stored:
            job = Job.model_validate_json(stored.attrs["origin"])
        if isinstance(job.policy, Feedback):
            remake(job.policy.file, source, target)
        calibrate(live := open_system(job.system))
        job.run(live, target.folder, no_tick)
        return
    origin = origin_of(source / file)
    data, start = Data(**origin["data"]), origin["start"]
    for needed in filter(None, [*data.episodes, start, origin.get("surrogate")]):
        remake(needed, source, target)
    experiment = foamrl.load_experiment("burgers", origin["settings"])
    if "surrogate" in origin:
        previous = start and Feedback.of(target.folder, start)
        train(target, origin["surrogate"], data, experiment, previous, Lesson(**origin["lesson"]))
    else:
        fit(target, data, experiment, start, origin["blocks"], origin["efforts"], origin["warm"])


def origin_of(path):
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["foamrl"])["origin"]


def check_reproduces(results, source, fresh):
    settings = {"name": "again", **results["conditions"], **results["learning"]}
    policy = lambda _: [-0.5, -0.5]  # noqa: E731
    if results["learning"]:
        file = results["controller"]["file"]
        with open_run(fresh / "models") as target:
            remake(file, source, target)
        policy, trained = fresh / "models" / file, origin_of(source / file)
        assert policy.read_bytes() == (source / file).read_bytes()
        assert trained["settings"]["seed"] == results["seed"]
        assert trained["settings"]["agent"] == results["learning"]["agent"]
        assert trained["surrogate"] == results["surrogate"]
        assert (
            origin_of(source / results["surrogate"])["settings"]["surrogate"]
            == results["learning"]["surrogate"]
        )
        assert set(trained["data"]["excitation"]) <= {entry["file"] for entry in results["training"]}
    again = foamrl.validate(foamrl.load_experiment(settings), policy=policy, out=fresh / "validation")
    assert again["controlled"]["episodes"] == results["controlled"]["episodes"]
    assert again["verdict"] == results["verdict"]


@settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(
    st.lists(
        st.tuples(st.sampled_from(list(COMMANDS)), st.just(10**6) | st.integers(0, 8) | st.integers(0, 45)),
        min_size=10,
        max_size=10,
    ),
    st.just(10**6) | st.integers(0, 50),
)
def test_nothing_finished_is_lost_and_every_result_reproduces(
    cheap, no_figures, tmp_path_factory, steps, first
):
    base = tmp_path_factory.mktemp("sequence")
    folder, known = base / "run", {}
    for name, writes in [("run", first), *steps, ("run", 10**6)]:
        run_until_killed(lambda: COMMANDS[name](folder, cheap), writes)  # noqa: B023
        before, known = known, finished(folder)
        assert {key: known.get(key) for key in before} == before, name
        if known and writes == 10**6 and RunFolder(folder).ledger.current and name.startswith("run"):
            shown = json.loads((folder / "results.json").read_text())
            assert shown["controller"] == RunFolder(folder).controller().policy.model_dump(exclude={"past"})

    run = RunFolder(folder)
    assert run.results()["validated"]
    for entry in run.ledger.validations:
        check_reproduces(run.results_in(entry.folder), folder, base / "fresh")
    assert all(judging.report(folder, controller=number).exists() for number in run.numbers)
