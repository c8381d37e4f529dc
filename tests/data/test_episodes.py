from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foamrl import InputError, load_episode
from foamrl.data.episodes import save_episode
from foamrl.data.excitation import excitation
from foamrl.systems.episode import ARRAYS

names = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=20)


@given(
    seed=st.integers(0, 1000), steps=st.integers(1, 20), ending=names, sensors=st.tuples(names, names, names)
)
def test_an_episode_reads_back_whole(tmp_path_factory, oscillator, seed, steps, ending, sensors):
    episode = oscillator(seed, steps)
    episode = replace(episode, ending=ending, spec=episode.spec.model_copy(update={"sensors": sensors}))
    path = tmp_path_factory.getbasetemp() / "episode.h5"
    save_episode(path, episode)
    loaded = load_episode(path)
    assert (loaded.spec, loaded.ending) == (episode.spec, ending)
    assert all(np.array_equal(getattr(loaded, name), getattr(episode, name)) for name in ARRAYS)


def test_truncated_foreign_and_newer_files_are_named(tmp_path, oscillator):
    path = tmp_path / "episode.h5"
    save_episode(path, oscillator(0))
    whole = path.read_bytes()
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match=r"episode\.h5 has format version 99"):
        load_episode(path)
    path.write_bytes(whole[:3000])
    with pytest.raises(InputError, match=r"episode\.h5 is not a whole"):
        load_episode(path)
    h5py.File(path, "w").close()
    with pytest.raises(InputError, match=r"episode\.h5 is not a whole"):
        load_episode(path)


def test_a_failed_write_leaves_the_old_file(tmp_path, oscillator):
    path = tmp_path / "episode.h5"
    save_episode(path, oscillator(0))
    with pytest.raises(TypeError):
        save_episode(path, replace(oscillator(1, 5), actions=np.array([object()])))
    assert load_episode(path).steps == 150
    assert list(tmp_path.iterdir()) == [path]


def test_excitation_stays_in_range_and_peaks_near_the_systems_frequency(oscillator):
    spec = oscillator(0, 1).spec
    signal = excitation(np.random.default_rng(0), spec, 5000)[:, 0]
    power, frequency = abs(np.fft.rfft(signal)) ** 2, np.fft.rfftfreq(5000, spec.control_interval)
    assert abs(signal).max() <= 1
    assert power[(frequency > 0.6) & (frequency < 1.4)].sum() > 0.6 * power.sum()
