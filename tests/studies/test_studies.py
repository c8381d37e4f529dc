import re

import numpy as np
import pytest

import foamrl
from foamrl import InputError
from foamrl.commands import learning
from foamrl.commands.studies import run_study

BRIEF = {"surrogate": {"cae": {"steps": 30}, "fae": {"steps": 10}, "dynamics": {"steps": 10}}}


def rmse(cell):
    return float(cell.split()[0])


def test_on_three_travelling_waves_pod_and_dmd_need_six_modes_and_predict_exactly(tmp_path):
    time, x = np.arange(200)[:, None] * 0.1, np.linspace(0, 2 * np.pi, 32, endpoint=False)
    fields = sum(np.sin(k * x - rate * time) / k for k, rate in [(1, 2.0), (2, 3.1), (3, 5.3)])
    np.save(tmp_path / "waves.npy", fields)
    (tmp_path / "waves.toml").write_text(
        'objective.linear.energy = 1\n[system]\nsources = "waves.npy"\n'
        'control_interval = 0.1\nquantities.energy = "energy"'
    )
    learning.import_data(foamrl.load_experiment(tmp_path / "waves.toml"), tmp_path / "run")
    tables, folder = run_study(
        "reduction", [tmp_path / "run"], [4, 6, 30], {**BRIEF, "surrogate.dynamics.ridge": 1e-9}
    )
    rebuilt, _, rollouts, modes = ({name: cells for name, *cells in table.rows} for table in tables.values())
    # The weakest wave has an RMS of 1/3 / sqrt(2), on a range of about 3.6.
    assert rmse(rebuilt["POD"][0]) == pytest.approx(0.2357 / np.ptp(fields), rel=0.1)
    assert max(rmse(rebuilt[name][1]) for name in ("POD", "DMD")) < 1e-5
    assert rmse(rollouts["POD-DMD"][1]) < 1e-3 and len(rollouts) == 6
    assert min(map(float, modes["POD-RNN"][:4])) > 0.9
    assert {path.name for path in folder.iterdir()} == {"tables.md", "reconstruction.png", "modes.png"}
    with pytest.raises(InputError, match="no action"):
        run_study("actions", [tmp_path / "run"], [], {})


@pytest.mark.parametrize(("name", "variants", "distinct"), [("actions", 8, 7), ("scalars", 4, 4)])
def test_each_placement_is_trained_and_scored(burgers_run, tmp_path, name, variants, distinct, monkeypatch):
    monkeypatch.setattr("foamrl.studies.placements.REPEATS", 2)
    learning.collect(foamrl.load_experiment(burgers_run), tmp_path)
    small = {"surrogate.estimator": {"channels": [4, 4], "hidden": [8, 8]}, "surrogate.fae.rate": 0.03}
    ((_, table),) = run_study(name, [tmp_path], [], {**BRIEF, **small})[0].items()
    assert len(table.rows) == variants and len({tuple(row[1:]) for row in table.rows}) == distinct
    assert not re.search("nan|inf", table.markdown())
