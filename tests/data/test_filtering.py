"""Logs that are faster than the control steps."""

import numpy as np
import pytest

from foamrl import InputError


@pytest.mark.parametrize("hertz", [10, 22, 37, 49.5, 50, 60, 124, 480])
def test_hum_does_not_become_the_period(read, rig, hertz):
    columns = rig(0.001)
    hum = 4 * np.sin(2 * np.pi * hertz * columns["time"])
    episode = read(columns | {"p1": columns["p1"] + hum, "p2": columns["p2"] + hum})
    assert episode.spec.time_scale == pytest.approx(0.34, rel=0.01)


def test_readings_and_quantities_are_means_over_the_last_interval(read, rig, tmp_path):
    columns, noise = rig(0.001), np.random.default_rng(0).normal(size=10_001)
    columns |= {"p1": noise, "Cd": 3 + np.sin(2 * np.pi * 49.5 * columns["time"])}
    np.savez(tmp_path / "a.npz", **columns)
    for episode in (read(columns), read(tmp_path / "a.npz")):
        assert episode.spec.averaged and episode.steps == 249
        assert episode.sensors[:, 0] == pytest.approx(noise[1:].reshape(250, 40).mean(1), abs=1e-5)
        assert episode.quantity("cd") == pytest.approx(3, abs=0.011)
        assert episode.actions[:, 0] == pytest.approx(columns["omega"][80::40] / 5, abs=1e-5)
    sampled = read(columns, readings="instant")
    assert not sampled.spec.averaged and sampled.sensors[:, 0] == pytest.approx(noise[::40], abs=1e-5)


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize(("hum", "error"), [(0, 1e-5), (1, 0.01)])
def test_the_actuator_keeps_its_timing_and_loses_its_hum(read, rig, held, hum, error):
    columns, commands = rig(0.001), np.random.default_rng(0).uniform(-3, 3, 251)
    time = columns["time"]
    omega = commands.repeat(40)[:10_001] if held else np.interp(time, time[::40], commands)
    episode = read(columns | {"omega": omega + hum * np.sin(2 * np.pi * 49.5 * time)}, held=held)
    expected = commands[1:-1] if held else commands[2:]
    assert np.sqrt(np.mean((episode.actions[:, 0] - expected / 5) ** 2)) < error


def test_all_sources_agree_on_averaging(read, rig):
    assert not read(rig()).spec.averaged
    with pytest.raises(InputError, match=r"log1\.csv are means.*log0\.csv are not\. Set system\.readings"):
        read(rig(), rig(0.01))
    slow = read(rig(0.01), rig(), readings="mean")
    assert slow.spec.averaged and slow.sensors[:, 0] == pytest.approx(rig()["p1"], abs=1e-5)
