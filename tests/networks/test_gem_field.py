import gymnasium as gym
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import qtrail as qt

MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]


def picture(env):
    return np.array([list(row) for row in env.render().split()])


@given(st.integers(4, 16), st.floats(0, 0.35), st.integers(1, 3), st.integers(0, 10**6))
def test_fields_are_solvable_and_seen_as_they_are_drawn(size, obstacles, sight, seed):
    options = {"size": size, "obstacles": obstacles, "sight": sight}
    env = gym.make("qtrail/GemField-v0", render_mode="ansi", **options).unwrapped
    seen, tiles = env.reset(seed=seed)[0], picture(env)
    robot, gem = np.argwhere(tiles == "R")[0], np.argwhere(tiles == "*")[0]
    regions = ndimage.label(tiles != "#")[0]
    assert regions[*robot] == regions[*gem]
    assert -1e-6 <= (tiles == "#").sum() - obstacles * size**2 < 1

    rocks = np.pad(tiles == "#", sight, constant_values=True)
    for action in np.random.default_rng(seed).integers(4, size=15):
        window = rocks[robot[0] :, robot[1] :][: 2 * sight + 1, : 2 * sight + 1].ravel()
        distance = np.abs(gem - robot).sum()
        expected = [*np.delete(window, len(window) // 2), *(gem - robot) / distance, 1 / distance]
        assert np.allclose(seen, expected)
        assert env.world.states.index(seen) == env._state
        if not rocks[*robot + MOVES[action] + sight]:
            robot = robot + MOVES[action]
        seen, reward, ended, _, _ = env.step(action)
        assert (reward, ended) == ((10, True) if (robot == gem).all() else (-1, False))
        if ended:
            break


def test_dqn_solves_fields_that_a_table_cannot():
    network, table = (
        qt.train("gem-field", agent, steps=steps)[0]
        for agent, steps in (("dqn", 200_000), ("q-learning", 2_000_000))
    )
    assert qt.evaluate(network, episodes=1000).success_rate > 0.8
    assert qt.evaluate(table, episodes=1000).success_rate < 0.75

    playbacks = [qt.play(network, seed=seed) for seed in range(5)]
    assert len({each.world.board.tiles(0).tobytes() for each in playbacks}) == 5
    won = next(each for each in playbacks if each.episode.succeeded)
    route = won.world.board.tiles(0).ravel()[[step.next_state for step in won.episode.steps]]
    assert "".join(route) == "F" * (len(route) - 1) + "*"
