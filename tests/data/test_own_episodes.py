import numpy as np
import pytest

from foamrl import InputError
from foamrl.data.episodes import save_episode


def test_an_episode_file_is_a_source(read, oscillator, tmp_path):
    true, path = oscillator(0, 40), tmp_path / "episode.h5"
    save_episode(path, true)
    settings = {"control_interval": 0.1, "quantities": {"cd": "cd", "cl": "cl"}}
    episode = read(path, **settings, actions={})
    assert episode.spec == true.spec
    for name in ("time", "sensors", "fields", "quantities", "actions"):
        assert np.array_equal(getattr(episode, name), getattr(true, name))

    chosen = read(
        path, control_interval=0.1, sensors=["c", "a"], actions={"force": (-2, 2)}, quantities={"lift": "Cl"}
    )
    assert np.array_equal(chosen.sensors, true.sensors[:, [2, 0]])
    assert chosen.actions == pytest.approx(true.actions / 2)
    assert np.array_equal(chosen.quantity("lift"), true.quantity("cl"))
    with pytest.raises(InputError, match=r"episode\.h5 has steps of 0\.1\. Set system\.control_interval"):
        read(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="not a whole foamrl episode"):
        read(path)
