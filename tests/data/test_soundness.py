from pathlib import Path

import numpy as np
import pytest

from foamrl import InputError
from foamrl.config import Objective
from foamrl.data.importing import check_drag


@pytest.mark.parametrize(
    "omega", [np.zeros(251), np.full(251, 2), np.random.default_rng(0).normal(1, 0.05, 251)]
)
def test_an_actuator_must_move_in_some_source(read, rig, omega):
    still = rig() | {"omega": omega}
    with pytest.raises(InputError, match="The actuator omega never moves"):
        read(still, still)
    assert read(still, rig(), still).actions[:, 0] == pytest.approx(omega[1:] / 5, abs=1e-6)


def test_a_negative_drag_is_refused_only_where_it_would_be_raised(read, rig, rig_config):
    def refused(values, name="cd", weight=1):
        settings = {"quantities": {name: "Cd"}}
        episode, objective = read(rig() | {"Cd": values}, **settings), Objective(linear={name: weight})
        try:
            check_drag(Path("log.csv"), episode, rig_config("log.csv", **settings), objective)
        except InputError as error:
            assert "log.csv: the drag 'Cd' is negative, about -3.1, so it is measured against" in str(error)
            return True
        return False

    drag, start_up = rig()["Cd"], 500 * np.exp(-3 * rig()["time"])
    assert refused(-drag) and refused(start_up - drag) and refused(-drag, "cost")
    assert not refused(drag) and not refused(drag - start_up)
    assert not refused(-drag, weight=-1) and not refused(-drag, "minus_thrust")
