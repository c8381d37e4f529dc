"""One controller for a range of a parameter."""

import pytest
import torch

import foamrl
from foamrl import InputError
from foamrl.runs.folder import RunFolder
from foamrl.surrogate.model import Surrogate


def test_a_range_of_reynolds_numbers_is_learned_and_judged_at_each_value(tmp_path):
    short = {
        "system": {"reynolds": [90, 120], "mesh": 0.5, "spin_up": 25},
        "collect": {"episodes": 1, "duration": "3 periods"},
        "rounds": {"budget": "7.5 periods", "scouting": [], "duration": "2 periods"},
        "validation": {"episodes": 1, "duration": "2 periods", "window": "1 period"},
    }
    results = foamrl.run("cylinder", tmp_path, overrides=short, quick=True)
    assert [each["parameters"]["reynolds"] for each in results["range"]] == [90, 100, 110, 120]
    run = RunFolder(tmp_path)
    episodes = run.load(run.ledger.data.episodes)
    assert [episode.spec.parameters["reynolds"] for episode in episodes] == [90, 100, 110, 120] * 3
    assert all(
        (episodes[k + 4].sensors[0] == pytest.approx(episodes[k].sensors[-1], abs=1e-5)) for k in range(4, 8)
    )

    model = Surrogate.load(tmp_path / results["surrogate"])
    data = model.dataset([episodes[1]])
    latents, ramps = (part[:, None, None].expand(-1, 3, 1, -1) for part in (model.encode(data), data.ramp))
    assert torch.allclose(model.dynamics.predict(latents, ramps)[..., -1], torch.tensor(-1 / 3))
    # The controller has the sensors alone.
    assert foamrl.load_controller(tmp_path).act(episodes[0].sensors[0]).shape == (1,)


@pytest.mark.parametrize(("value", "cause"), [([200, 100], "low to high"), ([100, 3000], "laminar")])
def test_a_range_that_cannot_be_is_refused(value, cause):
    with pytest.raises(InputError, match=cause):
        foamrl.load_experiment("cylinder", {"system.reynolds": value})
