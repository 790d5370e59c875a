"""Long-run averages and limits, against one linear program over all pairs."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from solvers import naive
from support import random_world, table_world

import qtrail as qt


def measured_world(seed):
    """With few outcomes, many are periodic or have several closed classes."""
    sizes = {"states": 3 + seed % 7, "actions": 2 + seed % 2, "outcomes": 1 + seed // 3 % 3}
    world = random_world(seed, **sizes, ending=0.1 * (seed % 5 == 0), masked=seed % 7 < 3)
    amounts = np.random.default_rng(seed).random((1 + seed // 11 % 2, *world.model.legal.shape))
    return replace(
        world, model=replace(world.model, measures=dict(zip("ab", amounts, strict=False)))
    )


def test_the_best_average_is_that_of_a_linear_program():
    for seed in range(200):
        world = measured_world(seed)
        best, expected = qt.solve(world, average=True), naive.linear_program(world.model)
        assert best.value == pytest.approx(expected, abs=1e-8), seed
        assert qt.exact_value(best.policy, world, average=True) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("gamma", [None, 0.9])
def test_the_best_within_limits_is_that_of_a_linear_program(gamma):
    how, kinds = {"gamma": gamma, "average": gamma is None}, Counter()
    for seed in range(100):
        world, rng = measured_world(seed), np.random.default_rng(seed)
        free = qt.solve(world, **how).measures
        limits = {name: amount * rng.uniform(0.75, 1.05) for name, amount in free.items()}
        if (expected := naive.linear_program(world.model, gamma, limits)) is None:
            with pytest.raises(qt.QtrailError, match="No policy keeps"):
                qt.solve(world, limits=limits, **how)
            kinds["impossible"] += 1
            continue
        best = qt.solve(world, limits=limits, **how)
        assert best.value == pytest.approx(expected, abs=1e-7), seed
        assert all(best.measures[name] <= most + 1e-8 for name, most in limits.items())
        kinds["mixture" if best.mixture else "plain" if best.chances is None else "random"] += 1
    assert len(kinds) == (4 if gamma is None else 3)


def test_a_price_is_what_loosening_the_limit_saves(tmp_path):
    shop = qt.world("inventory", capacity=12, max_order=8, demand=2)
    tight, loose = (qt.solve(shop, average=True, limits={"stockout": x}) for x in (0.05, 0.05001))
    assert tight.prices["stockout"] == pytest.approx((tight.value - loose.value) / 1e-5, rel=1e-5)
    assert np.count_nonzero(tight.chances.max(axis=1) < 1) == 1

    tight.save(tmp_path / "best.qtrail")
    assert qt.load(tmp_path / "best.qtrail").summary() == tight.summary()


def test_a_lower_limit_and_an_impossible_one():
    world = qt.define_model(lambda s, a: (0, -a, False, a), start=0, actions=3, measures=["work"])
    best = qt.solve(world, average=True, limits={"work": (0.5, None)})
    assert (best.value, best.prices["work"]) == pytest.approx((-0.5, 1))
    with pytest.raises(qt.QtrailError, match=r"at least 30\. The most that can be had is 20 in"):
        qt.solve(world, gamma=0.9, limits={"work": (30, None)})
    with pytest.raises(qt.QtrailError, match="Did you mean 'work'"):
        qt.solve(world, limits={"wrok": 1})


def test_a_limit_is_kept_when_the_policy_is_masked_or_loaded_for_each_step(tmp_path):
    def step(state, action):
        return 0, -(action**2), False, action

    world = qt.define_model(step, start=0, actions=3, measures=["work"])
    best = qt.solve(world, average=True, limits={"work": (0.3, None)})
    work = [best.act(0, mask=[1, 1, 1]) for _ in range(3000)]
    assert (max(work), np.mean(work)) == (1, pytest.approx(0.3, abs=0.05))
    assert [best.act(0, mask=mask) for mask in ([0, 1, 1], [0, 0, 1])] == [1, 2]
    best.save(tmp_path / "best.qtrail")
    assert {qt.load(tmp_path / "best.qtrail").act(0) for _ in range(60)} == {0, 1}


def test_each_start_has_the_average_of_the_classes_that_it_reaches():
    rows = [(0, 0, 1, 0.25, 0, False), (0, 0, 3, 0.75, 0, False), (3, 0, 3, 1, 8, False)]
    rows += [(1, 0, 2, 1, 1, False), (2, 0, 1, 1, 3, False)]
    best = qt.solve(table_world(rows), average=True)
    assert best.gains == pytest.approx([6.5, 2, 2, 8])
    assert best.v[2] - best.v[1] == pytest.approx(1)


@pytest.mark.parametrize("period", [1, 7])
def test_a_large_periodic_model_has_the_average_of_its_policy(period):
    def step(state, action, event):
        day, level = state
        return ((day + 1) % period, (7 * level + action + event) % 301), np.sin(
            level + action + day
        )

    world = qt.define_model(step, start=(0, 0), actions=2, events={0: 0.5, 5: 0.3, 90: 0.2})
    best = qt.solve(world, average=True)
    assert qt.exact_value(best.policy, world, average=True) == pytest.approx(best.value, rel=1e-9)
    assert best.q.max(axis=1) == pytest.approx(best.v, abs=1e-8)


def test_two_wells_share_the_time_exactly_however_rarely_it_crosses():
    size = 400
    up = np.where(np.arange(size) < size // 2, 0.3, 0.7)
    rows = [(at, 0, min(at + 1, size - 1), up[at], at, False) for at in range(size)]
    rows += [(at, 0, max(at - 1, 0), 1 - up[at], at, False) for at in range(size)]
    assert qt.solve(table_world(rows), average=True).value == pytest.approx((size - 1) / 2)


def test_a_long_queue_near_gamma_one_agrees_with_its_average():
    queue = qt.world("admission-queue", capacity=3000)
    average, discounted = qt.solve(queue, average=True), qt.solve(queue, gamma=0.999999)
    assert average.value == pytest.approx(109 / 22, rel=1e-12)
    assert 1e-6 * discounted.value == pytest.approx(average.value, rel=1e-4)
