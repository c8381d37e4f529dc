"""Learning on cheaper numerics or another mesh, and proving it on the case's own."""

import json

import numpy as np
import pytest

import foamrl
from foamrl import InputError
from foamrl.foam.draft import Draft
from foamrl.foam.templates import render_case, write_files
from foamrl.runs.folder import RunFolder
from foamrl.stages import correction
from foamrl.systems.drafting import Stretch, open_draft
from foamrl.systems.flow import FlowSystem

SLOW = {"system/fvSolution": "PIMPLE { nCorrectors 3; } solvers { pFinal { tolerance 1e-7; } }"}


@pytest.fixture
def case(tmp_path):
    """The cylinder on a very coarse mesh, as a user's case."""

    def write(name, more=None, mesh=0.5, edit=("", "")):
        flow = foamrl.load_experiment("cylinder", {"system.mesh": mesh}).system
        files = {
            path: text.replace(*edit) + (more or {}).get(path, "") for path, text in render_case(flow).items()
        }
        write_files(tmp_path / name, files)
        system = flow.model_dump(include={"control_interval", "action_limit", "probes", "body", "snapshot"})
        table = {"name": name, "system": system | {"folder": str(tmp_path / name)}}
        return foamrl.load_experiment(table | {"objective": {"linear": {"cd": 1}}})

    return write


def test_a_fast_case_is_not_searched(coarse):
    own = FlowSystem(coarse.system)
    before = own.spin_up_time
    assert open_draft(own) is None and own.spin_up_time == before


def test_forces_that_drift_or_swing_wrongly_do_not_agree():
    phase = np.linspace(0, 4 * np.pi, 16)

    def stretch(drag=3, lift=1, rate=1):
        return Stretch(np.c_[drag + 0 * phase, lift * np.sin(rate * phase)], 1)

    assert stretch(3.03, 1.05).agrees_with(stretch())
    assert not any(
        other.agrees_with(stretch()) for other in [stretch(3.07), stretch(lift=1.15), stretch(rate=1.03)]
    )


def test_a_slow_case_learns_on_a_draft_and_is_corrected_on_its_own(case, tmp_path, monkeypatch):
    monkeypatch.setattr(correction, "carries_over", lambda promised, kept: False)
    experiment = foamrl.load_experiment(case("slow", SLOW), quick=True)
    rounds = {"budget": "60 periods", "scouting": [], "duration": "2 periods", "goal": {"cl_std": 9}}
    short = {"rounds": rounds, "system.spin_up": 100}
    results = foamrl.run(experiment, tmp_path / "run", overrides=short)
    run = RunFolder(tmp_path / "run")
    data = run.ledger.data
    episodes = run.load(data.episodes)
    assert [bool(episode.spec.draft) for episode in (episodes[0], episodes[-1])] == [True, False]
    assert [entry["chosen"] for entry in results["rounds"]] == [False, True]
    judged = run.load([*results["controlled"]["files"], *results["uncontrolled"]["files"], *data.checks])
    assert len(judged) == 3 and not any(episode.spec.draft for episode in judged)
    own_time = sum(episode.duration for episode in [*episodes, judged[-1]] if not episode.spec.draft)
    assert results["real_time"] - results["draft_time"] == pytest.approx(
        own_time + episodes[-1].spec.base.time
    )
    assert results["rounds"][-1]["real_time"] == pytest.approx(results["real_time"])
    assert json.loads((tmp_path / "run/results.json").read_text())["draft_time"] > 0


def test_only_a_gain_that_is_mostly_kept_carries_over():
    assert [correction.carries_over(1, kept) for kept in (1.1, 0.9, 0.7, -np.inf)] == [
        True,
        True,
        False,
        False,
    ]


def test_a_thicker_2d_draft_gives_the_same_coefficients(case):
    own, thick = case("own"), case("thick", edit=("0.01)", "0.5)"))
    live = FlowSystem(own.system.model_copy(update={"draft": thick.system.folder}))
    draft = open_draft(live)
    assert draft.key != live.key and draft.developed.case.survey.box == live.developed.case.survey.box
    assert draft.developed.spin_up.cd_mean == pytest.approx(live.developed.spin_up.cd_mean, rel=2e-3)


def test_a_draft_must_have_the_patches(case):
    other = case("other", edit=("cylinder", "rod"))
    with pytest.raises(InputError, match="other has no wall or plain patch cylinder"):
        open_draft(FlowSystem(case("own").system.model_copy(update={"draft": other.system.folder})))


@pytest.mark.parametrize("program", ["icoFoam", "pisoFoam"])
def test_a_piso_case_is_drafted_in_pimplefoam(case, program):
    more = {
        "system/fvSolution": "#remove PIMPLE\nPISO { nCorrectors 3; }",
        "system/controlDict": "deltaT 0.002;",
    }
    flow = case(program, more, edit=("pimpleFoam", program)).system.model_copy(update={"spin_up": 15})
    own, draft = FlowSystem(flow), FlowSystem(flow, Draft(steps=8, correctors=2))
    assert (own.solver, draft.developed.case.survey.program) == (program, "pimpleFoam")
    assert draft.developed.spin_up.time_step == pytest.approx(0.005)
    assert draft.developed.spin_up.cd_mean == pytest.approx(own.developed.spin_up.cd_mean, rel=0.05)
