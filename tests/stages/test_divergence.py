"""A solver that blows up under actuation does not end the run."""

import os
import re

import gymnasium
import numpy as np
import pytest

import foamrl
from foamrl import DivergedError
from foamrl.commands import learning
from foamrl.report.verdict import sentences
from foamrl.runs.folder import RunFolder

slurm = pytest.mark.skipif("FOAMRL_TEST_SLURM" not in os.environ, reason="needs scripts/with-slurm")
TELLS = r"diverged [\d.]+ s into the episode.*Courant number of [\d.]+"


class Fragile(gymnasium.Env):
    """x' = 0.9 x + a, with the reward x. After `safe` steps, an action beyond `limit` blows it up."""

    observation_space = action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))
    taken = 0

    def __init__(self, limit=0.3, safe=15):
        self.limit, self.safe = limit, safe

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.uniform(-1, 1, 1), 0
        return self.x, {}

    def step(self, action):
        Fragile.taken, self.steps = Fragile.taken + 1, self.steps + 1
        self.x = (
            0.9 * self.x + action + (np.nan if abs(action) > self.limit and self.steps > self.safe else 0)
        )
        return self.x, float(self.x[0]), False, False, {}


gymnasium.register("Fragile-v0", Fragile, disable_env_checker=True)


@pytest.fixture
def fragile(tmp_path):
    (tmp_path / "fragile.toml").write_text(
        'system.environment = "Fragile-v0"\n'
        "collect = { episodes = 2, duration = 40 }\n"
        'rounds = {budget = 400, episodes = 1, scouting = [40], duration = 40, keep = "best", patience = 1}\n'
        "validation = { episodes = 3, duration = 40, window = 10 }\n"
        "surrogate = { dynamics.steps = 20, heads.steps = 20, observer.steps = 20 }\n"
        "agent.gradient = { steps = 20, horizon = 1, rate = 0.03 }"
    )
    return lambda **overrides: foamrl.load_experiment(tmp_path / "fragile.toml", overrides)


def test_the_run_goes_on_with_smaller_actions_and_counts_every_step(fragile, tmp_path):
    Fragile.taken = 0
    results = foamrl.run(fragile(), tmp_path / "run")
    assert results["real_steps"] + results["spin_up_time"] + results["validation_time"] == Fragile.taken
    assert results["real_steps"] <= 400 and results["verdict"] == "better"
    assert "diverged for good" in " ".join(sentences(results))
    first = foamrl.load_episode(tmp_path / "run" / results["divergences"][0]["file"])
    assert first.ending == "diverged" and 5 <= first.steps < 40 and np.isfinite(first.sensors).all()
    held = foamrl.load_episode(tmp_path / "run" / results["controlled"]["files"][0])
    assert 0.1 < held.actions.max() <= 0.3


def test_a_controller_that_diverges_in_validation_is_not_validated(fragile, tmp_path):
    results = foamrl.validate(fragile(), policy=lambda _: [1.0], out=tmp_path / "run")
    assert results["verdict"] == "not validated" and "controlled" not in results
    assert "not finite at step 16" in (tmp_path / "run/report.html").read_text()


def test_what_diverges_at_rest_is_an_error(fragile, tmp_path):
    with pytest.raises(DivergedError, match="at rest"):
        foamrl.validate(
            fragile(system={"arguments": {"limit": -1, "safe": 35}}), policy=np.zeros_like, out=tmp_path / "a"
        )


def test_a_model_free_agent_starts_again_after_a_blow_up(fragile, tmp_path):
    results = learning.baseline("sac", fragile(rounds={"budget": 120}), tmp_path / "run")
    assert len(results["divergences"]) >= 4 and results["real_steps"] == 120


@pytest.mark.parametrize("executor", ["local", pytest.param("slurm", marks=slurm)])
def test_an_episode_is_repeated_with_a_shorter_time_step(coarse, tmp_path, executor):
    settings = {"system.action_limit": 62, "executor": executor, "collect": {"episodes": 1, "duration": 0.8}}
    # With one unguided round the flow is not examined, so the usual excitation takes the whole range.
    settings |= {"rounds.limit": 1, "agent.unsteadiness": 0, "collect.offset": 0.3}
    data = learning.collect(foamrl.load_experiment(coarse, settings), tmp_path)
    (episode,) = RunFolder(tmp_path).load(data.episodes)
    assert episode.steps == 20 < episode.spent_steps and episode.substeps > 1
    assert re.search(TELLS, episode.divergence.cause)


def test_both_sides_of_a_validation_have_the_same_time_step(coarse, tmp_path):
    settings = {"system.action_limit": 62, "validation": {"episodes": 1, "duration": 0.6, "window": 0.2}}
    results = foamrl.validate(coarse, settings, policy=lambda _: [1.0], out=tmp_path)
    sides = [
        foamrl.load_episode(tmp_path / results[side]["files"][0]) for side in ("controlled", "uncontrolled")
    ]
    assert sides[0].substeps == sides[1].substeps > 1
    assert re.search(TELLS, " ".join(sentences(results)))
    assert results["validation_time"] > 3 * 0.6
