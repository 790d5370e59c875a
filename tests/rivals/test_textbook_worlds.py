import numpy as np
import pytest
from scipy import stats

import qtrail as qt
from qtrail.core.rng import STREAM

LEFT, DOWN, RIGHT, UP = range(4)


def shortest_path(world):
    """With the only reward on the last step, the value is gamma to the steps before it."""
    return round(np.log(qt.solve(world).value) / np.log(world.gamma)) + 1


def walk(world, state, actions):
    """Step the world's own rules, uncompiled."""
    tables = world.tables({name: each.allocate(1) for name, each in world.layout().items()})
    rng, outcomes = np.zeros(1, STREAM)[0], []
    with np.errstate(over="ignore"):
        for action in actions:
            outcomes.append(world.rules.step(tables, 0, state, action, rng))
            state = outcomes[-1][0]
    return outcomes


def test_gridworld_has_the_books_values():
    v = qt.solve("gridworld").v
    assert v[:5].round(1).tolist() == [22.0, 24.4, 22.0, 19.4, 17.5]
    assert v[1] == pytest.approx(24.4194, abs=5e-5)
    assert walk(qt.world("gridworld"), 0, [UP])[0][:2] == (0, -1)


@pytest.mark.parametrize(("kings_moves", "steps"), [(False, 15), (True, 7)])
def test_windy_shortest_paths(kings_moves, steps):
    assert qt.solve(qt.world("windy", kings_moves=kings_moves)).value == pytest.approx(-steps)


def test_cliff_agrees_with_gymnasium_on_every_cell_that_can_be_stood_on():
    ours, theirs = (qt.solve(name, gamma=0.9).q[:37] for name in ("cliff", "CliffWalking-v1"))
    np.testing.assert_allclose(ours, theirs[:, ::-1])  # Theirs run up, right, down, left.
    assert qt.solve("cliff").value == pytest.approx(-13)


def test_max_bias_pays_normal_rewards_around_its_models_means():
    world = qt.world("max-bias")
    rewards = [outcome[1] for outcome in walk(world, 1, [3] * 5000)]
    assert stats.kstest(rewards, stats.norm(-0.1, 1).cdf).pvalue > 0.01
    best = qt.solve(world)
    np.testing.assert_allclose(best.q[1], -0.1)
    assert best.q[0].tolist() == [pytest.approx(-0.1), 0, *[-np.inf] * 8]


def test_a_lucky_draw_is_not_taken_for_divergence():
    assert qt.train("max-bias", "q-learning", gamma=0.1, steps=100_000).steps[0] == 100_000


def test_maze_shortest_paths():
    assert shortest_path(qt.world("dyna-maze")) == 14
    for name, paths in {"blocking-maze": [10, 16], "shortcut-maze": [16, 10]}.items():
        world = qt.world(name)
        assert [shortest_path(world.before), shortest_path(world.after)] == paths


@pytest.mark.parametrize(("change_at", "row"), [(0, 4), (1, 3)])
def test_the_wall_moves_at_exactly_its_step(change_at, row):
    world = qt.world("blocking-maze", change_at=change_at)
    assert walk(world, world.states.index((4, 8)), [UP])[0][0] == world.states.index((row, 8))


def test_whoever_stands_where_the_wall_appears_walks_out_and_cannot_return():
    world = qt.world("blocking-maze", change_at=1)
    outcomes = walk(world, world.states.index((4, 8)), [UP, UP, DOWN])
    assert [divmod(int(outcome[0]), 9) for outcome in outcomes] == [(3, 8), (2, 8), (2, 8)]
    assert not any(outcome[2] for outcome in outcomes)


def test_each_run_keeps_its_own_clock_across_a_resume():
    world = qt.world("shortcut-maze")
    first = qt.train(world, "q-learning", steps=2999, seeds=3)
    more = qt.train(qt.world("shortcut-maze"), first, steps=9001)
    assert world.in_force(first.batch.world_state, 2) is world.before
    assert world.in_force(more.batch.world_state, 2) is world.after
    np.testing.assert_array_equal(more.q[2], qt.train(world, steps=12_000, seed=2).q[0])


def test_river_swim_value_within_its_horizon():
    assert qt.solve("river-swim", gamma=1, horizon=20).value == pytest.approx(3.39726, abs=5e-6)
    assert qt.world("river-swim").step_limit == 20
    with pytest.raises(qt.QtrailError, match="gamma"):
        qt.solve("river-swim", gamma=1)


@pytest.mark.parametrize("size", [2, 10, 20])
def test_deep_sea_best_return_takes_size_steps(size):
    best = qt.solve(qt.world("deep-sea", size=size))
    assert best.value == pytest.approx(0.99)
    assert qt.evaluate(best, episodes=1).mean_steps == size


def test_deep_sea_hides_which_action_means_right():
    def diagonal(seed):
        return qt.solve(qt.world("deep-sea", size=20, map_seed=seed)).policy[::21].tolist()

    assert set(diagonal(0)) == {0, 1}
    assert diagonal(0) != diagonal(1)


def test_gem_grid_pays_ten_less_the_distance():
    best = qt.solve("gem-grid")
    assert best.value == pytest.approx(10 - 48 / 15)
    assert best.value_at((3, 0, 1, 2)) == pytest.approx(6)
    board = best.world.board
    layer, row, column = board.locate(best.world.states.index((3, 0, 1, 2)))
    assert (row, column, board.tiles(layer)[1, 2]) == (3, 0, "*")


@pytest.mark.parametrize(("steps", "path"), [(20_000, 10), (60_000, 16)])
def test_a_run_is_judged_on_the_map_that_it_has_reached(steps, path):
    world = qt.world("blocking-maze", change_at=20_001)
    runs = qt.train(world, "q-learning:alpha=1:epsilon=1", steps=steps, seeds=2)
    best = pytest.approx(0.95 ** (path - 1))
    assert [*runs.value, runs.optimum, runs[1].value, runs[1].optimum] == [best] * 5
    assert not runs.gap.any()
    for named in (None, world):
        tried = qt.evaluate(runs[1], named, episodes=3000)
        assert (tried.mean_steps, tried.value) == (path, best)


def test_the_solution_of_a_changing_maze_is_tried_on_the_map_that_it_solves():
    assert qt.evaluate(qt.solve("shortcut-maze"), episodes=1).mean_steps == 10
