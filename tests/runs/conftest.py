"""A system so cheap that a whole run takes a fraction of a second."""

import pytest

CHEAP = """
base = "burgers"
system.sensors = 3
collect = { episodes = 2, duration = 6 }
rounds = { budget = 18, episodes = 1, scouting = [3], duration = 3, keep = "best" }
validation = { episodes = 3, duration = 4, window = 2 }
agent.gradient = { hidden = [4], steps = 4, horizon = 0.4, batch = 4, rate = 0.1 }

[surrogate]
latent = 3
cae.features = 4
heads = { hidden = [4], steps = 3 }
observer = { hidden = [4], steps = 3 }
dynamics = { cells = 3, steps = 2, horizon = 0.2 }
"""


@pytest.fixture(scope="session")
def cheap(tmp_path_factory):
    (path := tmp_path_factory.mktemp("cheap") / "cheap.toml").write_text(CHEAP)
    return path


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing them would take most of the time."""
    monkeypatch.setattr("foamrl.report.page._pictures", lambda *_: ())
