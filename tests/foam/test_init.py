"""What `init` makes of cases in the shapes that other people's have."""

import os
import re

import numpy as np
import pytest

import foamrl
from foamrl import InputError, SolverError
from foamrl.commands.proposal import write_proposal

FORCES = """functions { drag { type forceCoeffs; libs (forces); patches (%s); rho rhoInf; rhoInf 1000;
magUInf 1.5; lRef 1; Aref 0.001; dragDir (1 0 0); liftDir (0 1 0); CofR (0 0 0); }
theirs { type theirMonitor; libs ("libTheirs.so"); } }
libs ("libTheirs.so");"""
SHORT = {"system": {"spin_up": 0.05, "period": 0.3}}


@pytest.fixture
def init(tmp_path):
    def propose(case, overrides=None):
        return foamrl.load_experiment(write_proposal(case, tmp_path / "mine.toml"), overrides or {})

    return propose


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_cases_own_coefficients_are_taken_and_matched(written_out, init, play, coefficients, tmp_path):
    case, _ = written_out("cylinder-jets", more={"system/controlDict": FORCES % 'cylinder ".*Jet"'})
    experiment = init(case, {"system": {**SHORT["system"], "functions": ["drag"]}})
    body, (first, second) = experiment.system.body, experiment.system.actuators
    assert set(body.patches) == {"cylinder", "topJet", "bottomJet"}
    assert (body.velocity, body.length, body.depth) == (1.5, 1, 0.001)
    # The jets are sized by the body and the inflow, not by those reference values.
    assert (first.kind, first.limit, second.follows, second.gain) == ("jet", 1e-4, first.patch, -1)
    assert "velocity = 1.5  # magUInf of drag" in (tmp_path / "mine.toml").read_text()
    assert (tmp_path / "mine-layout.png").read_bytes().startswith(b"\x89PNG")
    episode = play(experiment, 2, keep_case=(kept := tmp_path / "kept"))
    last = max(kept.glob("postProcessing/drag/*/coefficient*.dat"), key=os.path.getmtime)
    names, *rows = re.sub(r"(?s).*# Time", "Time", last.read_text()).splitlines()
    theirs = dict(zip(names.split(), map(float, rows[-1].split()), strict=True))
    assert episode.quantities[-1, :2] == pytest.approx([theirs["Cd"], theirs["Cl"]], rel=1e-5)


def test_a_round_body_turns_and_the_inlet_gives_the_velocity(written_out, init):
    flow = init(written_out("cylinder")[0]).system
    assert (flow.body.velocity, flow.body.length) == (1, 0.1)
    assert [(a.kind, a.limit, a.centre[:2]) for a in flow.actuators] == [("rotation", 10, (0.2, 0.2))]
    assert sorted(round(y - 0.2, 9) for _, y in flow.probes) == [-0.05] * 4 + [0] * 4 + [0.05] * 4


def test_each_of_three_cylinders_in_one_patch_turns(written_out, init):
    actuators = init(written_out("pinball", merged=True, mesh=0.8)[0]).system.actuators
    centres = np.array(sorted(actuator.centre[:2] for actuator in actuators))
    assert centres == pytest.approx(np.array([[-1.299, 0], [0, -0.75], [0, 0.75]]), abs=0.01)
    assert all(a.where.y[0] < a.centre[1] < a.where.y[1] < a.centre[1] + 0.6 for a in actuators)


def test_a_square_gets_a_balanced_pair_at_its_trailing_edges(written_out, init):
    top, bottom = init(written_out("square", mesh=0.4)[0]).system.actuators
    assert (top.kind, bottom.follows, bottom.gain) == ("jet", top.name, -1)
    assert top.where.angles[0] == 45 and top.where.angles[1] < 65
    assert bottom.where.angles == (-top.where.angles[1], -45)


def test_a_foreign_condition_on_an_actuators_patch_needs_no_edit(written_out, init, play):
    more = {"0/U": "boundaryField { cylinder { type agentRotatingWallVelocity; value uniform (0 0 0); } }"}
    assert (
        np.ptp(play(init(written_out("cylinder", more=more)[0], SHORT), [[0.0], [1]]).quantity("power")) > 0
    )


