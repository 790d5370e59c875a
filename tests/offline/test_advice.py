"""Safe advice and honest estimates, against known truth."""

import numpy as np
import pandas as pd
import pytest

import qtrail as qt
from qtrail.offline.chains import CountedChain


def holds(interval, value):
    return interval[0] <= value <= interval[1]


def test_many_thin_states_give_better_advice_and_an_honest_interval():
    """Like an intensive care unit: stays end in survival or not, and most actions hardly matter."""
    rng = np.random.default_rng(0)
    survival = np.clip(0.75 + rng.normal(0, 0.06, (150, 12)), 0, 1)
    habits = rng.dirichlet(np.full(12, 0.3), 150)
    state = rng.integers(150, size=30_000)
    action = (habits.cumsum(axis=1)[state, :-1] < rng.random((30_000, 1))).sum(axis=1)
    log = pd.DataFrame({"state": state, "action": action, "terminated": True})
    log["reward"] = 1.0 * (rng.random(30_000) < survival[state, action])
    today, values = (habits * survival).sum(axis=1).mean(), []
    for cautious in (True, False):
        advice = qt.fit(log, gamma=1, cautious=cautious)
        values.append(survival[np.arange(150), advice.policy].mean())
        assert holds(advice.estimate_interval, values[-1])
        assert advice.baseline == pytest.approx(log["reward"].mean())
    assert values[0] > max(today + 0.03, values[1])
    assert advice.v.mean() > 0.95  # What the counts alone would claim.


@pytest.mark.parametrize(("rule", "least"), [("good", 0), ("poor", 0.15)])
def test_customers_are_never_clearly_worse_off(logs, rule, least):
    simulator = logs.tuned_on.CUSTOMERS
    rule = getattr(simulator, rule)
    advice = logs.truth.fit(simulator, simulator.log(rule, 0.2, 300, 0))
    today = simulator.returns(rule, 0.2, 400).mean()
    value = simulator.returns(logs.truth.as_rule(simulator, advice, rule), 0, 400).mean()
    assert value / today - 1 > least
    assert holds(advice.lift_interval, value - today)


@pytest.mark.parametrize("binned", [False, True])
def test_a_rule_that_was_never_varied_is_kept(logs, binned):
    simulator = logs.tuned_on.CUSTOMERS
    log = pd.DataFrame(simulator.log(simulator.good, 0, 300, 0))
    for name in ("age_weeks", "spend") if binned else ():
        log[name] = pd.qcut(log[name], 4, labels=False)
    advice = logs.truth.fit(simulator, log)
    assert advice.verdict == "cannot tell"
    assert str(advice).startswith("Cannot tell")
    assert ("leaves out" if binned else "never varies") in advice.summary()["finding"]
    usual = (
        log.groupby(simulator.variables)["action"].transform(lambda x: x.mode()[0])
        if binned
        else log["action"]
    )
    assert (advice.act(log) == usual).mean() > 0.99
    assert advice.lift == pytest.approx(0, abs=0.1)


def test_equal_actions_seldom_claim_a_gain_and_intervals_narrow(logs):
    simulator = logs.tuned_on.QUEUES.with_equal_actions()
    sizes = [60] * 10 + [600] * 3
    fits = [
        logs.truth.fit(simulator, simulator.log(simulator.good, 0.2, n, at))
        for at, n in enumerate(sizes)
    ]
    assert sum(holds(each.lift_interval, 0) for each in fits) >= 12
    widths = np.ptp([(each.lift_interval, each.estimate_interval) for each in fits], axis=2)
    assert (np.median(widths[10:], axis=0) < np.median(widths[:10], axis=0) / 2).all()


@pytest.mark.parametrize("cautious", [True, False])
@pytest.mark.parametrize(("times", "cost", "noise"), [(1, 5, 0), (5, 0, 0), (5, 0, 0.1)])
def test_an_unexplored_state_is_no_free_ending(cautious, times, cost, noise):
    rows = [("ok", "maintain", -1 + noise * (-1) ** at, "ok") for at in range(500)]
    rows += [("ok", "neglect", -cost, "on fire")] * times
    log = pd.DataFrame(rows, columns=["state", "action", "reward", "next_state"])
    advice = qt.fit(log, gamma=0.99, cautious=cautious)
    assert (advice.act("ok"), advice.value_at("ok")) == ("maintain", pytest.approx(-100, rel=0.01))
    assert any("on fire" in note for note in advice.notes)
    assert qt.solve(log, gamma=0.99).act("ok") == "maintain"


def test_real_numbers_are_no_labels(data):
    advice = qt.fit(data / "continuous_log.csv")
    assert [advice.act(x) for x in (0.05, 0.3, 0.45, 0.55, 0.7, 0.99)] == list("000111")
    assert advice.estimate_interval[0] < 0.95  # Forty rows prove no certainty.


