"""Actuators on patches that have a motion of their own, and the power that they take."""

import shutil

import numpy as np
import pytest

import foamrl
from foamrl import InputError
from foamrl.commands.proposal import write_proposal
from foamrl.foam.installation import openfoam
from foamrl.systems.environments import open_system

# About a centre that far away, a wall of the box slides along x at the speed of omega / 1000.
SLIDE = {"kind": "rotation", "centre": [0.5, 1000], "limit": 1e-3}
LID = {**SLIDE, "patch": "top", "centre": [0.5, 1001]}
OPEN = {"p": "right { type fixedValue; value uniform 0; }", "periodic": False}
FRAME = (
    "turning { cellZone all; origin (0.5 1001 0); axis (0 0 1); omega 1e-3; nonRotatingPatches (bottom); }"
)
SHAKEN = """dynamicFvMesh dynamicMotionSolverFvMesh; motionSolver solidBody;
solidBodyMotionFunction linearMotion; velocity (0.5 2 0);"""


def wall(patch, at, parts="x"):
    return {"field": "U", "components": list(parts), "patch": patch, "at": [at]}


@pytest.mark.parametrize(
    "own",
    [
        "top { type fixedValue; value uniform (1 0 0); }",
        '"t.p" { type fixedValue; value nonuniform List<vector> 4((1 0 0) (1 0 0) (1 0 0) (1 0 0)); }',
        "top { type rotatingWallVelocity; origin (0.5 3 0); axis (0 0 1); omega 0.5; }",
        "top { type translatingWallVelocity; U (1 0 0); }",
    ],
)
def test_an_actuator_adds_to_a_lid_and_the_kept_case_replays(box, play, coefficients, tmp_path, own):
    sensors = [wall("top", [0.4, 1])]
    experiment = box(own, actuators=[LID], sensors=sensors)
    episode = play(experiment, [[0.0], [0.5], [-1]], keep_case=(kept := tmp_path / "kept"))
    assert episode.sensors[:, 0] == pytest.approx([1, 1, 1.5, 0], abs=1e-6)
    # Couette's flow has a stress of nu U / h.
    assert episode.quantity("cd")[0] == pytest.approx(2, rel=1e-4)
    shutil.rmtree(kept / "postProcessing")
    openfoam().run(kept, "pimpleFoam")
    assert coefficients(kept)["Cd"][4::5] == pytest.approx(episode.quantity("cd"), abs=1e-6)


def test_a_jet_adds_to_an_inlet_on_two_ranks(box, play, coefficients, tmp_path):
    inlet = "left { type flowRateInletVelocity; volumetricFlowRate 1; value uniform (1 0 0); }"
    actuators = [{"kind": "jet", "patch": "left", "limit": 0.5}]
    u, sensors = f"{inlet} right {{ type zeroGradient; }}", [wall("left", [0, 0.4])]
    experiment = box(u, **OPEN, actuators=actuators, sensors=sensors, ranks=2, averaged=True, cells="2 4 1")
    episode = play(experiment, [[0.0], [1]], keep_case=(kept := tmp_path / "kept"))
    assert episode.sensors[:, 0] == pytest.approx([1, 1, 1.25])
    shutil.rmtree(kept / "postProcessing")
    openfoam().run(kept, "pimpleFoam")
    assert coefficients(kept)["Cd"][-1] == pytest.approx(episode.quantity("cd")[-1], abs=1e-5)


def test_an_actuator_adds_to_a_wall_in_a_rotating_frame(box, play):
    zoned = "blocks (hex (0 1 2 3 4 5 6 7) all (4 8 1) simpleGrading (1 1 1));"
    more = {"constant/MRFProperties": FRAME, "system/blockMeshDict": zoned}
    experiment = box("top { type noSlip; }", more=more, actuators=[LID], sensors=[wall("top", [0.4, 1])])
    assert play(experiment, [[0.0], [0.5], [0.5]]).sensors[1:, 0] == pytest.approx([1, 1.5, 1.5], abs=1e-6)


def test_the_axis_and_a_wall_sensor_go_with_a_moving_wall(box, play):
    experiment = box(
        '"top|bottom" { type movingWallVelocity; value uniform (0 0 0); }',
        more={"constant/dynamicMeshDict": SHAKEN},
        actuators=[{"kind": "rotation", "patch": "top", "limit": 1}],
        sensors=[wall("top", [0.4, 1], "xy")],
        snapshot={"y": [0.1, 3], "points": [4, 16]},
        body={"drag": [-1, 0, 0]},
        spin_up=0.1,
    )
    # The top stays 0.5 above the axis, however far the box has gone.
    assert play(experiment, [[0.0], [1]]).sensors[1:] == pytest.approx(np.array([[0.5, 2], [0, 2]]), abs=1e-5)


