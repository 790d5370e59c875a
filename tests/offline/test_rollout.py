"""Advice goes only as far from what the log did as the evidence bears."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qtrail as qt
from qtrail.offline.rollout import drawn, luck_of, mixed


def coin_log(seed, chances, shares, rows=100):
    """One choice an episode, which then succeeds or not."""
    rng = np.random.default_rng(seed)
    action = rng.choice(len(chances), rows, p=shares)
    reward = 1.0 * (rng.random(rows) < np.array(chances)[action])
    names = np.array(["usual", "other", "third"])[action]
    return pd.DataFrame({"state": "s", "action": names, "reward": reward, "terminated": True})


def by_name(advice, state):
    return {advice.world.actions.value(at): x for at, x in enumerate(advice.chances_at(state))}


def test_a_thin_log_is_safe_where_its_usual_action_is_the_worse():
    """A hundred rows seldom show which action is better, so no fixed action would be safe."""
    safe = {None: 0, 1: 0}
    for seed in range(20):
        log = coin_log(seed, (0.45, 0.55), (0.7, 0.3))
        today = 0.45 + 0.1 * (log["action"] == "other").mean()
        for rollout in safe:
            value = 0.45 + 0.1 * by_name(qt.fit(log, rollout=rollout), "s")["other"]
            safe[rollout] += value >= 0.99 * today
    assert safe[1] <= 15
    assert safe[None] >= 19


def test_clear_evidence_is_rolled_out_in_full():
    advice = qt.fit(coin_log(0, (0.45, 0.55), (0.7, 0.3), 3000))
    assert (advice.rollout, by_name(advice, "s")) == (1, {"usual": 0, "other": 1})
    assert "draws" not in str(advice)


def test_an_action_that_is_clearly_worse_is_no_longer_drawn():
    log = coin_log(1, (0.7, 0.7, 0), (0.4, 0.3, 0.3), 200)
    chances = by_name(qt.fit(log, rollout=0), "s")
    assert chances["third"] == 0
    rarer = min(("usual", "other"), key=chances.get)
    assert chances[rarer] == pytest.approx((log["action"] == rarer).mean())


def test_a_mask_leads_to_the_best_allowed_action():
    advice = qt.fit(coin_log(1, (0.9, 0.6, 0), (0.4, 0.3, 0.3), 600), rollout=0.5)
    mask = [advice.world.actions.value(at) != "usual" for at in range(3)]
    assert {advice.act("s", mask=mask) for _ in range(30)} == {"other"}


@pytest.fixture(scope="module")
def halfway():
    log = coin_log(0, (0.5, 0.5), (0.6, 0.4), 400)
    return log, qt.fit(log, rollout=0.5)


def test_acting_follows_the_chances(halfway):
    log, advice = halfway
    best = advice.world.actions.value(advice.policy[advice.world.states.index("s")])
    chance = 0.5 + 0.5 * (log["action"] == best).mean()
    assert by_name(advice, "s")[best] == pytest.approx(chance)
    frame = advice.act({"state": ["s"] * 10_000 + ["new"]})
    assert frame[-1] is None
    for actions in (frame[:-1], np.array([advice.act("s") for _ in range(10_000)])):
        assert (actions == best).mean() == pytest.approx(chance, abs=0.03)
    assert "best guess in 50% of steps" in advice.summary()["finding"]
    assert (advice.rule().rollout, advice.rule().act("s")) == (1, best)


def test_the_chances_are_saved_exported_and_evaluated(halfway, tmp_path):
    advice, chances = halfway[1], by_name(halfway[1], "s")
    advice.save(tmp_path / "advice.qtrail")
    assert by_name(qt.load(tmp_path / "advice.qtrail"), "s") == chances
    assert {qt.load(tmp_path / "advice.qtrail").act("s") for _ in range(100)} == set(chances)
    qt.export(advice, tmp_path / "advice.json")
    states = json.loads((tmp_path / "advice.json").read_text("utf-8"))["states"]
    assert states[0]["chances"] == pytest.approx(chances)
    qt.export(advice, tmp_path / "advice.html")
    assert "best guess in 50%" in (tmp_path / "advice.html").read_text("utf-8")
    table = pd.DataFrame({"state": "s", "action": ["other", "usual"], "reward": [1, 0]})
    world = qt.world(table.assign(next_state="end", probability=1))
    assert qt.exact_value(advice, world) == pytest.approx(chances["other"])
    fresh = coin_log(1, (0, 1), (0.5, 0.5), 400)
    assert qt.evaluate(advice, fresh).estimate == pytest.approx(chances["other"], abs=0.01)


def test_a_real_valued_state_always_gets_the_same_action(logs, tmp_path):
    simulator = logs.tuned_on.TREATMENT
    log = pd.DataFrame(simulator.log(simulator.poor, 0.2, 100, 0))
    advice = logs.truth.fit(simulator, log, rollout=0)
    actions, chances = advice.act(log), advice.chances_at(log)
    assert (chances.max(axis=1) < 1).mean() > 0.5
    shares = [(actions == advice.world.actions.value(at)).mean() for at in range(3)]
    assert shares == pytest.approx(chances.mean(axis=0), abs=0.03)
    rows = log[simulator.variables][:40].to_dict("records")
    advice.save(tmp_path / "advice.qtrail")
    for policy in (advice, qt.load(tmp_path / "advice.qtrail")):
        assert [policy.act(row) for row in rows] == actions[:40].tolist()


def test_a_hundred_patients_are_no_worse_off(logs):
    """The rule alone is 5% below its own log, whose random doses help."""
    simulator = logs.tuned_on.TREATMENT
    today = simulator.returns(simulator.poor, 0.2, 12_000).mean()
    assert simulator.returns(simulator.poor, 0, 12_000).mean() < 0.97 * today
    values = []
    for seed in range(4):
        advice = logs.truth.fit(simulator, simulator.log(simulator.poor, 0.2, 100, seed))
        rule = logs.truth.as_rule(simulator, advice, simulator.poor)
        values.append(simulator.returns(rule, 0, 12_000).mean())
    # The bound is 1%, and these episodes measure a difference to about 0.5%.
    assert min(values) > 0.985 * today
    assert np.mean(values) > today


def test_a_hundred_rows_are_enough_to_copy_a_rule_of_several_variables(logs):
    """A copy that is too plain loses about 4% here, and its interval cannot show it."""
    simulator, changes, held = logs.tuned_on.OFFERS, [], 0
    today = simulator.returns(simulator.good, 0.2, 20_000).mean()
    for seed in range(100, 110):
        advice = logs.truth.fit(simulator, simulator.log(simulator.good, 0.2, 100, seed))
        rule = logs.truth.as_rule(simulator, advice, simulator.good)
        changes.append(simulator.returns(rule, 0, 20_000).mean() - today)
        held += advice.lift_interval[0] <= changes[-1] <= advice.lift_interval[1]
        fixed = logs.truth.fit(simulator, simulator.log(simulator.good, 0, 150, seed))
        assert "never varies" in fixed.summary()["finding"]
    assert np.mean(changes) > -0.02 * today
    assert held >= 9
    assert any("copied from only 100 rows" in note for note in advice.notes)


@pytest.mark.parametrize("rollout", [-0.1, 1.5, "half"])
def test_a_rollout_is_a_share(rollout):
    with pytest.raises(qt.QtrailError, match="rollout"):
        qt.fit(coin_log(0, (0.5, 0.5), (0.5, 0.5)), rollout=rollout)


@given(st.integers(0, 1000), st.floats(0, 1))
def test_only_actions_that_have_a_chance_are_drawn(seed, rollout):
    rng = np.random.default_rng(seed)
    logged = rng.dirichlet(np.ones(4), 50) * (rng.random((50, 4)) < 0.6)
    best = rng.integers(4, size=50)
    chances = mixed(best, logged, rollout)
    assert chances.sum(axis=1) == pytest.approx(1)
    assert (chances[np.arange(50), best] >= rollout - 1e-12).all()
    for luck in (np.zeros(50), np.full(50, 1 - 2**-32), luck_of(logged)):
        assert (chances[np.arange(50), drawn(chances, luck)] > 0).all()
