"""When an environment's table is compiled, and when the environment itself is stepped."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import qtrail as qt


class Lake(FrozenLakeEnv):
    pass


class Tabled(gym.Env):
    observation_space = spaces.Discrete(2, start=5)
    action_space = spaces.Discrete(1, start=-1)

    def __init__(self, outcomes):
        self.P = {5: {-1: outcomes}}

    def reset(self, *, seed=None, options=None):
        return 5, {}


def doubled():
    return wrappers.TransformReward(gym.make("FrozenLake-v1", is_slippery=False), lambda r: 2 * r)


def patched():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.step = env.unwrapped.step
    return env


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (doubled, "TransformReward"),
        (Lake, "Lake is not a class"),
        (patched, "replaced"),
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle"),
        ("Blackjack-v1", "no transition table"),
    ],
)
def test_an_untrusted_table_claims_no_exact_value_and_says_why(source, reason):
    runs = qt.train(source, steps=3000)
    result = qt.evaluate(runs, episodes=2)
    assert (runs.value, runs.optimum, result.value) == (None, None, None)
    assert reason in runs.summary()["notes"][-1]
    assert reason in result.summary()["notes"][-1]
    with pytest.raises(qt.QtrailError, match=reason):
        qt.solve(source)


def test_a_wrappers_rewards_are_the_ones_learned():
    model = qt.train(doubled, "q-learning:alpha=1:epsilon=1", gamma=0.9, steps=30_000)[0]
    assert model.value_at(0) == pytest.approx(2 * 0.9**5)
    assert qt.evaluate(model, episodes=3).success_rate == 1
    assert qt.play(model).summary()["return"] == 2


def test_a_table_is_compiled_on_the_users_word():
    world = qt.world(Lake(), trust_table=True)
    assert qt.solve(world, gamma=0.99).value == pytest.approx(0.5420259320)
    with pytest.raises(qt.QtrailError, match="no table to trust"):
        qt.world("CartPole-v1", trust_table=True)


def test_endings_are_kept_for_each_outcome():
    assert qt.solve("Taxi-v4", gamma=0.99).value == pytest.approx(6.3274643149)


def test_one_next_state_keeps_both_rewards_and_a_zero_chance_is_skipped():
    env = Tabled([(0.5, 6, 1.0, True), (0.5, 6, 3.0, True), (0.0, 5, 99.0, False)])
    best = qt.solve(qt.world(env, trust_table=True))
    assert (best.value, best.act(5)) == (2, -1)
    assert best.world.model.reward.tolist() == [1, 3]


def test_a_negative_chance_is_refused():
    with pytest.raises(qt.QtrailError, match=r"probability -0\.5"):
        qt.world(Tabled([(1.5, 6, 0, True), (-0.5, 5, 0, False)]), trust_table=True)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("limits", [(7, 50), (50, 7)])
def test_the_smallest_of_nested_time_limits_holds(live, limits):
    env = wrappers.TimeLimit(gym.make("CliffWalking-v1", max_episode_steps=limits[0]), limits[1])
    result = qt.evaluate(np.zeros(48, int), qt.world(env, live=live), episodes=3)
    assert (result.mean_steps, result.capped, result.step_limit) == (7, 3, 7)


def test_taxis_mask_is_used_only_when_asked_for():
    assert qt.world("Taxi-v4").legal is None
    env, allowed = gym.make("Taxi-v4"), []

    class Watched(gym.Wrapper):
        def step(self, action):
            allowed.append(self.unwrapped.action_mask(self.unwrapped.s)[action])
            return self.env.step(action)

    qt.train(Watched(env), steps=500)
    assert not all(allowed)
    allowed.clear()
    model = qt.train(qt.world(Watched(env), action_mask=True), steps=500)[0]
    qt.evaluate(model, episodes=5)
    assert len(allowed) > 500
    assert all(allowed)
    for state in np.flatnonzero(np.isneginf(model.q).any(axis=1)):
        assert np.array_equal(np.isfinite(model.q[state]), env.unwrapped.action_mask(state))


@pytest.mark.parametrize(
    ("old", "new"), [("Taxi-v3", "Taxi-v4"), ("FrozenLake-v0", "FrozenLake-v1")]
)
def test_a_retired_id_names_the_current_one(old, new):
    with pytest.raises(qt.QtrailError, match=f"Use {new}"):
        qt.world(old)


@pytest.mark.parametrize("live", [False, True])
def test_a_random_map_is_drawn_once_and_saved(live, tmp_path):
    world = qt.world("FrozenLake-v1", map_name=None, live=live)
    qt.train(world, "random", steps=10, seeds=2).save(tmp_path / "m")
    assert np.array_equal(qt.load(tmp_path / "m").world.board.tiles(0), world.board.tiles(0))
    with pytest.raises(qt.QtrailError, match="another map"):
        qt.evaluate(qt.load(tmp_path / "m")[0], qt.world("FrozenLake-v1", map_name=None))


def test_a_factory_of_random_maps_is_refused():
    with pytest.raises(qt.QtrailError, match="different map each time"):
        qt.train(qt.world(lambda: gym.make("FrozenLake-v1", map_name=None), live=True), steps=10)


def test_our_own_envs_unwrap_unless_a_wrapper_may_change_them():
    env = gym.make("qtrail/FrozenLake-v0", slippery=True, max_episode_steps=9)
    world = qt.world(env)
    assert world.model.fingerprint == qt.world("frozen-lake", slippery=True).model.fingerprint
    assert world.step_limit == 9
    assert qt.world(wrappers.TransformReward(env, abs)).model is None