def test_the_moving_cone_at_rest_is_the_stock_flow_and_its_kept_case_replays(play, coefficients, tmp_path):
    tutorial = openfoam().root / "tutorials/incompressible/pimpleFoam/laminar/movingCone"
    system = {"spin_up": 0.002, "control_interval": 2e-5, "probes": [[-0.001, 0.0022]]}
    experiment = foamrl.load_experiment(write_proposal(tutorial, tmp_path / "cone.toml"), {"system": system})
    assert experiment.system.actuators[0].patch == "movingWall"
    episode = play(experiment, [[0.0], [0], [1], [-1]], keep_case=(kept := tmp_path / "kept"))
    shutil.rmtree(kept / "postProcessing")
    openfoam().run(kept, "pimpleFoam")
    probe = np.loadtxt(next(kept.glob("postProcessing/probes/*/p")))[3::4]
    assert probe[:, 1] == pytest.approx(episode.sensors[1:, 0], rel=1e-4)

    stock = shutil.copytree(tutorial, tmp_path / "stock")
    at = " ".join(map(str, [*experiment.system.probes[0], 0]))
    with (stock / "system/controlDict").open("a") as file:
        file.write(
            f"endTime {probe[1, 0]};\n#remove functions\nfunctions {{ probes {{ type probes; libs (sampling);"
            f"fields (p); interpolationScheme cellPoint; probeLocations (({at})); }} }}"
        )
    for program in ("blockMesh", "pimpleFoam"):
        openfoam().run(stock, program)
    assert episode.sensors[2, 0] == pytest.approx(
        np.loadtxt(stock / "postProcessing/probes/0/p")[-1, 1], rel=1e-3
    )


@pytest.mark.parametrize("own", ["slip", "zeroGradient", "pressureInletVelocity"])
def test_a_patch_whose_velocity_is_free_is_refused_before_the_spin_up(box, own):
    experiment = box(f"top {{ type {own}; value uniform (0 0 0); }}", actuators=[LID], spin_up=1e9)
    with pytest.raises(InputError, match=f"condition {own} on the patch top"):
        open_system(experiment.system)


@pytest.mark.parametrize("key", ["top", '"t.*"'])
def test_a_condition_from_a_missing_library_gives_way_to_the_actuator(box, play, key):
    experiment = box(
        f"{key} {{ type agentWall; }}", actuators=[LID], sensors=[wall("top", [0.4, 1])], spin_up=0.1
    )
    assert play(experiment, [[0.0], [1]]).sensors[:, 0] == pytest.approx([0, 0, 1], abs=1e-6)


def test_power_counts_the_actuator_that_drives_and_not_the_one_that_is_driven(box, play):
    actuators = [LID, {**SLIDE, "patch": "bottom"}]
    episode = play(box("top { type noSlip; }", actuators=actuators, spin_up=0.1), [[1, 0.25]] * 20)
    # The stress is 0.75. The top gives the fluid 0.75 x 1, and the bottom takes 0.75 x 0.25 from it.
    assert episode.quantity("cd")[-1] == pytest.approx(0.75 / 0.5, rel=1e-4)
    assert episode.quantity("power")[-1] == pytest.approx(0.75 / 0.5, rel=1e-4)


@pytest.mark.parametrize(
    ("level", "outlet"),
    [(0, "fixedValue"), (1e5, "fixedValue"), (1e5, "totalPressure"), (-7, "outletInlet")],
)
def test_a_jet_has_its_thrust_and_power_at_any_level_of_pressure(box, play, level, outlet):
    held = " ".join(f"{key} uniform {level};" for key in ("value", "p0", "outletValue"))
    experiment = box(
        'right { type zeroGradient; } "top|bottom" { type slip; }',
        f"right {{ type {outlet}; {held} }}",
        periodic=False,
        level=level,
        actuators=[{"kind": "jet", "patch": "left", "limit": 2}],
        body={"patches": ["left"]},
        spin_up=0.1,
    )
    episode = play(experiment, [[1.0]] * 6)
    # A uniform stream of 2 m/s through 1 m², at the outlet's pressure: a thrust of 4 and a power of 4.
    assert episode.quantity("cd")[-1] == pytest.approx(-4 / 0.5, abs=1e-3)
    assert episode.quantity("power")[-1] == pytest.approx(4 / 0.5, abs=1e-3)


def test_an_open_wall_of_a_closed_box_feels_no_level_of_pressure(box, play):
    def quantities(level):
        more = {"system/fvSolution": f"PIMPLE {{ nCorrectors 3; pRefCell 0; pRefValue {level}; }}"}
        actuators = [{"patch": "bottom", "centre": [0.2, 0.5], "limit": 1}]
        return play(
            box(more=more, level=level, name=f"at{level}", actuators=actuators), [[-1.0]] * 2
        ).quantities

    assert (high := quantities(1000)) == pytest.approx(quantities(0), abs=1e-5)
    assert high[-1, 1] == pytest.approx(0, abs=1e-5) and high[-1, 2] > 0
