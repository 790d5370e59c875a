"""What is learned does not depend on where an observation's numbers lie, or on loose bounds."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import qtrail as qt


class Halves(gym.Env):
    """Pays for saying whether a number is among the upper five of ten."""

    action_space = spaces.Discrete(2)

    def __init__(self, low, high, dtype, first, spacing):
        self.observation_space = spaces.Box(low, high, (1,), dtype)
        self.sights = (first + spacing * np.arange(10)).astype(dtype)[:, None]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = self.np_random.integers(10)
        return self.sights[self.at], {}

    def step(self, action):
        return self.sights[self.at], float(action == (self.at >= 5)), True, False, {}


FAR = {
    "offset": (1e8, 1e8 + 1, np.float64, 1e8 + 0.05, 0.1),
    "clock": (-np.inf, np.inf, np.float64, 1.7e9, 6),
    "counter": (10**10, 10**10 + 9, np.int64, 10**10, 1),
}
LOOSE = {"real": (-1e6, 1e6, np.float32, 0, 0.1), "whole": (0, 2**31 - 1, np.int64, 0, 1)}
RIGHT = [0] * 5 + [1] * 5


@pytest.mark.parametrize("agent", ["q-learning", "tile-q", "dqn", "neural-q"])
@pytest.mark.parametrize("case", FAR)
def test_a_narrow_range_far_from_zero(case, agent, tmp_path):
    env = Halves(*FAR[case])
    qt.train(env, agent, steps=3000, out=tmp_path / "m")
    model = qt.load(tmp_path / "m")
    assert [model.act(seen) for seen in env.sights] == RIGHT
    assert qt.evaluate(model, env, episodes=50).mean_return == 1
    qt.export(model, path := tmp_path / "policy.onnx")
    actions, _ = onnxruntime.InferenceSession(path).run(None, {"observation": env.sights})
    assert actions.tolist() == RIGHT


@pytest.mark.parametrize("agent", ["dqn", "neural-q"])
@pytest.mark.parametrize("case", LOOSE)
def test_bounds_far_wider_than_the_values(case, agent):
    env = Halves(*LOOSE[case])
    model = qt.train(env, agent, steps=3000)[0]
    assert [model.act(seen) for seen in env.sights] == RIGHT


def test_tiles_need_a_range_for_unbounded_whole_numbers():
    env = Halves(*LOOSE["whole"])
    with pytest.raises(qt.QtrailError, match="option bins"):
        qt.train(env, "tile-q", steps=10)
    model = qt.train(qt.world(env, bins=10), "tile-q", steps=3000)[0]
    assert [model.act(seen) for seen in env.sights] == RIGHT
