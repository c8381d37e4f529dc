"""What is finished stays, and is credited to what made it."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import foamrl
from foamrl import InputError
from foamrl.commands import judging, learning
from foamrl.config import CASES
from foamrl.data.episodes import save_episode
from foamrl.report.verdict import sentences
from foamrl.runs.folder import RunFolder
from foamrl.surrogate.model import Surrogate

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def folder(cheap, tmp_path, no_figures):
    foamrl.run(cheap, tmp_path / "run")
    return tmp_path / "run"


def top(folder):
    return [(folder / name).read_text() for name in ("results.json", "experiment.toml", "report.html")]


def test_a_smoke_run_a_baseline_and_an_interrupted_run_displace_nothing(folder, monkeypatch):
    before = top(folder)
    short = {"rounds.limit": 1, "collect.duration": 6, "validation": {"duration": 4, "window": 2}}
    foamrl.run(folder, quick=True, overrides=short)
    assert (folder.with_name("run-quick") / "results.json").exists()
    none = learning.baseline("none", foamrl.load_experiment(folder), folder)
    assert (none["number"], none["verdict"]) == (2, "no gain")

    def interrupt(*_):
        raise KeyboardInterrupt

    for stage in ("stages.rounds.train", "stages.validation.validate"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(f"foamrl.{stage}", interrupt)
            foamrl.run(folder, seed=1)
        assert top(folder) == before
    assert [results["validated"] for results in RunFolder(folder).all_results()] == [True, True, False]


def test_a_worse_controller_is_kept_beside_the_better_and_the_user_is_told(burgers_run, tmp_path, cli):
    folder = shutil.copytree(burgers_run, tmp_path / "run")
    first = RunFolder(folder).results()
    assert learning.train(folder, {"agent.gradient.steps": 1, "objective.linear.error": 20}) == 2
    second = foamrl.validate(folder)
    (rival,) = second["rivals"]
    assert rival["return"] == pytest.approx(2 * first["controlled"]["return"])
    assert "Controller 1 of this run is better on this objective" in " ".join(sentences(second))
    assert "2 (current)" in cli("status", folder).stdout
    assert "better than no control" in cli("use", folder, 1).stdout
    assert json.loads(top(folder)[0]) == first
    assert foamrl.load_experiment(folder).objective.linear == {"error": 10}
    with pytest.raises(InputError, match=r"no controller 3\. It has 1 to 2"):
        foamrl.load_controller(folder, 3)


def test_a_result_carries_the_settings_that_made_its_controller(folder):
    made = RunFolder(folder).results()
    changed = {"surrogate.observer.probes": [0], "seed": 4, "hardware.delay": 1}
    assert learning.fit(folder, changed, ["observer"]).errors != made["surrogate_errors"]
    again = foamrl.validate(folder)
    assert all(
        again[key] == made[key] for key in ("seed", "learning", "surrogate_errors", "conditions", "folder")
    )
    learning.train(folder, {})
    new = foamrl.validate(folder)
    assert (new["seed"], new["learning"]["surrogate"]["observer"]["probes"]) == (4, [0])


def test_edited_settings_give_other_conditions_or_a_refusal(folder):
    file, own = folder / "experiment.toml", top(folder)[0]
    text = file.read_text()
    file.write_text(text.replace("delay = 0", "delay = 2"))
    assert foamrl.validate(folder)["changes"] == {"hardware.delay": 2}
    file.write_text(text.replace("sensors = 3", "sensors = [50, 0, 100]"))
    with pytest.raises(InputError, match="other sensors than this system has, or another order"):
        foamrl.validate(folder)
    assert top(folder)[0] == own


def test_an_edited_case_gives_a_result_under_other_conditions(run_copy, tmp_path, monkeypatch):
    own, cases = top(run_copy)[0], shutil.copytree(CASES, tmp_path / "cases")
    viscosity = cases / "base/constant/transportProperties"
    viscosity.write_text(viscosity.read_text().replace("/ reynolds", "/ (reynolds + 20)"))
    monkeypatch.setattr("foamrl.foam.templates.CASES", cases)
    results = foamrl.validate(run_copy)
    assert list(results["changes"]) == ["system"] and results["folder"] != "."
    assert results["uncontrolled"]["cl_std"] > 1.1 * json.loads(own)["uncontrolled"]["cl_std"]
    assert top(run_copy)[0] == own


def test_compare_has_a_row_for_each_validation(cheap, tmp_path):
    learning.collect(foamrl.load_experiment(cheap), folder := tmp_path / "staged")
    learning.fit(folder, {}, [])
    learning.train(folder, {})
    places = [foamrl.validate(folder, {"validation.episodes": count})["folder"] for count in (1, 2)]
    labels = [f"staged (validation.episodes={count})" for count in (1, 2)]
    assert list(judging.compare([folder], tmp_path / "a.png")) == labels
    assert list(judging.compare([folder / place for place in places], tmp_path / "a.png")) == labels


def test_episodes_join_by_their_spec_and_the_controller_stays(run_copy):
    before, old = top(run_copy), RunFolder(run_copy).ledger.data.episodes
    more = learning.collect(foamrl.load_experiment(run_copy, {"system.reynolds": 120}), run_copy)
    reynolds = [episode.spec.parameters["reynolds"] for episode in RunFolder(run_copy).load(more.excitation)]
    assert set(more.episodes) > set(old) and reynolds == [100, 100, 120, 120]
    assert top(run_copy) == before
    assert foamrl.validate(run_copy)["real_time"] == json.loads(before[0])["real_time"]

    other = learning.collect(foamrl.load_experiment(run_copy, {"system.action_limit": 4}), run_copy)
    assert not set(other.episodes) & set(more.episodes)
    with pytest.raises(InputError, match="no surrogate"):
        learning.train(run_copy, {})
    assert foamrl.validate(run_copy)["controlled"] == json.loads(before[0])["controlled"]


def test_held_out_steps_are_never_fitted(cheap, tmp_path, monkeypatch):
    """The second collection repeats the first and goes on, so it holds the steps that the first holds out."""
    datasets, make = [], Surrogate.dataset
    monkeypatch.setattr(Surrogate, "dataset", lambda self, part: datasets.append(part) or make(self, part))
    for duration in (10, 20):
        collect = {"signal": "random", "duration": duration, "episodes": 1}
        data = learning.collect(foamrl.load_experiment(cheap, {"collect": collect}), tmp_path)
    short, long = RunFolder(tmp_path).load(data.episodes)
    assert np.array_equal(short.sensors, long.sensors[:21])
    learning.fit(tmp_path, {}, [])
    fitted, scored = ({row.tobytes() for e in part for row in e.sensors[1:]} for part in datasets)
    # 15% of 40 steps.
    assert scored == {row.tobytes() for row in long.sensors[-6:]} and not scored & fitted

    # Spoiling those steps changes the errors, and none of the weights.
    first = RunFolder(tmp_path).surrogate
    weights = (tmp_path / first.file).read_bytes()
    (tmp_path / first.file).unlink()
    whole = foamrl.load_episode(tmp_path / data.episodes[1])
    for values in (whole.fields, whole.sensors, whole.quantities):
        values[-6:] += 1
    save_episode(tmp_path / data.episodes[1], whole)
    assert learning.fit(tmp_path, {}, []).errors["observer"] != first.errors["observer"]
    assert (tmp_path / first.file).read_bytes() == weights


def test_a_setting_that_reshapes_another_block_retrains_that_too(folder):
    record = learning.fit(folder, {"surrogate.dynamics.quadratic": True}, ["dynamics"])
    assert Surrogate.load(folder / record.file).reward_head.pairs.any()


def test_what_edited_code_made_is_made_again(cheap, tmp_path):
    for name in ("foamrl", "cases"):
        shutil.copytree(CASES.parent / name, tmp_path / name)
    program = (
        "import sys, foamrl, foamrl.report.page as page; page._pictures = lambda *_: ();"
        "foamrl.run(sys.argv[1], 'run', overrides={'rounds.limit': 1})"
    )

    def made_after(file, old, new):
        (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
        subprocess.run([sys.executable, "-c", program, cheap], cwd=tmp_path, check=True, timeout=300)
        return [
            len(list(tmp_path.glob(f"run/{kind}-*"))) for kind in ("episodes/excitation", "models/surrogate")
        ]

    assert made_after("foamrl/report/style.py", "7.0", "7.1") == [2, 1]
    assert made_after("foamrl/surrogate/dynamics.py", "cell.tanh()", "cell.sigmoid()") == [2, 2]
    assert made_after("foamrl/systems/equations.py", "-225", "-200") == [4, 3]
