import pickle

import numpy as np
import pytest
from scipy import stats
from support import table_world

import qtrail as qt
from qtrail.stats.intervals import estimate


def test_every_run_knows_its_distance_from_the_optimum():
    runs = qt.train("FrozenLake-v1", steps=5000, seeds=5)
    assert (runs.q.shape, runs.policy.shape) == ((5, 16, 4), (5, 16))
    assert runs.optimum == pytest.approx(0.5420259320)
    assert runs.gap == pytest.approx(runs.optimum - runs.value)
    assert (runs.gap > 0).any()
    for model, value in zip(runs, runs.value, strict=True):
        assert model.value == value == qt.exact_value(model.policy, "FrozenLake-v1")


def test_evaluation_is_greedy_and_changes_nothing():
    model = qt.train("FrozenLake-v1", steps=100_000)[0]
    before = model.q.copy()
    result = qt.evaluate(model, episodes=50_000)
    assert result.success_rate == pytest.approx(
        qt.exact_value(model, gamma=1, horizon=100), abs=0.01
    )
    assert result == qt.evaluate(model, "FrozenLake-v1", episodes=50_000)
    assert (model.q == before).all()


def test_a_policy_that_never_ends_is_capped_and_says_so():
    result = qt.evaluate([0] * 48, "CliffWalking-v1", episodes=3)
    assert (result.capped, result.success_rate, result.value) == (3, 0, pytest.approx(-100))
    assert "had not ended" in str(result)
    assert qt.evaluate([0] * 48, "CliffWalking-v1", max_steps=9).mean_return == -9


def test_success_is_reaching_the_goal_not_a_positive_return():
    paying = qt.world("FrozenLake-v1", is_slippery=False, reward_schedule=(1, 0, 1))
    result = qt.evaluate([0] * 16, paying)
    assert (result.mean_return, result.success_rate) == (100, 0)


def test_where_success_is_undefined_none_is_shown():
    world = table_world([(0, 0, 0, 1, 1, True)])
    runs = qt.train(world, steps=9)
    assert runs.success_rate is qt.evaluate(runs).success_rate is None
    assert "Success" not in str(runs) + str(qt.compare(world, ["random"], episodes=9, seeds=2))


def test_a_lake_that_can_hardly_be_won_shows_its_best_success():
    world = qt.world("frozen-lake", map="HHH/HSG/HHH", slippery=True)
    assert "Best possible success  33.3%" in str(qt.train(world, steps=999))


def test_taxi_is_judged_by_its_optimum_not_its_threshold():
    assert qt.evaluate(qt.solve("Taxi-v4")).gap == 0


def test_intervals_are_students():
    samples = np.random.default_rng(0).normal(size=12)
    expected = stats.t.interval(0.95, 11, samples.mean(), stats.sem(samples))
    assert estimate(samples)[1:] == pytest.approx(expected)
    assert estimate(samples[:1])[1:] == (None, None)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: qt.train("six-rooms", gamma=1.8), "gamma must be a number from 0 to 1"),
        (lambda: qt.solve("six-rooms", gamma=float("nan")), "from 0 to 1"),
        (lambda: qt.agent("q-learning", alpha=-1), "alpha must be a number above 0, up to 1"),
        (lambda: qt.agent("q-learning", epsilon=float("nan")), "epsilon must be"),
        (lambda: qt.agent("q-learning", epsilon=0.1, epsilon_min=0.2), "must not be above"),
        (lambda: qt.agent("q-learning", alpah=0.1), "Did you mean 'alpha'"),
        (lambda: qt.agent("q-learning", gamma=0.9), "belongs to the task"),
        (lambda: qt.agent("qlearning"), "Did you mean 'q-learning'"),
        (lambda: qt.world("frozenlake"), "Did you mean 'frozen-lake'"),
        (lambda: qt.train("corridor", steps=0), "steps must be"),
        (lambda: qt.train("corridor", episodes=1.5), "whole number"),
        (lambda: qt.train("corridor", seeds=[1, 1]), "all different"),
        (lambda: qt.train("corridor", seed=-1), "seed must be"),
        (lambda: qt.train("corridor", threads=0), "threads must be"),
        (lambda: qt.train("corridor", qt.train("corridor"), gamma=0.5), "learned at gamma 1"),
        (lambda: qt.solve("corridor").act(16), "from 0 to 15"),
        (lambda: qt.solve("corridor").act((0, 4)), "gem 0 to 3"),
        (lambda: qt.evaluate([9] * 16, "frozen-lake"), "not legal"),
        (lambda: qt.evaluate([0] * 6, "six-rooms"), "not legal"),
        (lambda: qt.evaluate([0] * 3, "frozen-lake"), "does not fit"),
        (lambda: qt.evaluate(np.ones((16, 4)), "frozen-lake"), "sum to 1"),
        (lambda: qt.evaluate(qt.train("corridor", seeds=2)), "Pick one"),
        (lambda: qt.compare("corridor", ["random", "random"]), "same settings"),
    ],
)
def test_mistakes_are_refused_with_the_fix(mistake, message):
    with pytest.raises(qt.QtrailError, match=message):
        mistake()


@pytest.mark.parametrize("name", ["minefield", "Taxi-v4", "blocking-maze"])
def test_results_can_be_sent_between_processes(name):
    runs = qt.train(name, steps=5000, seeds=2)
    assert str(pickle.loads(pickle.dumps(runs))) == str(runs)
