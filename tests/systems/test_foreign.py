import gymnasium
import numpy as np
import pytest

import foamrl
from foamrl import InputError


class Drifting(gymnasium.Env):
    """x' = 1.1 x + (a - 1) / 4, which ends if x runs away. The best return is about 0."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1, 1))
    action_space = gymnasium.spaces.Box(-1.0, 3.0, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, (1, 1)).astype(np.float32)
        return self.x, {}

    def step(self, action):
        self.x = 1.1 * self.x + (action - 1) / 4
        return self.x, -float(self.x[0, 0] ** 2), bool(abs(self.x) > 4), False, {}


gymnasium.register("Drifting-v0", Drifting, max_episode_steps=40)
SHORT = {
    "collect": {"episodes": 10, "duration": 40},
    "rounds": {"budget": 800, "episodes": 5, "scouting": [40, 40]},
    "validation.episodes": 4,
    "surrogate": {"dynamics": {"steps": 100}, "heads": {"steps": 300}},
    "agent.gradient": {"steps": 60, "horizon": 1.5},
}


@pytest.fixture
def experiment(tmp_path):
    (tmp_path / "drift.toml").write_text('system.environment = "Drifting-v0"')
    return foamrl.load_experiment(tmp_path / "drift.toml", SHORT)


def test_a_gymnasium_environment_is_learned_though_its_episodes_end_early(experiment, tmp_path):
    results = foamrl.run(experiment, tmp_path / "run")
    assert results["controlled"]["return"] > -1 > results["uncontrolled"]["return"]
    episodes = [foamrl.load_episode(path) for path in tmp_path.glob("run/episodes/*.h5")]
    assert "terminated" in {episode.ending for episode in episodes}
    assert results["real_steps"] == sum(episode.steps for episode in episodes) < 800


def test_a_python_objective_steers_the_controller_and_is_asked_for_again(experiment, tmp_path, cli):
    def hold_at_one(quantities, action):
        return -((quantities["reward"] + 1) ** 2)

    foamrl.run(experiment, tmp_path / "run", objective=hold_at_one)
    results = foamrl.validate(tmp_path / "run")
    ends = [
        foamrl.load_episode(tmp_path / "run" / file).sensors[-1, 0] for file in results["controlled"]["files"]
    ]
    assert np.abs(ends) == pytest.approx(1, abs=0.2)
    assert "Python function hold_at_one" in cli("train", tmp_path / "run", "--set", "seed=1").stderr
    assert cli("report", tmp_path / "run").returncode == 0
    with pytest.raises(InputError, match=r"objective failed.*'cd'"):
        foamrl.run(experiment, tmp_path / "other", objective=lambda quantities, action: quantities["cd"])


@pytest.mark.parametrize(("name", "cause"), [("CartPole-v1", "Box spaces"), ("Nonsense-v0", "Nonsense")])
def test_an_unfit_environment_is_refused(experiment, name, cause):
    with pytest.raises(InputError, match=cause):
        foamrl.make_env(experiment, environment=name)
