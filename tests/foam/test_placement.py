"""Actuators on parts of patches, and in regions of the flow."""

import shutil

import numpy as np
import pytest

import foamrl
from foamrl import InputError
from foamrl.config import Experiment
from foamrl.foam.installation import openfoam

OPEN = {
    "p": "right { type fixedValue; value uniform 0; }",
    "u": "right { type zeroGradient; }",
    "periodic": False,
}
STILL = "top { type noSlip; }"


def floor(cells, parts="y"):
    """A sensor on each face of the bottom."""
    at = [[(k + 0.5) / cells, 0] for k in range(cells)]
    return [{"field": "U", "components": list(parts), "patch": "bottom", "at": at}]


def experiment_of(system):
    return Experiment.model_validate({"name": "own", "system": system, "objective": {"linear": {"cd": 1}}})


def test_jets_placed_on_one_patch_match_patches_of_their_own(written_out, play):
    apart, merged = (written_out("cylinder-jets", merged)[1] for merged in (False, True))
    merged["actuators"] = [
        {"kind": "jet", "name": "top", "where": {"angles": [85, 95]}},
        {"kind": "jet", "where": {"angles": [-95, -85]}, "follows": "top", "gain": -1},
    ]
    ours, theirs = (play(experiment_of(system), [[0.5], [-1], [0.3]]) for system in (merged, apart))
    assert ours.quantities[1:] == pytest.approx(theirs.quantities[1:], abs=1e-4)
    assert np.ptp(theirs.quantity("cl")) > 0.5 and theirs.quantity("power").max() > 0.01


def test_bodies_that_share_a_patch_turn_as_if_they_did_not(written_out, play):
    apart, merged = (written_out("pinball", merged, mesh=0.8)[1] for merged in (False, True))
    merged["actuators"] = [
        {"centre": (x, y), "where": {"x": [x - 0.6, x + 0.6], "y": [y - 0.6, y + 0.6]}}
        for x, y in (actuator["centre"] for actuator in apart["actuators"])
    ]
    ours, theirs = (play(experiment_of(s), [[0.3, -0.2, 0.1], [-0.3, -0.3, -0.3]]) for s in (merged, apart))
    assert [action.name for action in ours.spec.actions] == ["all0", "all1", "all2"]
    assert ours.quantities[1:] == pytest.approx(theirs.quantities[1:], abs=1e-4)
    assert np.ptp(theirs.quantity("cl")) > 0.1


def test_a_parabolic_jet_has_its_flow_rate_on_two_ranks_and_the_kept_case_replays(
    box, play, coefficients, tmp_path
):
    jet = {"kind": "jet", "where": {"x": [0.25, 0.75]}, "profile": "parabolic", "limit": 0.11}
    experiment = box(**OPEN, cells="8 4 1", actuators=[jet], sensors=floor(8), ranks=2)
    episode = play(experiment, [[0.0], [1]], keep_case=(kept := tmp_path / "kept"))
    assert episode.sensors[-1] == pytest.approx(np.array([0, 0, 7, 15, 15, 7, 0, 0]) * 0.11 * 8 / 44)
    shutil.rmtree(kept / "postProcessing")
    openfoam().run(kept, "pimpleFoam")
    # The jet's thrust is across the drag.
    assert coefficients(kept)["Cd"][-1] == pytest.approx(episode.quantity("cd")[-1], abs=1e-5)


def test_three_balanced_jets_work_in_a_closed_box(box, play):
    jets = [
        {"kind": "jet", "where": {"x": [k / 3, (k + 1) / 3]}, "balanced": True, "limit": 0.1}
        for k in range(3)
    ]
    episode = play(box(cells="6 4 1", actuators=jets, sensors=floor(6)), [[1, 0, 0], [1, 1, 1]])
    assert episode.sensors[1] == pytest.approx([0.2, 0.2, -0.1, -0.1, -0.1, -0.1])
    assert episode.sensors[2] == pytest.approx(0, abs=1e-9)


def test_a_tangential_slot_slides_along_the_wall_and_adds_to_its_motion(box, play):
    moving = "bottom { type fixedValue; value uniform (1 0 0); }"
    slot = {"kind": "tangential", "where": {"x": [0.5, 1]}, "direction": [-1, 1, 0], "limit": 0.25}
    episode = play(box(moving, actuators=[slot], sensors=floor(4, "xy")), [[1.0]])
    assert episode.sensors[-1] == pytest.approx([1, 1, 0.75, 0.75, 0, 0, 0, 0], abs=1e-7)


@pytest.mark.parametrize("more", [{}, {"system/fvOptions": "options { }"}])
def test_a_force_drives_poiseuilles_flow_and_the_body_carries_it(box, play, coefficients, tmp_path, more):
    force = {"kind": "force", "where": {"y": [0, 1]}, "limit": 8}
    sensors = [
        {"field": name, "components": parts, "at": [[0.4, y]]}
        for name, parts, y in [("U", ["x"], 0.5), ("vorticity", ["z"], 0.25), ("Q", [], 0.25)]
    ]
    experiment = box(
        STILL,
        cells="2 32 1",
        more=more,
        actuators=[force],
        sensors=sensors,
        body={"patches": ["top", "bottom"]},
    )
    episode = play(experiment, [[1.0]] * 12, keep_case=(kept := tmp_path / "kept"))
    # u = 4 y (1 - y). The walls' friction just balances the recoil, and the power is f times the mean of u.
    assert episode.sensors[-1] == pytest.approx([1, -2, 0], abs=2e-3)
    assert episode.quantities[-1] == pytest.approx([0, 0, 2 * 8 * 2 / 3], abs=0.03)
    shutil.rmtree(kept / "postProcessing")
    openfoam().run(kept, "pimpleFoam")
    assert coefficients(kept)["Cd"][-1] == pytest.approx(16, abs=0.01)


@pytest.mark.parametrize(
    ("actuator", "cause"),
    [
        (
            {"kind": "jet", "where": {"x": [0, 0.2]}},
            "selects 1 of the 4 faces of bottom, and needs at least 2",
        ),
        ({"kind": "normal", "where": {"x": [0, 0.5]}, "profile": "parabolic"}, "selects 2 .* at least 3"),
        ({"kind": "force", "where": {"x": [2, 3]}}, "selects 0 cells"),
        ({"kind": "tangential", "direction": [0, 1, 0]}, "points through"),
        ({"kind": "force"}, "a force needs `where`"),
        ({"where": {"angles": [350, 10]}}, "from low to high"),
        ({"profile": "parabolic"}, "only for the kind jet"),
        ({"kind": "jet", "balanced": True}, "one jet alone"),
    ],
)
def test_a_placement_that_cannot_work_is_refused(box, actuator, cause):
    with pytest.raises(InputError, match=cause):
        foamrl.make_env(box(actuators=[{**actuator, "limit": 1}], spin_up=1e9))


def test_part_of_a_closed_surface_is_a_body_only_if_that_is_meant(written_out):
    system = written_out("cylinder-jets")[1]
    system["body"]["patches"] = ["cylinder"]
    with pytest.raises(InputError, match="also has bottomJet, topJet"):
        foamrl.make_env(experiment_of(system))
    system["body"]["partial"] = True
    foamrl.make_env(experiment_of(system)).close()
