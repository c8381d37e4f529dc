"""Users' cases, made from the tutorials that come with OpenFOAM."""

import gzip
import hashlib
import shutil

import numpy as np
import pytest

import foamrl
from foamrl import InputError, SolverError
from foamrl.commands.proposal import write_proposal
from foamrl.data.excitation import Sinusoid
from foamrl.foam.case import prepare_own
from foamrl.foam.installation import openfoam
from foamrl.systems.environments import open_system
from foamrl.systems.rollout import rollout

TINY = {
    "system": {"spin_up": 1, "snapshot": {"points": [16, 8]}, "control_interval": "0.01 periods"},
    "collect": {"episodes": 1, "duration": "0.3 periods"},
    "rounds": {"limit": 1, "scouting": []},
    "validation": {"episodes": 1, "duration": "0.12 periods", "window": "0.04 periods"},
    "surrogate": {"latent": 6, "dynamics": {"horizon": 0.05}},
    "agent.gradient": {"horizon": 0.1, "steps": 5},
}


@pytest.fixture
def tutorial(tmp_path):
    def copy(name):
        return shutil.copytree(
            openfoam().root / "tutorials/incompressible" / name, tmp_path / "my cases" / "a [case]"
        )

    return copy


@pytest.fixture
def cavity(tutorial):
    return tutorial("icoFoam/cavity/cavity")


def contents(folder):
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*")}


def experiment_for(case, **system):
    text = f"""
        objective.linear.cd = 1
        [system]
        folder = "{case.name}"
        spin_up = 0.5
        control_interval = 0.01
        probes = [[0.05, 0.05]]
        actuators = [{{ kind = "rotation", patch = "fixedWalls", limit = 5 }}]
        body = {{ patches = ["movingWall"], centre = [0.05, 0.05], length = 0.1, velocity = 1, depth = 0.01 }}
        snapshot = {{ x = [0.01, 0.09], y = [0.01, 0.09], points = [4, 4] }}
    """
    (case.parent / "mine.toml").write_text(text)
    return foamrl.load_experiment(case.parent / "mine.toml", {"system": system})


def episode_of(case, **system):
    experiment = experiment_for(case, **system)
    with open_system(experiment.system).environment(experiment.objective, 4) as env:
        return rollout(env, Sinusoid(env.system, 1, 20), options={"start": 0})


@pytest.mark.parametrize("name", ["pimpleFoam/RAS/TJunction", "icoFoam/cavity/cavity"])
def test_a_tutorial_goes_from_init_to_a_report_and_is_not_changed(tutorial, name, tmp_path, cli):
    case = tutorial(name)
    before = contents(case)
    assert cli("init", case, "--out", "mine.toml").returncode == 0
    results = foamrl.run(tmp_path / "mine.toml", tmp_path / "run", overrides=TINY, quick=True)
    still, controlled = (
        foamrl.load_episode(tmp_path / "run" / results[side]["files"][0])
        for side in ("uncontrolled", "controlled")
    )
    assert np.array_equal(still.sensors[:6], controlled.sensors[:6])
    assert not np.array_equal(still.sensors[-1], controlled.sensors[-1])
    assert contents(case) == before
    page = (tmp_path / "run/report.html").read_text()
    assert case.name in page and case.parent.name not in page


def test_adaptive_steps_land_on_control_times_and_the_clock_and_a_scalar_go_on(tutorial, tmp_path):
    case = tutorial("pimpleFoam/RAS/TJunction")
    sensors = [{"field": "s", "at": [[0.001, 0, 0.01]]}]
    overrides = {"system": {"spin_up": 1, "control_interval": 0.0123, "sensors": sensors}}
    experiment = foamrl.load_experiment(write_proposal(case, tmp_path / "mine.toml"), overrides)
    with open_system(experiment.system).environment(experiment.objective, 3) as env:
        first = env.reset(options={"start": 5})[0]
        times = [env.solver.reading.time]
        for _ in range(3):
            observation = env.step(np.zeros(1))[0]
            times.append(env.solver.reading.time)
    assert np.diff(times) == pytest.approx(0.0123, rel=1e-9)
    # The inlet's pressure follows a table in time, so the clock must not be set back.
    assert times[0] > 0 and 0 < first[-1] != observation[-1]


def as_templates(case):
    (case / "0").rename(case / "0.orig")
    (case / "system/blockMeshDict").rename(case / "system/mesh")
    (case / "log.blockMesh").write_text("stale")
    (case / "Allrun").write_text(
        '#!/bin/sh\ncd "${0%/*}" || exit\n. ${WM_PROJECT_DIR:?}/bin/tools/RunFunctions\nrestore0Dir\n'
        "runApplication blockMesh -dict system/mesh\nrunApplication $(getApplication)\nrm -r constant\n"
    )