def test_a_foreign_inlet_gets_the_line_that_replaces_it(box, init, play, tmp_path, caplog):
    u = "left { type theirInlet; speed 2; } right { type zeroGradient; }"
    box(u, "right { type fixedValue; value uniform 0; }", periodic=False)
    with pytest.raises(InputError, match="theirInlet on the patch left") as refusal:
        foamrl.make_env(init(tmp_path / "box"))
    line = str(refusal.value).splitlines()[-1].strip()
    assert line in caplog.text
    edit(tmp_path / "mine.toml", f"# {line}", line.replace("[1.0, 0.0, 0.0]", "[2, 0, 0]"))
    sensors = [{"field": "U", "components": ["x"], "patch": "left", "at": [[0, 0.4]]}]
    experiment = foamrl.load_experiment(
        tmp_path / "mine.toml", {"system": {"spin_up": 0.1, "sensors": sensors}}
    )
    assert play(experiment, 1).sensors[-1, -1] == 2


def test_a_condition_cannot_carry_code(box):
    with pytest.raises(InputError, match=r"system\.conditions"):
        box(conditions={"top": {"U": {"type": 'x"; #codeStream'}}})


def as_for_openfoam_org(case):
    (case / "constant/transportProperties").rename(case / "constant/physicalProperties")
    edit(
        case / "constant/physicalProperties",
        "transportModel Newtonian; nu 1",
        "viscosityModel constant; nu [0 2 -1 0 0 0 0] 1",
    )
    (case / "constant/turbulenceProperties").rename(case / "constant/momentumTransport")
    edit(
        case / "system/fvSolution",
        '"(PIMPLE|PISO)" {',
        "PIMPLE { residualControl { U 1e-9; }outerCorrectorResidualControl { U { tolerance 0; relTol 0; } }",
    )
    with (case / "system/controlDict").open("a") as file:
        file.write(
            "\nfunctions\n{\n#includeFunc residuals(p, U)\n"
            "#includeFunc patchFlowRate\n(\n  patch=top // lid\n)\n}\n"
        )


def with_the_authors_environment(case):
    (case / "Allrun").write_text(
        "#!/bin/bash\nset -e\nmodule load openfoam\nsource ~/OpenFOAM/OpenFOAM-v2012/etc/bashrc\n"
        '. "${THEIR_PROJECT:?}/openfoam/RunFunctions"\nrunApplication blockMesh\nrunApplication pimpleFoam\n'
    )


@pytest.mark.parametrize("keep", [as_for_openfoam_org, with_the_authors_environment])
def test_a_case_from_elsewhere_gives_the_same_flow(box, play, tmp_path, keep):
    experiment = box(spin_up=0.1)
    clean = play(experiment, 2)
    keep(tmp_path / "box")
    assert play(experiment, 2).quantities == pytest.approx(clean.quantities)


def test_coefficients_are_read_from_a_call_as_openfoam_org_writes_it(box, init, tmp_path):
    call = (
        "#includeFunc forceCoeffsIncompressible\n(\n patches = (top bottom), magUInf = 3,\n lRef=2, Aref=1\n)"
    )
    box(more={"system/controlDict": f"functions\n{{\n{call}\n}}"})
    body = init(tmp_path / "box").system.body
    assert (body.patches, body.velocity, body.length, body.depth) == (("bottom", "top"), 3, 2, 0.5)


def test_sources_that_openfoam_com_would_pass_over_are_refused(box):
    with pytest.raises(InputError, match="fvModels belongs to OpenFOAM"):
        foamrl.make_env(box(more={"constant/fvModels": "push { type meanVelocityForce; }"}))


def test_coded_conditions_run_for_an_ordinary_user_and_are_explained_to_root(box, play):
    lid = "top { type codedFixedValue; value uniform (0 0 0); name lid; code #{ *this == vector(1,0,0); #}; }"
    if os.geteuid() == 0:
        with pytest.raises(SolverError, match="ordinary user"):
            play(box(lid), 1)
    else:
        assert play(box(lid), 1).quantity("cd")[-1] == pytest.approx(2, rel=1e-4)
