import json

import matplotlib.pyplot as plt
import pytest
from typer.testing import CliRunner

import qtrail as qt
from qtrail.cli.main import app


def ours(result):
    return [finding.ours for finding in result.findings]


def qtrail(*arguments):
    return CliRunner().invoke(app, ["reproduce", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("name", "seeds", "relative", "absolute"),
    [
        ("gymnasium", 2, 0, 1e-10),
        ("six-rooms", 3, 1e-6, 0),
        ("neural-q", 1, 0.02, 0),
        ("minefield", 2, 1e-9, 0),
        ("gridworld", 2, 0, 0.05),
        ("windy", 2, 1e-9, 0),
        ("cliff", 100, 0.08, 0),
        ("max-bias", 2000, 0, 2),
        ("dyna-maze", 50, 0.2, 0),
        ("river-swim", 2, 0, 5e-6),
        ("deep-sea", 2, 1e-9, 0),
    ],
)
def test_ours_agree_with_the_source(name, seeds, relative, absolute):
    compared = [each for each in qt.reproduce(name, seeds=seeds).findings if each.published]
    assert compared
    for finding in compared:
        assert finding.ours == pytest.approx(finding.published, relative, absolute), finding.label


def test_the_corridor_has_its_best_return_and_a_curve_for_each_alpha():
    result = qt.reproduce("corridor", seeds=30)
    short, long = ours(result)[:3], ours(result)[3:]
    assert short[:2] == long[:2] == pytest.approx([2.5, 3.5])
    assert 800 <= short[2] <= 1600
    early = [curve.y[:, 9].mean() for curve in result.panels[0].curves.values()]
    assert early[0] < early[2] < early[3]


def test_the_brain_benchmark_is_the_one_that_compare_runs():
    brain, _, _, q_learning, *_ = ours(qt.reproduce("artificial-brain", seeds=20))
    compared = qt.compare(seeds=20)
    assert brain == pytest.approx(100 * compared["brain"].success_rate.mean())
    assert q_learning == pytest.approx(100 * compared["q-learning"].success_rate.mean())


def test_only_dyna_q_plus_takes_the_shortcut():
    _, _, plain, _, plus = ours(qt.reproduce("shortcut-maze", seeds=5))
    assert plain < 1000 / 16 < plus  # The old way allows no more goals in 1,000 steps.


def test_dyna_q_plus_gets_round_the_block_sooner():
    _, _, plain, _, plus = ours(qt.reproduce("blocking-maze", seeds=20))
    assert plus > 1.5 * plain


def test_the_table_marks_what_was_only_recomputed():
    assert "94*" in str(qt.reproduce("minefield", seeds=1))
    assert "*" not in str(qt.reproduce("blocking-maze", seeds=1))


@pytest.mark.parametrize("seeds", [1, 3])
def test_the_command_prints_json_and_draws(tmp_path, seeds):
    done = qtrail("cliff", "--seeds", seeds, "--json", "--out", tmp_path / "cliff.svg")
    plt.close("all")
    printed = json.loads(done.stdout)
    assert [each["ours"] for each in printed["findings"]] == ours(
        qt.reproduce("cliff", seeds=seeds)
    )
    assert (printed["panels"][0]["curves"]["sarsa"]["margin"] is None) == (seeds == 1)
    assert "<svg" in (tmp_path / "cliff.svg").read_text()


def test_with_no_name_it_lists_them():
    listed = [each["name"] for each in json.loads(qtrail("--json").stdout)["reproductions"]]
    assert len(listed) == 15
    assert all(name in qtrail().stdout for name in listed)


def test_mistakes_are_refused():
    with pytest.raises(qt.QtrailError, match="Did you mean 'cliff'"):
        qt.reproduce("clif")
    with pytest.raises(qt.QtrailError, match="seeds must be"):
        qt.reproduce("cliff", seeds=0)
    with pytest.raises(qt.QtrailError, match="Say which result"):
        qtrail("--plot", "figure.png")