def with_includes(case):
    (case.parent / "common").write_text("half 0.005;\n")
    text = (case / "constant/transportProperties").read_text()
    (case / "constant/transportProperties").write_text(
        text + '#include "../../common"\nnu #eval{ 2*$half };\n'
    )
    with (case / "system/controlDict").open("a") as file:
        file.write("functions { broken { type absent; libs (missing); } \n#includeFunc CourantNo\n }")
    (case / "0/U").write_text((case / "0/U").read_text().replace("fixedWalls", '"fixed.*"'))


def with_settings_among_the_fields(case):
    (case / "0/include").mkdir()
    (case / "0/include/conditions").write_text("viscosity 0.01;\n")
    with (case / "constant/transportProperties").open("a") as file:
        file.write('#include "../0/include/conditions"\nnu $viscosity;\n')


def packed(case):
    with (case / "system/controlDict").open("a") as file:
        file.write("writeFormat binary;")
    openfoam().run(case, "blockMesh")
    openfoam().run(case, "foamFormatConvert")
    (case / "system/blockMeshDict").unlink()
    for path in [*case.glob("0/*"), *case.glob("constant/polyMesh/*")]:
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()


def decomposed(case):
    (case / "system/decomposeParDict").write_text(
        "FoamFile { format ascii; class dictionary; object d; } "
        "numberOfSubdomains 2; method simple; coeffs { n (1 2 1); }"
    )
    if not (case / "constant/polyMesh").exists():
        openfoam().run(case, "blockMesh")
    openfoam().run(case, "decomposePar", "-latestTime")
    for folder in [*case.glob("[0-9]*"), case / "constant/polyMesh"]:
        shutil.rmtree(folder)


@pytest.mark.parametrize(
    "keep", [as_templates, with_includes, with_settings_among_the_fields, packed, decomposed]
)
def test_a_case_gives_the_same_flow_however_it_is_kept(cavity, keep):
    clean = episode_of(cavity)
    keep(cavity)
    before = contents(cavity.parent)
    assert episode_of(cavity).quantities == pytest.approx(clean.quantities, abs=1e-4)
    assert contents(cavity.parent) == before
    assert np.ptp(clean.sensors[1:]) > 1e-3


@pytest.mark.parametrize("split", [False, True])
def test_a_developed_later_time_is_where_it_starts(cavity, split):
    with (cavity / "system/controlDict").open("a") as file:
        file.write("writeFormat binary;")
    openfoam().run(cavity, "blockMesh")
    openfoam().run(cavity, "icoFoam")
    assert prepare_own(openfoam(), cavity, 0.2).survey.start == "0.2"
    if split:
        decomposed(cavity)
    assert float(open_system(experiment_for(cavity).system).developed.state(0).name) > 0.5


def test_an_edited_case_is_another_system(cavity):
    with_includes(cavity)
    key = open_system(experiment_for(cavity).system).key
    (cavity.parent / "common").write_text("half 0.004;\n")
    assert open_system(experiment_for(cavity).system).key != key


@pytest.mark.parametrize(
    ("system", "cause"),
    [
        ({"control_interval": 0.012}, r"a \[case\]/system/controlDict does not divide 0.012 s. Try 0.01"),
        (
            {"body": {"patches": ["lid"]}},
            r"a \[case\] has no wall or plain patch lid. It has movingWall, fixedWalls",
        ),
        ({"probes": [[0.05, 0.05], [1, 1]], "spin_up": 1e9}, "outside the mesh: probe 1"),
        ({"start": 3}, "no U and p at 3"),
    ],
)
def test_bad_settings_are_named_before_the_spin_up(cavity, system, cause):
    with pytest.raises(InputError, match=cause):
        episode_of(cavity, **system)


def test_what_cannot_run_is_refused_with_the_reason(cavity, tmp_path):
    with pytest.raises(InputError, match="runs simpleFoam"):
        write_proposal(openfoam().root / "tutorials/incompressible/simpleFoam/pitzDaily", tmp_path / "a.toml")
    for out in (cavity / "a.toml", cavity / "runs" / "a"):
        with pytest.raises(InputError, match="never writes into"):
            write_proposal(cavity, out) if out.suffix else foamrl.run(experiment_for(cavity), out)
    (cavity / "Allrun.pre").write_text(
        ". $WM_PROJECT_DIR/bin/tools/RunFunctions\nrunApplication topoSet\ntrue\n"
    )
    with pytest.raises(SolverError, match=r"topoSet failed in Allrun\.pre"):
        write_proposal(cavity, tmp_path / "a.toml")


def test_an_entry_of_the_case_can_have_a_range(box):
    experiment = box(parameters={"constant/transportProperties:nu": [1, 4]})
    with foamrl.make_env(experiment) as env:
        drags = {round(env.reset(seed=seed)[1]["cd"], 2) for seed in range(12)}
    # Couette's flow has Cd = 2 nu.
    assert drags == {2, 4, 6, 8}
    with pytest.raises(InputError, match="no entry mu in constant/transportProperties"):
        foamrl.make_env(
            foamrl.load_experiment(experiment, {"system.parameters": {"constant/transportProperties:mu": 1}})
        )
