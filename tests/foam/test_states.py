"""Start states that are whole, and meshes that change."""

import numpy as np
import pytest

from foamrl.foam.case import append
from foamrl.foam.installation import openfoam
from foamrl.systems.environments import open_system

DRIVEN = "drive { type meanVelocityForce; selectionMode all; fields (U); Ubar (1 0 0); relaxation 0.2; }"
FUNCTIONS = """functions
{
    mean
    {
        type fieldAverage; libs (fieldFunctionObjects); writeControl timeStep; writeInterval 7;
        fields (U { mean on; prime2Mean off; base time; });
    }
    scalar { type scalarTransport; libs (solverFunctionObjects); field s; D 0.1; }
    sensors
    {
        type probes; libs (sampling); fields (U s); interpolationScheme cellPoint;
        probeLocations ((0.4 0.3 0.5));
    }
}"""
SCALAR = (
    "volScalarField",
    "0 0 0",
    0,
    '".*" { type zeroGradient; } top { type fixedValue; value uniform 1; }',
)
REFINED = """dynamicFvMesh dynamicRefineFvMesh; refineInterval 3; field s; lowerRefineLevel 0.3;
upperRefineLevel 0.7; unrefineLevel 0.1; nBufferLayers 1; maxRefinement 1; maxCells 5000;
correctFluxes ((phi none) (phi_0 none) (phi_0_0 none)); dumpLevel false;"""


def stock_readings(case, start, episode, fields):
    """[steps + 1, fields]: what the case's probe reads in one unbroken run of stock OpenFOAM."""
    append(case / "system/controlDict", f"endTime {start + episode.time[-1]};")
    for program in ("blockMesh", "pimpleFoam"):
        openfoam().run(case, program)
    texts = [(case / "postProcessing/sensors/0" / name).read_text().replace("(", " ") for name in fields]
    tables = [np.loadtxt(text.splitlines(), usecols=(0, 1)) for text in texts]
    return np.array([np.interp(start + episode.time, *table.T) for table in tables]).T


def test_an_episode_goes_on_as_an_unbroken_stock_run_does(box, play, tmp_path):
    experiment = box(
        "top { type noSlip; }",
        more={"constant/fvOptions": DRIVEN, "system/controlDict": FUNCTIONS, "0/s": SCALAR},
        functions=["mean", "scalar"],
        sensors=[{"field": "U", "components": ["x"], "at": [[0.4, 0.3]]}, {"field": "s", "at": [[0.4, 0.3]]}],
        spin_up=0.3,
    )
    episode, state = play(experiment, 3), open_system(experiment.system).developed.state(0)
    stock = stock_readings(tmp_path / "box", float(state.name), episode, ["U", "s"])
    assert episode.sensors == pytest.approx(stock, abs=1e-6)
    properties = (state / "uniform/functionObjects/functionObjectProperties").read_text()
    assert f"totalTime {state.name};" in " ".join(properties.split())
    assert (state / "UMean").exists()


def test_sensors_follow_a_mesh_that_is_refined_between_readings(box, play, tmp_path):
    experiment = box(
        'top { type fixedValue; value uniform (1 0 0); } "left|right" { type zeroGradient; }',
        '"left|right" { type fixedValue; value uniform 0; }',
        periodic=False,
        cells="2 8 2",
        more={"constant/dynamicMeshDict": REFINED, "system/controlDict": FUNCTIONS, "0/s": SCALAR},
        functions=["scalar"],
        actuators=[{"patch": "top", "limit": 1}],
        sensors=[{"field": "U", "components": ["x"], "at": [[0.4, y, 0.3] for y in (0.3, 0.55, 0.8)]}],
        spin_up=0.1,
        snapshot={"at": 0.3},
    )
    episode = play(experiment, 40, keep_case=tmp_path / "kept")
    assert (tmp_path / "kept/log.pimpleFoam").read_text().count("Refined from") > 1
    # Couette's flow has u = y.
    assert episode.sensors[10:] == pytest.approx(np.tile([0.3, 0.55, 0.8], (31, 1)), abs=0.02)
    assert episode.fields[10:, 0, :, 1] == pytest.approx(np.tile(np.linspace(0.1, 0.9, 4), (31, 1)), abs=0.02)
