"""A rule of one's own, the advice as a rule, and what is saved and reported."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from support import run_python

import qtrail as qt

STOCK = {"gamma": 0.95, "columns": {"state": "stock"}}


@pytest.fixture(scope="module")
def shop(logs):
    simulator = logs.tuned_on.STOCK
    return pd.DataFrame(simulator.log(simulator.poor, 0.4, 300, 0))


@pytest.fixture(scope="module")
def customers(logs):
    simulator = logs.tuned_on.CUSTOMERS
    log = pd.DataFrame(simulator.log(simulator.poor, 0.3, 250, 1))
    return log, logs.truth.fit(simulator, log)


def test_a_rule_of_ones_own_is_judged_by_the_log(logs, shop):
    simulator = logs.tuned_on.STOCK
    result = qt.evaluate(lambda stock: 15 if stock <= 10 else 0, shop, **STOCK)
    low, high = result.estimate_interval
    assert result.verdict == "better"
    assert low < simulator.returns(simulator.good, 0, 3000).mean() < high
    assert "exact" not in str(result).lower()
    table = {stock: 15 if stock <= 10 else 0 for stock in range(100)}
    assert qt.evaluate(table, shop, **STOCK).lift_interval == result.lift_interval
    assert qt.evaluate(lambda stock: 0, shop, **STOCK).verdict == "worse"


def test_an_action_that_was_never_tried_cannot_be_judged(shop):
    result = qt.evaluate(lambda stock: 35 if stock <= 5 else 0, shop, **STOCK)
    assert result.verdict == "cannot tell"
    assert any("'35'" in note for note in result.notes)


def test_a_fit_is_never_judged_on_the_rows_that_chose_it(logs, shop):
    advice = qt.fit(shop, **STOCK)
    assert qt.evaluate(advice, shop[::-1], **STOCK).lift_interval == advice.lift_interval
    simulator = logs.tuned_on.STOCK
    fresh = pd.DataFrame(simulator.log(simulator.poor, 0.4, 300, 1))
    assert qt.evaluate(advice, fresh, **STOCK).verdict == "better"


def test_nothing_from_a_log_is_called_exact(data):
    log = data.parents[1] / "data" / "deliveries-log.csv"
    advice = qt.fit(log, gamma=0.9)
    for result in (advice, qt.evaluate(advice, log), qt.evaluate(advice, qt.world(log))):
        assert "Exact" not in str(result)
        assert "Gap to optimum" not in str(result)


def test_act_takes_a_tuple_a_dictionary_or_a_frame(customers):
    log, advice = customers
    column = advice.act(log[:30])
    rows = log[["age_weeks", "spend", "tier"]][:30]
    assert [advice.act(row) for row in rows.itertuples(index=False)] == column.tolist()
    assert [advice.act(row) for row in rows.to_dict("records")] == column.tolist()
    assert advice.act(log.iloc[3]) == column[3]
    assert advice.act((3, None, "free"), mask=[0, 1, 0]) == advice.world.actions.value(1)
    for state, message in (
        ((3, 12.4), r"A state is \(age_weeks, spend, tier\)"),
        ((3, 12.4, "fre"), "Did you mean 'free'"),
        ((3, "much", "free"), "spend must be a number"),
        ({"spend": 3}, "A state needs"),
    ):
        with pytest.raises(qt.QtrailError, match=message):
            advice.act(state)


def test_a_rule_has_its_own_lift_and_its_lines_add_up(shop):
    rule = qt.fit(shop, **STOCK).rule(max_branches=3)
    assert rule.verdict == "better"
    assert rule.lines[0].startswith("if stock <= ")
    assert sum(line["lift"] for line in rule.departures) == pytest.approx(rule.lift, rel=0.15)
    assert sum(line["share"] for line in rule.departures) == pytest.approx(1)


def test_a_saved_fit_keeps_everything_and_needs_no_scikit_learn(customers, tmp_path):
    log, advice = customers
    advice.save(path := tmp_path / "advice.qtrail")
    loaded = qt.load(path)
    assert str(loaded) == str(advice)
    assert loaded.lift_interval == advice.lift_interval
    assert (loaded.act(log) == advice.act(log)).all()
    assert (loaded.rule().lines, loaded.rule().lift) == (advice.rule().lines, advice.rule().lift)
    assert (loaded.rule().act(log) == advice.rule().act(log)).all()
    with pytest.raises(qt.QtrailError, match="needs the log"):
        loaded.rule(max_branches=2)
    with zipfile.ZipFile(path) as archive:
        assert all(name.endswith((".json", ".npy")) for name in archive.namelist())
    script = (
        "import sys; sys.modules['sklearn'] = None; import qtrail as qt;"
        f"print(qt.load({str(path)!r}).act((3, 12.4, 'free')));"
        "print(qt.fit([dict(state='s', action='a', reward=1, done=1)]).estimate)"
    )
    assert run_python("-c", script).stdout.split() == [advice.act((3, 12.4, "free")), "1.0"]


def test_the_page_leads_with_the_verdict_and_shows_the_evidence(data, tmp_path):
    advice = qt.fit(data.parents[1] / "data" / "deliveries-log.csv", gamma=0.9)
    advice.save(tmp_path / "advice.qtrail")
    qt.export(tmp_path / "advice.qtrail", tmp_path / "advice.html")
    page = (tmp_path / "advice.html").read_text("utf-8")
    parts = "Cannot tell", "As a rule", "For whom", "Visits", "Uncertainty", "fewer than 10 visits"
    assert [part for part in parts if part not in page] == []
    qt.report(advice, tmp_path / "advice.csv")
    assert np.isin("side streets", pd.read_csv(tmp_path / "advice.csv").iloc[0])
