"""Logs as they come."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qtrail as qt
from qtrail.io.tables.logs import open_log
from qtrail.io.tables.options import TableOptions

CUSTOMERS = {
    "episode": "account",
    "time": "week",
    "state": ["age_weeks", "spend", "tier"],
    "action": "contact",
    "reward": "margin",
    "terminated": "left",
}


def steps_of(source, **options):
    return list(open_log(source, TableOptions(**options)).transitions())


@pytest.mark.parametrize("name", ["no_next_state.csv", "shifted_float_next.csv"])
def test_an_episode_needs_no_last_next_state(name, data):
    advice = qt.fit(data / name, gamma=0.9)
    first = advice.world.states.value(0)
    assert (advice.act(first), advice.value_at(first), advice.estimate) == ("go", 9, 9)


def test_rows_out_of_order_with_an_id_and_a_time(data):
    steps = steps_of(data / "customers.csv", columns=CUSTOMERS)
    assert [(step[0][0], step[1], *step[4:]) for step in steps] == [
        (3, "none", False, False),
        (4, "email", False, False),
        (5, "none", True, False),
        (30, "voucher", False, False),
        (31, "none", False, True),
        (1, "voucher", False, True),
    ]
    assert steps[3][3] == (31, 48.9, "paid")
    advice = qt.fit(data / "customers.csv", columns=CUSTOMERS)
    assert (advice.verdict, advice.act((3, 12.4, "free"))) == ("cannot tell", "none")
    assert any("2 of 8 rows" in note and "time-outs" in note for note in advice.notes)


@settings(max_examples=4)
@given(st.integers(0, 99))
def test_the_order_of_rows_changes_nothing(logs, seed):
    stock = logs.tuned_on.STOCK
    log = pd.DataFrame(stock.log(stock.poor, 0.3, 40, 0))
    one, other = (
        qt.fit(each, gamma=0.9, columns={"state": "stock"})
        for each in (log, log.sample(frac=1, random_state=seed))
    )
    assert other.lift_interval == pytest.approx(one.lift_interval)
    assert other.act(log).tolist() == one.act(log).tolist()


def test_no_step_crosses_a_gap_and_months_are_no_gaps():
    months = pd.to_datetime([f"2025-{month:02}-01" for month in (1, 2, 3, 4, 7, 8)])
    log = pd.DataFrame({"episode": "a", "time": months, "state": list("uvwxyz"), "action": "go"})
    log = log.assign(reward=1, terminated=[0, 0, 0, 0, 0, 1])
    steps = [(step[0], step[3], step[5]) for step in steps_of(log)]
    assert steps[2:4] == [("w", "x", True), ("y", "z", False)]
    with pytest.raises(qt.QtrailError, match=r"Row 2 and row 7 have the same episode and time"):
        steps_of(pd.concat([log, log[1:2]]))


def test_cutting_a_log_off_does_not_make_endings_commoner():
    """Everyone pays 1 a week and leaves with a chance of 0.2. The log has two weeks."""
    left = np.random.default_rng(0).random((4000, 2)) < 0.2
    log = pd.DataFrame({"episode": np.arange(8000) // 2, "time": np.arange(8000) % 2})
    log = log.assign(state="s", action="a", reward=1, terminated=left.ravel())
    advice = qt.fit(log[(log["time"] == 0) | ~left[:, 0].repeat(2)], gamma=1)
    assert advice.baseline == pytest.approx(1 / left[:, 0].mean())


class Ticking(gym.Env):
    """From 0 to 1 for nothing, and then 1 a step."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        reward, self.state = self.state, 1
        return 1, reward, False, False, {}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(
    ("count", "dropped"), [(1, ["episode"]), (3, []), (3, ["episode"]), (1, ["next_state"])]
)
def test_a_vector_environments_resets_are_no_steps(mode, count, dropped):
    makers = [lambda at=at: gym.wrappers.TimeLimit(Ticking(), 4 + at) for at in range(count)]
    env = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    state, rows = env.reset()[0], []
    for _ in range(60):
        following, *rest, _ = env.step([0] * count)
        rows += zip(range(count), state, [0] * count, following, *rest, strict=True)
        state = following
    names = ["episode", "state", "action", "next_state", "reward", "terminated", "truncated"]
    log = pd.DataFrame(rows, columns=names).drop(columns=dropped)
    for policy in (qt.fit(log, gamma=0.9), qt.solve(log, gamma=0.9)):
        assert [policy.value_at(0), policy.value_at(1)] == pytest.approx([9, 10])


def test_d4rl_arrays_with_missing_values():
    rng = np.random.default_rng(0)
    seen, action = rng.random((1200, 2)).astype(np.float32), rng.integers(2, size=1200)
    reward = 1.0 * (action == (seen[:, 0] > 0.5))
    seen[::7, 1] = np.nan
    log = {"observations": seen, "actions": action, "rewards": reward}
    log |= {"terminals": np.zeros(1200, bool), "timeouts": np.arange(1200) % 20 == 19}
    advice = qt.fit(log, gamma=0.5)
    assert advice.act(np.array([[0.2, 0.9], [0.8, np.nan]])).tolist() == [0, 1]
    assert advice.act(np.array([0.7, 0.1])) == 1
    assert advice.estimate == pytest.approx(2, abs=0.1)


def test_a_done_column_at_a_time_limit_is_asked_about():
    lengths = [20] * 30 + [5, 9, 12]
    step = np.concatenate([np.arange(length) for length in lengths])
    log = pd.DataFrame({"state": np.random.default_rng(0).random(len(step)), "action": 0})
    log = log.assign(reward=1, done=np.append(step[1:] == 0, True))
    with pytest.raises(qt.QtrailError, match="30 episodes are done after exactly 20 steps"):
        steps_of(log)
    assert sum(step[4] for step in steps_of(log, done="mixed")) == 3


def test_a_training_log_of_real_observations(tmp_path):
    qt.train("CartPole-v1", "random", steps=3000, log=tmp_path / "log.csv", progress=False)
    advice = qt.fit(tmp_path / "log.csv", world="CartPole-v1", gamma=0.95)
    assert advice.generalises
    assert qt.evaluate(advice, "CartPole-v1", episodes=2, max_steps=80).mean_return > 50


def test_a_stray_word_does_not_turn_numbers_into_labels(data, tmp_path):
    (tmp_path / "log.csv").write_text(
        (data / "customers.csv").read_text().replace("12.40", "#DIV/0!")
    )
    with pytest.raises(qt.QtrailError, match="Row 2: spend is '#DIV/0!'"):
        steps_of(tmp_path / "log.csv", columns=CUSTOMERS)


@pytest.mark.parametrize(
    ("done", "value"),
    # A step pays 1. Of 12 rows 3 end, or none does, or 1 does of the 10 whose outcome is known.
    [(None, 1 / (1 - 0.5 * 9 / 12)), ("truncated", 2), ("mixed", 1 / (1 - 0.5 * 9 / 10))],
)
def test_done_says_what_a_last_row_is_where_no_column_does(done, value):
    rows = [
        {"episode": episode, "step": step, "state": "s", "action": "a", "reward": 1}
        for episode, length in enumerate((5, 5, 2))
        for step in range(length)
    ]
    advice = qt.fit(rows, gamma=0.5, **({"done": done} if done else {}))
    assert advice.value_at("s") == pytest.approx(value)
    assert any("done=truncated" in note for note in advice.notes) == (done is None)
