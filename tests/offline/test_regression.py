"""The regression for states that seldom repeat, and the choice between it and a table."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

import qtrail as qt
from qtrail.offline.linear_values import LinearValues
from qtrail.offline.stitching import Walk


def test_a_folds_advice_owes_nothing_to_its_own_rewards(logs):
    simulator = logs.tuned_on.IRRIGATION
    for episodes in (60, 200):  # A short log grows trees for each fold, and a long one for halves.
        log = pd.DataFrame(simulator.log(simulator.poor, 0.3, episodes, 0))
        advice = logs.truth.fit(simulator, log)._learned
        study = advice.study
        held = study.log.row[study.sample.fold(6) == 2]
        log.loc[held, "reward"] += 30 * (log.loc[held, "action"] == "drip")
        other = logs.truth.fit(simulator, log)._learned
        assert other.by_fold[2].effects == pytest.approx(advice.by_fold[2].effects, abs=1e-3)
        assert other.by_fold[2].margins == pytest.approx(advice.by_fold[2].margins)
        states = study.model.inputs
        assert (other.by_fold[3].actions(states) != advice.by_fold[3].actions(states)).mean() > 0.1


def test_doses_share_their_evidence():
    rng = np.random.default_rng(0)
    need, dose = rng.uniform(2, 17, 600), rng.integers(20, size=600)
    reward = -((dose - need) ** 2) / 20 + rng.normal(0, 4, 600)
    log = pd.DataFrame({"state": need, "reward": reward, "terminated": True})
    misses = []
    for names in (np.arange(20), np.array(list("abcdefghijklmnopqrst"))):
        advice = qt.fit(log.assign(action=names[dose]), rollout=1)
        given = [names.astype(str).tolist().index(str(each)) for each in advice.act(log)]
        misses.append(np.mean((given - need) ** 2))
    assert misses[0] < 0.7 * misses[1]


def test_an_effect_on_one_sharp_group_is_found():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.random((6000, 6)), columns=list("abcdef"))
    group = (log["a"] > 0.5) & (log["b"] < 0.6) & (log["c"] > 0.4)
    offered = rng.random(6000) < 0.3
    log["reward"] = offered * (3.0 * group - 1) + rng.normal(0, 1, 6000)
    log = log.assign(action=np.where(offered, "offer", "none"), terminated=True)
    advice = qt.fit(log, columns={"state": list("abcdef")})
    assert ((advice.act(log) == "offer") == group).mean() > 0.98


def test_an_estimate_holds_where_the_advice_outlives_every_logged_episode():
    """Random pushes drop the pole in 20 steps. Features alone see no gain in the advice."""
    env, rng = gymnasium.make("CartPole-v1"), np.random.default_rng(0)

    def episode(act, seed):
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            action = int(act(observation))
            following, reward, ended, cut, _ = env.step(action)
            yield observation, action, reward, following, ended, cut
            observation, over = following, ended or cut

    steps = [step for seed in range(600) for step in episode(lambda _: rng.integers(2), seed)]
    names = "observations", "actions", "rewards", "next_observations", "terminals", "timeouts"
    advice = qt.fit(dict(zip(names, map(np.array, zip(*steps, strict=True)), strict=True)))
    lengths = np.array([len(list(episode(advice.act, seed))) for seed in range(4)])
    value = np.mean((1 - 0.99**lengths) / 0.01)
    assert value > 3 * advice.baseline
    assert advice.estimate_interval[0] < value < advice.estimate_interval[1]
    assert advice.estimate > 2 * advice.baseline


def test_stitched_steps_are_visited_as_in_the_chain_they_came_from():
    """Four like steps leave each of three places in a ring. From the last, one of them ends."""
    place = np.repeat([0.0, 10, 20], 4)[:, None]
    walk = Walk(place, (place + 10) % 30, 0.9 * (np.arange(12) < 11), np.ones(12))
    expected = 0.9 ** np.arange(3) / (1 - 0.9**3 * 3 / 4)
    alone = walk.visits(place[:1])
    for visits in (alone, walk.visits_after(walk, alone, place[:1])):
        assert visits.reshape(3, 4).sum(axis=1) == pytest.approx(expected, rel=0.02)


def test_loyal_members_do_not_pass_for_a_gain(logs):
    """Each member keeps near one place, so stitching could follow just those who stayed."""
    simulator = logs.tuned_on.GYM.with_equal_actions()
    advice = logs.truth.fit(simulator, simulator.log(simulator.good, 0.2, 500, 0))
    assert advice.verdict == "no evidence"
    assert abs(advice.lift) < 0.05 * advice.baseline


def test_with_a_feature_for_each_state_the_values_are_the_chains():
    rng, rows = np.random.default_rng(0), 60_000
    moves, pay = rng.dirichlet(np.ones(3), (3, 2)), np.array([[0.0, 1], [2, 0], [1, 4]])
    state, action = rng.integers(3, size=rows), (rng.random(rows) < 0.3).astype(int)
    following = (moves[state, action].cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)
    features = np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1]], np.float32)
    linear = LinearValues(
        *(features[state], 0.8 * features[following], pay[state, action]),
        *(np.arange(rows) * 6 // rows, np.array([0, 1, 1]), features[:1].T.astype(float)),
    )
    solution, _ = linear.following((action / 0.3).astype(np.float32))
    occupancy = np.linalg.inv(np.eye(3) - 0.8 * moves[:, 1])
    assert features @ solution.values == pytest.approx(occupancy @ pay[:, 1], rel=0.02)
    visits = features @ solution.weights[:, 0] * np.bincount(state)
    assert visits == pytest.approx(occupancy[0], rel=0.05)


def test_thin_counts_are_generalised_where_like_states_behave_alike(logs):
    simulator = logs.tuned_on.PRICING
    log = simulator.log(simulator.poor, 0.2, 1500, 0)
    advice, table = (logs.truth.fit(simulator, log, generalise=x) for x in (None, False))
    assert advice.generalises
    rules = (logs.truth.as_rule(simulator, each, simulator.poor) for each in (advice, table))
    ours, counted = (simulator.returns(rule, 0, 4000).mean() for rule in rules)
    assert ours > counted


def test_a_map_is_counted_state_by_state(tmp_path):
    lake = qt.world("FrozenLake8x8-v1")
    qt.train(lake, "random", steps=6000, log=tmp_path / "log.csv", progress=False)
    log = pd.read_csv(tmp_path / "log.csv")
    log["row"], log["column"] = divmod(log.pop("state"), 8)
    log["reward"] += np.random.default_rng(0).normal(0, 0.01, len(log)) - log["terminated"]
    log = log[["episode", "step", "row", "column", "action", "reward", "terminated"]]
    assert not qt.fit(log, columns={"state": ["row", "column"]}).generalises


def test_a_log_of_endings_and_dead_ends_is_refused():
    log = pd.DataFrame({"episode": range(50), "time": 0, "state": np.linspace(0, 1, 50)})
    with pytest.raises(qt.QtrailError, match="endings alone would mislead"):
        qt.fit(log.assign(action="a", reward=1, terminated=[True, False] * 25))
