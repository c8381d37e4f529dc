import numpy as np
import pytest

from foamrl.config.system import Recordings
from foamrl.data.importing import read_recordings


@pytest.fixture(scope="session")
def rig():
    """The columns of a rig whose flow has a period of 0.34 s."""

    def columns(step=0.04, duration=10):
        time = step * np.arange(round(duration / step) + 1)
        phase = 2 * np.pi * time / 0.34
        return {
            "time": time,
            "omega": 3 * np.sin(17 * time),
            "Cd": 3.1 + 0.05 * np.sin(2 * phase),
            "p1": np.cos(phase),
            "p2": 0.5 * np.sin(phase - 1),
        }

    return columns


@pytest.fixture(scope="session")
def as_lines():
    def lines(columns, form="{:.6f}"):
        rows = zip(*columns.values(), strict=True)
        cells = ([value if isinstance(value, str) else form.format(value) for value in row] for row in rows)
        return [",".join(row) + "\n" for row in (columns, *cells)]

    return lines


@pytest.fixture(scope="session")
def rig_config():
    def config(*sources, **settings):
        defaults = {"control_interval": 0.04, "actions": {"omega": (-5, 5)}, "quantities": {"cd": "Cd"}}
        return Recordings(sources=list(map(str, sources)), **defaults | settings)

    return config


@pytest.fixture
def read(tmp_path, as_lines, rig_config):
    """The last episode of some sources: paths, or the columns, lines or bytes of logs."""

    def episode(*sources, **settings):
        paths = [tmp_path / f"log{index}.csv" for index in range(len(sources))]
        for index, source in enumerate(sources):
            source = as_lines(source) if isinstance(source, dict) else source
            source = "".join(source).encode() if isinstance(source, list) else source
            if isinstance(source, bytes):
                paths[index].write_bytes(source)
            else:
                paths[index] = source
        return list(read_recordings(rig_config(*paths, **settings)))[-1][1]

    return episode