def test_a_deterministic_log_gives_its_optimum(tmp_path):
    qt.train("cliff", "random", steps=30_000, log=tmp_path / "log.csv", progress=False)
    advice = qt.fit(tmp_path / "log.csv", world="cliff")
    assert advice.gap == 0
    assert advice.estimate == pytest.approx(advice.optimum)


def test_propensities_undo_what_the_log_knew():
    """Strong patients mostly got a pill that does a little harm. The state does not show who."""
    rng = np.random.default_rng(0)
    strong = rng.random(6000) < 0.5
    chance = np.where(strong, 0.8, 0.2)
    pill = rng.random(6000) < chance
    log = pd.DataFrame({"state": "ill", "action": np.where(pill, "pill", "rest"), "done": True})
    log["reward"] = strong - 0.2 * pill + rng.normal(0, 0.1, 6000)
    assert qt.fit(log).act("ill") == "pill"
    advice = qt.fit(log.assign(propensity=np.where(pill, chance, 1 - chance)))
    assert (advice.act("ill"), advice.verdict) == ("rest", "better")
    assert holds(advice.lift_interval, 0.1)
    with pytest.raises(qt.QtrailError, match="Row 1: propensity is 0"):
        qt.fit(log.assign(chance_taken=0), columns={"propensity": "chance_taken"})


def test_costs_stay_costs():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"state": "s", "action": ["dear", "cheap"] * 200, "done": True})
    advice = qt.fit(log.assign(cost=np.tile([5, 3], 200) + rng.normal(0, 1, 400)))
    assert (advice.act("s"), advice.verdict) == ("cheap", "better")
    assert holds(advice.estimate_interval, 3)
    assert holds(advice.lift_interval, -1)
    assert advice.value_at("s") == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("tangled", [True, False])
def test_a_large_chain_agrees_with_dense_algebra(gamma, tangled):
    rng, size = np.random.default_rng(0), 600
    source = np.arange(5, size).repeat(2)
    target = rng.integers(size, size=len(source)) if tangled else (source + 1) % size
    chance = np.where(source % 300 == 299, 0.1, 0.5)
    visits = np.bincount(source).astype(float)
    moves = np.zeros((size, size))
    np.add.at(moves, (source, target), gamma * chance)
    moves[:5] = visits / visits.sum()
    inverse, reward = np.linalg.inv(np.eye(size) - moves), rng.random(size) * (visits > 0)
    chain = CountedChain(source, target, chance, gamma, visits)
    assert chain.values(reward) == pytest.approx(inverse @ reward, rel=1e-5)
    assert chain.occupancy(reward) == pytest.approx(reward @ inverse, rel=1e-5)
    assert chain.errors(reward)[5:] == pytest.approx(np.sqrt(inverse**2 @ reward**2)[5:], rel=1e-5)


def test_a_loop_that_pays_for_ever_has_no_value_at_gamma_1():
    log = pd.DataFrame(
        {"state": "s", "action": ["stay", "go"] * 30, "next_state": ["s", "end"] * 30}
    )
    with pytest.raises(qt.QtrailError, match="gamma below 1"):
        qt.fit(log.assign(reward=np.linspace(1, 2, 60), terminated=[0, 1] * 30), gamma=1)


def test_noisy_rewards_do_not_lure_a_table_from_a_good_rule(logs):
    simulator = logs.tuned_on.STOCK
    log = simulator.log(simulator.good, 0.2, 1000, 0)
    log["reward"] += np.random.default_rng(0).normal(0, 6 * log["reward"].std(), 30_000)
    advice = logs.truth.fit(simulator, log, rollout=1)
    rule = logs.truth.as_rule(simulator, advice, simulator.good)
    value, usual = (simulator.returns(each, 0, 300).mean() for each in (rule, simulator.good))
    assert value > 0.98 * usual


def test_an_interval_holds_where_the_advice_leads_to_thin_states(logs):
    simulator = logs.tuned_on.PRICING
    for seed in range(5):
        log = simulator.log(simulator.poor, 0.2, 300, seed)
        advice = logs.truth.fit(simulator, log, generalise=False)
        rule = logs.truth.as_rule(simulator, advice, simulator.poor)
        assert holds(advice.estimate_interval, simulator.returns(rule, 0, 2000).mean())


def test_episodes_that_share_a_unit_give_the_same_interval(logs, monkeypatch):
    simulator = logs.tuned_on.QUEUES
    log = simulator.log(simulator.poor, 0.2, 3000, 0)
    apart = logs.truth.fit(simulator, log)
    monkeypatch.setattr("qtrail.offline.estimates._MOST_UNITS", 400)
    shared = logs.truth.fit(simulator, log)
    assert shared._learned.study.sample.units == 375
    assert shared.baseline == pytest.approx(apart.baseline)
    for name in ("baseline_interval", "lift_interval"):
        assert np.ptp(getattr(shared, name)) == pytest.approx(np.ptp(getattr(apart, name)), rel=0.2)
