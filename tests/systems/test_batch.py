"""`gymnasium.make_vec`, checked against Gymnasium's own vector environment of single episodes."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from foamrl import InputError

BURGERS, KS = "foamrl/Burgers-v0", "foamrl/KuramotoSivashinsky-v0"
equations = pytest.mark.parametrize("name", [BURGERS, KS])


class Pair:
    """Does everything to the batch and to a `SyncVectorEnv`, and checks that both answer alike."""

    def __init__(self, name, **settings):
        self.batch = gymnasium.make_vec(name, 3, **settings)
        self.sync = gymnasium.make_vec(name, 3, vectorization_mode="sync", **settings)
        self.random = np.random.default_rng(0)
        assert type(self.batch).__name__ == "EquationBatch"

    def reset(self, seed=None, **options):
        return self.same(*(env.reset(seed=seed, options=dict(options)) for env in (self.batch, self.sync)))

    def step(self):
        actions = self.random.uniform(-1, 1, self.batch.action_space.shape)
        return self.same(self.batch.step(actions), self.sync.step(actions))

    def ends(self, steps):
        """For each episode, the steps that truncate it."""
        truncated = np.array([self.step()[3] for _ in range(steps)])
        return [(np.flatnonzero(column) + 1).tolist() for column in truncated.T]

    @staticmethod
    def same(ours, theirs):
        assert ours[-1].keys() == theirs[-1].keys()
        infos = [(ours[-1][key], theirs[-1][key]) for key in theirs[-1]]
        for one, other in [*zip(ours[:-1], theirs[:-1], strict=True), *infos]:
            np.testing.assert_allclose(one, other, rtol=1e-6, atol=1e-6, strict=True)
        return ours


@equations
@pytest.mark.parametrize("seed", [7, [5, 0, 5]])
def test_seeds_start_and_restart_each_episode_as_gymnasium_does(name, seed):
    pair = Pair(name, max_episode_steps=3, render_mode=None, disable_env_checker=True)
    first = pair.reset(seed)[0]
    assert np.array_equal(first[0], first[2]) == (seed != 7)
    assert pair.ends(8) == [[3, 7]] * 3
    pair.reset([None, 1, None])
    assert pair.batch.render_mode is None


@equations
def test_a_reset_mask_restarts_some_episodes_and_each_ends_in_its_own_time(name):
    pair = Pair(name, max_episode_steps=4, overrides={"objective.window": 3})
    pair.reset(0)
    pair.step()
    info = pair.reset(reset_mask=np.array([False, True, False]))[1]
    assert info["_time"].tolist() == [False, True, False]
    before = pair.step()[0]
    after = pair.reset([1, 2, 3], reset_mask=np.array([False, False, True]))[0]
    assert np.array_equal(before[:2], after[:2]) and not np.array_equal(before[2], after[2])
    assert pair.ends(9) == [[2, 7], [3, 8], [4, 9]]
    # An episode that is reset as it ends is not restarted again by the next step.
    pair.reset(reset_mask=np.array([False, False, True]))
    assert pair.ends(4)[2] == [4]


@pytest.mark.parametrize("limit", [None, -1, 1000])
def test_a_limit_on_the_steps_does_not_lengthen_an_episode(limit):
    pair = Pair(BURGERS, max_episode_steps=limit)
    pair.reset(0)
    assert pair.ends(61) == [[60]] * 3


def test_an_option_is_for_all_episodes_or_has_a_value_for_each():
    pair = Pair(BURGERS)
    starts = [pair.reset(start=start)[1]["field"][0] for start in (0, 0.5, 1)]
    assert np.array_equal(pair.reset(state=starts[1])[1]["field"], [starts[1]] * 3)
    pair.batch.reset(options={"start": [1, 1, 0], "reset_mask": np.array([True, False, True])})
    expected = pair.sync.envs[0].reset(options={"start": 1})[0]
    observations = pair.batch.reset(options={"state": starts, "reset_mask": np.array([False, False, True])})[
        0
    ]
    assert np.array_equal(observations[[0, 2]], [expected] * 2) and not np.array_equal(
        observations[1], expected
    )


def test_a_python_objective_rewards_the_batch():
    pair = Pair(BURGERS, objective=lambda quantities, action: action[..., 0] ** 2)
    pair.reset(0)
    pair.step()
    assert pair.batch.step(np.full((3, 2), 0.5))[1].tolist() == [0.25] * 3


def test_gymnasiums_statistics_follow_a_reset_mask_and_the_spec_makes_the_batch_again():
    env = RecordEpisodeStatistics(
        gymnasium.make_vec(gymnasium.make_vec(BURGERS, 2, max_episode_steps=2).spec)
    )
    env.reset(seed=0)
    env.step(np.zeros((2, 2)))
    env.reset(options={"reset_mask": np.array([True, False])})
    assert [env.step(np.zeros((2, 2)))[4]["episode"]["l"].tolist() for _ in range(2)] == [[0, 2], [2, 0]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"seed": [1, 2]}, "list of 3"),
        ({"options": {"reset_mask": np.array([1, 0, 0])}}, "3 booleans"),
        ({"options": {"reset_mask": np.array([True])}}, "3 booleans"),
        ({"options": {"reset_mask": np.zeros(3, bool)}}, "one of them true"),
        ({"options": {"start": [0, 1]}}, "each of the 3"),
        ({"options": {"start": [0, 1, np.nan]}}, "not finite"),
    ],
)
def test_a_wrong_reset_is_refused_and_the_episodes_go_on(arguments, cause):
    pair = Pair(BURGERS)
    pair.reset(0)
    with pytest.raises(InputError, match=cause):
        pair.batch.reset(**arguments)
    pair.step()


def test_what_single_environments_refuse_is_refused():
    for mode in ("sync", "vector_entry_point"):
        with pytest.raises(TypeError, match="unexpected keyword argument 'render_mode'"):
            gymnasium.make_vec(BURGERS, 2, mode, render_mode="rgb_array")
    with pytest.raises(InputError, match="max_episode_steps"):
        gymnasium.make_vec(BURGERS, 2, max_episode_steps=0)
    with pytest.raises(gymnasium.error.ResetNeeded):
        gymnasium.make_vec(BURGERS, 2).reset(options={"reset_mask": np.array([True, False])})


def test_a_flow_takes_the_same_arguments():
    made = gymnasium.make_vec("foamrl/Cylinder-v0", 2, mesh="coarse", render_mode=None, max_episode_steps=2)
    with closing(made) as env:
        first, rest = env.reset(seed=[3, 3])[0], np.zeros(env.action_space.shape)
        assert np.array_equal(first[0], first[1])
        moved = env.step(rest)[0]
        again = env.reset(seed=[3, None], options={"reset_mask": np.array([True, False])})[0]
        assert np.array_equal(again, [first[0], moved[1]])
        assert [env.step(rest)[3].tolist() for _ in range(2)] == [[False, True], [True, False]]
