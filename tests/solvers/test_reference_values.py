import numpy as np
import pytest

import qtrail as qt

# World, options, V* at 0.9 and 0.99, the step limit, the best return within it, and that of the
# policy that is optimal at 0.99.
GYMNASIUM = [
    ("FrozenLake-v1", {}, 0.0688909049, 0.5420259320, 100, 0.7441902878, 0.7401648978),
    (
        "frozen-lake",
        {"slippery": True},
        0.0688909049,
        0.5420259320,
        100,
        0.7441902878,
        0.7401648978,
    ),
    ("FrozenLake-v1", {"is_slippery": False}, 0.59049, 0.9509900499, 100, 1, 1),
    ("frozen-lake", {}, 0.59049, 0.9509900499, 100, 1, 1),
    ("FrozenLake8x8-v1", {}, 0.0064111143, 0.4146403618, 200, 0.9132201502, 0.8629553800),
    (
        "frozen-lake",
        {"map": "8x8", "slippery": True},
        0.0064111143,
        0.4146403618,
        200,
        0.9132201502,
        0.8629553800,
    ),
    ("CliffWalking-v1", {}, -7.4581341717, -12.2478977001, None, -13, -13),
    ("Taxi-v4", {}, -1.2633230990, 6.3274643149, 200, 7.93, 7.93),
]


@pytest.mark.parametrize(
    ("name", "options", "at_90", "at_99", "limit", "best", "within"), GYMNASIUM
)
def test_published_optima(name, options, at_90, at_99, limit, best, within):
    world = qt.world(name, **options)
    solved = qt.solve(world, gamma=0.99)
    assert world.step_limit == limit
    assert qt.solve(world, gamma=0.9).value == pytest.approx(at_90, abs=1e-10)
    assert solved.value == pytest.approx(at_99, abs=1e-10)
    assert qt.solve(world, gamma=1, horizon=limit).value == pytest.approx(best, abs=1e-10)
    assert qt.exact_value(solved, gamma=1, horizon=limit) == pytest.approx(within, abs=1e-10)


def test_six_rooms():
    best = qt.solve("six-rooms")
    assert best.v == pytest.approx([400, 500, 320, 400, 500, 500])
    assert best.q[3] == pytest.approx([-np.inf, 400, 256, -np.inf, 400, -np.inf])
    assert (best.act("room 2"), best.value_at(2)) == (3, pytest.approx(320))
    ending = qt.solve(qt.world("six-rooms", goal_ends=True))
    assert ending.v == pytest.approx([80, 100, 64, 80, 100, 0])
    with pytest.raises(qt.QtrailError, match="no action"):
        ending.act(5)


@pytest.mark.parametrize("length", [4, 5])
def test_corridor(length):
    best = qt.solve(qt.world("corridor", length=length))
    assert best.value == pytest.approx(2.5)
    assert qt.evaluate(best, episodes=100_000).mean_steps == pytest.approx(3.5, abs=0.02)
    assert (best.act((0, 2)), best.act((2, 2))) == (1, 0)


def test_minefield():
    best = qt.solve("minefield")
    assert best.value == qt.evaluate(best, episodes=1).mean_return == 94


def test_the_lake_has_nine_ways_into_a_hole():
    model = qt.world("frozen-lake").model
    moved = model.next_state != model.pair // 4
    assert (moved & model.terminated & ~model.success).sum() == 9


def test_best_possible_success_is_the_best_return_within_the_limit():
    runs = qt.train("FrozenLake8x8-v1", "random", episodes=1)
    assert runs.best_success_rate == pytest.approx(0.9132201502, abs=1e-10)
