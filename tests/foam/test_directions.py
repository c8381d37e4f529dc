import pytest

import foamrl
from foamrl import InputError
from foamrl.commands.proposal import write_proposal
from foamrl.foam.templates import render_case, write_files
from foamrl.systems.environments import open_system

LEFTWARDS = {
    "u": "right { type fixedValue; value uniform (-1 0 0); } left { type zeroGradient; }",
    "p": "left { type fixedValue; value uniform 0; }",
    "periodic": False,
}


def test_drag_against_a_stream_is_refused_before_the_spin_up(box, monkeypatch):
    monkeypatch.setattr("foamrl.foam.developed._settle", None)
    with pytest.raises(
        InputError, match=r"drag is \[1, 0, 0\], against the flow, which goes along \[-1, 0, 0\]"
    ):
        open_system(box(**LEFTWARDS).system)


def test_in_a_closed_box_the_force_tells_which_way_drag_goes(box):
    body = {"patches": ["left", "right", "bottom"], "drag": [-1, 0, 0]}
    with pytest.raises(InputError, match=r"system\.body\.drag .* against the force"):
        open_system(box(periodic=False, body=body).system)


def test_thrust_along_a_stream_is_not_refused(box):
    stream = "left { type fixedValue; value uniform (1 0 0); } right { type zeroGradient; }"
    outlet = "right { type fixedValue; value uniform 0; }"
    forces = {"patches": ["top"]}
    experiment = box(
        f"{stream} top {{ type fixedValue; value uniform (5 0 0); }}", outlet, periodic=False, body=forces
    )
    assert open_system(experiment.system).developed.spin_up.cd_max < -1


def test_drag_and_lift_must_be_perpendicular():
    with pytest.raises(InputError, match="perpendicular, and are 45 degrees apart"):
        foamrl.load_experiment("cylinder", {"system.body.drag": [1, 1, 0]})


def test_init_points_drag_downstream_and_avoids_a_slip_wall(box, tmp_path):
    box(**{**LEFTWARDS, "u": LEFTWARDS["u"] + "bottom { type slip; }"})
    proposal = foamrl.load_experiment(write_proposal(tmp_path / "box", tmp_path / "new.toml"))
    assert proposal.system.body.drag == (-1, 0, 0) and proposal.system.actuators[0].patch == "top"
    assert proposal.objective.linear == {"cd": 1, "power": 1}


def test_init_puts_the_probes_in_the_wake_of_a_flow_from_the_right(coarse, tmp_path):
    files = render_case(coarse.system.model_copy(update={"case": "square", "mesh": 0.2}))
    files["0/U"] = files["0/U"].replace("(1 0 0)", "(-1 0 0)").replace("advective", "zeroGradient")
    for name in ("0/U", "0/p"):
        files[name] = files[name].replace("inlet", "@").replace("outlet", "inlet").replace("@", "outlet")
    write_files(tmp_path / "square", files)
    flow = foamrl.load_experiment(write_proposal(tmp_path / "square", tmp_path / "new.toml")).system
    assert flow.body.drag == (-1, 0, 0) and max(x for x, _ in flow.probes) < 5
