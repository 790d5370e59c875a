"""The equation shown for a step, against the table before and after it."""

import numpy as np
import pytest

from qtrail.agents.catalog import AGENTS

# Chance, endings, time-outs, bumping into walls, and rewards on every step.
MINES = "world=minefield&world.map=S../.M./..G&world.slippery=true&world.step_limit=7&gamma=0.9"


def steps(page, count):
    for _ in range(count):
        before = page.q()
        yield before, page.ask("step")[0], page.q()


def right_side(equation):
    gamma, rewards = equation["gamma"], equation["rewards"]
    target = np.polyval([equation["future"], *rewards[::-1]], gamma)
    return equation["old"] + equation["alpha"] * (target - equation["old"])


@pytest.mark.parametrize("world", [MINES, "world=six-rooms"], ids=["mines", "rooms"])
@pytest.mark.parametrize("rates", ["", "&agent.alpha=0.6&agent.alpha_decay=0.01"])
@pytest.mark.parametrize(
    "agent",
    [
        "q-learning",
        "sarsa",
        "expected-sarsa",
        "expected-sarsa&agent.exploration=ucb",
        "q-lambda",
        "sarsa-lambda",
        "n-step-sarsa",
        "monte-carlo",
    ],
)
def test_the_equation_takes_the_old_table_to_the_new(visit, world, rates, agent):
    shown = 0
    for before, account, after in steps(visit(f"{world}&agent={agent}{rates}"), 60):
        assert account["changed"] == np.argwhere(before != after).tolist()
        if equation := account.get("equation"):
            cell, shown = (equation["state"], equation["action"]), shown + 1
            assert (equation["old"], equation["new"]) == (before[cell], after[cell])
            assert right_side(equation) == pytest.approx(after[cell], rel=1e-12, abs=1e-12)
    assert shown >= 3


def test_q_learning_shows_the_terms_of_the_textbook(visit):
    page = visit(f"{MINES}&agent=q-learning&agent.alpha=0.3")
    for before, account, _ in steps(page, 60):
        equation, step = account["equation"], account["step"]
        assert (equation["alpha"], equation["gamma"]) == (0.3, 0.9)
        assert equation["rewards"] == [step["reward"]]
        best = before[step["next_state"]].max()
        assert equation["future"] == (0 if account["terminated"] else best)


def test_double_q_shows_the_twin_that_learned(visit):
    tables = set()
    for before, account, after in steps(visit(f"{MINES}&agent=double-q"), 80):
        equation = account["equation"]
        tables.add(equation["table"])
        assert right_side(equation) == pytest.approx(equation["new"])
        assert (after - before).sum() == pytest.approx((equation["new"] - equation["old"]) / 2)
    assert len(tables) == 2


def test_dyna_shows_the_update_that_comes_before_planning(visit):
    page = visit(f"{MINES}&agent=dyna-q&agent.planning=0&agent.alpha=0.5")
    for before, account, after in steps(page, 80):
        equation = account["equation"]
        cell = equation["state"], equation["action"]
        assert equation["old"] == before[cell]
        assert right_side(equation) == pytest.approx(after[cell])


def test_prioritized_sweeping_shows_its_backup(visit):
    # Nothing in the corridor leads back, so planning cannot change the pair just taken.
    for _, account, after in steps(visit("world=corridor&agent=prioritized-sweeping"), 60):
        equation = account["equation"]
        assert right_side(equation) == pytest.approx(after[equation["state"], equation["action"]])


def test_the_brain_shows_a_permanence_growing(visit):
    seen = {}
    for _, account, _ in steps(visit("world=frozen-lake&agent=brain&agent.increment=0.15"), 40):
        pair, connection = tuple(account["step"].values()), account["connection"]
        assert connection["old"] == seen.get(pair, 0)
        assert connection["new"] == pytest.approx(min(seen.get(pair, 0.6) + 0.15, 1))
        seen[pair] = connection["new"]
    assert len(seen) < 40


def test_tile_q_shows_its_update(visit):
    for before, account, after in steps(visit(f"{MINES}&agent=tile-q&agent.exam_steps=0"), 40):
        cell = account["step"]["state"], account["step"]["action"]
        assert account["equation"]["old"] == pytest.approx(before[cell])
        assert right_side(account["equation"]) == pytest.approx(after[cell], abs=1e-4)


@pytest.mark.parametrize("world", ["six-rooms", "gem-field&world.size=5"])
def test_neural_q_shows_the_residual_that_it_descended(visit, world):
    page, loss = visit(f"world={world}&agent=neural-q"), 0
    for _ in range(30):
        terms = page.ask("step")[0]["residual"]
        residual = terms["old"] - terms["reward"] - terms["gamma"] * terms["future"]
        loss += 0.01 * (residual**2 / 2 - loss)
        assert page.figures["loss"] == pytest.approx(loss, rel=1e-4)
    assert loss > 0


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_accounts_for_a_step_and_takes_a_new_gamma(visit, agent):
    page = visit(f"world=frozen-lake&agent={agent}")
    account = page.ask("step")[0]
    assert account["note"] or account["equation"]
    assert page.set({"gamma": "0.5"}) == ""
    page.ask("advance", steps=9)
    assert page.figures["steps"] == 10
