import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import qtrail as qt

VALUES = [400, 500, 320, 400, 500, 500]
ROOMS = ["hall", "den", "attic", "bath", "porch", "yard"]


@pytest.fixture
def rewards(data):
    return np.loadtxt(data / "six-rooms.csv", delimiter=",")


def test_six_rooms(data):
    best = qt.solve(data / "six-rooms.csv", gamma=0.8)
    assert best.v == pytest.approx(VALUES)
    assert best.q[3] == pytest.approx([-np.inf, 400, 256, -np.inf, 400, -np.inf])
    assert best.act(2) == 3
    ending = qt.solve(qt.world(data / "six-rooms.csv", goal=5), gamma=0.8)
    assert ending.v == pytest.approx([80, 100, 64, 80, 100, 0])


def test_a_matrix_in_other_forms(rewards, data, tmp_path, write):
    np.savetxt(tmp_path / "spaced.txt", rewards, "%6.1f")
    np.save(tmp_path / "r.npy", rewards)
    frame = pd.DataFrame(rewards)
    frame.to_csv(tmp_path / "numbered.csv")
    frame.to_csv(tmp_path / "header.csv", index=False)
    frame.to_csv(tmp_path / "german.csv", sep=";", decimal=",", index=False, header=False)
    frame.to_excel(tmp_path / "r.xlsx", startrow=3, startcol=2)
    write("Six rooms\nMade,today\n\n" + (data / "six-rooms.csv").read_text() + ",,,\n")
    for source in (*tmp_path.iterdir(), rewards, rewards.tolist(), frame):
        assert qt.solve(source, gamma=0.8).v == pytest.approx(VALUES), source


@pytest.mark.parametrize(
    "how",
    [{}, {"index_label": "from/to"}, {"index_label": False}, {"index": False}, {"header": False}],
)
def test_a_labelled_matrix(how, rewards, tmp_path):
    pd.DataFrame(rewards, ROOMS, ROOMS).to_csv(tmp_path / "r.csv", **how)
    best = qt.solve(tmp_path / "r.csv", gamma=0.8)
    assert [best.value_at(room) for room in ROOMS] == pytest.approx(VALUES)
    assert best.act("attic") == "bath"


def test_columns_go_by_their_labels(rewards):
    best = qt.solve(
        pd.DataFrame(rewards, ROOMS, ROOMS)[sorted(ROOMS)].rename(columns=str.title), gamma=0.8
    )
    assert [best.value_at(room) for room in ROOMS] == pytest.approx(VALUES)


def test_another_wall_lets_a_move_cost_one():
    assert qt.solve(qt.world([[0, -1], [0, 0]], wall=0), gamma=1).value == -1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,2\n0,1\n0,1,2", "Row 2: entry 3 is empty"),
        (",-1,0\n0,-1,0\n5,0,0", "Row 1: entry 1 is empty"),
        ("0,1\n0,x", "Row 2: entry 2 is 'x'"),
        ("-1,0\n0,-1\n0,0", "must be square"),
        (",a,b\na,0,1\nc,1,0", "Row 3 is labelled 'c'"),
        ("-1,-1\n-1,-1", "Every move"),
        ("von,tun,nach,lohn\nx,y,z,1", "needs the columns state"),
    ],
)
def test_a_wrong_matrix_is_refused(text, message, write):
    with pytest.raises(qt.QtrailError, match=message):
        qt.world(write(text))


def test_the_forest_by_hand():
    # Always waiting: V2 = V1 + 4, V1 = 0.09 V0 + 0.81 V2 and V0 = 0.09 V0 + 0.81 V1.
    wait = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
    arrays = [wait, [[1, 0, 0]] * 3], [[0, 0], [0, 1], [4, 2]]
    assert qt.solve(arrays, gamma=0.9).v == pytest.approx([26.244, 29.484, 33.484])
    assert qt.solve((*arrays, 0.9)).value == pytest.approx(26.244)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 4))
def test_every_layout_agrees_with_plain_value_iteration(seed, states, actions):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet(np.ones(states), (actions, states))
    by_outcome = rng.normal(size=p.shape)
    r = (p * by_outcome).sum(axis=2).T
    values = np.zeros(states)
    for _ in range(200):
        values = (r + 0.8 * (p @ values).T).max(axis=1)
    q = p.transpose(1, 0, 2)
    s, a = np.divmod(order := rng.permutation(states * actions), actions)
    listed = r.ravel()[order], sparse.csr_matrix(q.reshape(-1, states)[order])
    for layout in (
        (p, r),
        (p, by_outcome),
        ([sparse.csr_matrix(each) for each in p], r),
        ([sparse.csr_array(each) for each in p], [sparse.csr_array(each) for each in by_outcome]),
        {"P": p, "R": r},
        (r, q),
        {"Q": q, "R": r},
        (*listed, s, a),
        (*listed, 0.5, s, a),
    ):
        assert qt.solve(layout, gamma=0.8).v == pytest.approx(values)


def test_minus_infinity_is_illegal_whatever_its_row_holds(tmp_path):
    r = np.array([[5, 10], [-1, -np.inf]])
    q = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0, 0]]])
    np.savez(tmp_path / "m.npz", R=r, Q=q)
    for source in ((r, q), tmp_path / "m.npz"):
        best = qt.solve(source, gamma=0.95)
        assert best.v == pytest.approx([-4.5 / 0.525, -20])
        assert best.world.legal.tolist() == [[True, True], [True, False]]


def test_large_sparse_arrays_stay_sparse():
    size = 200_000
    world = qt.world(([sparse.eye_array(size)] * 2, np.ones(size)))
    assert len(world.model.reward) == 2 * size


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ((np.full((1, 2, 2), 0.4), np.zeros(2)), "State 0, action 0 .* sum to 0.8"),
        ((np.zeros((1, 2, 2)), np.zeros(2)), "sum to 0"),
        ((np.array([[[2, -1], [0, 1]]]), np.zeros(2)), "probability 2"),
        ((np.eye(2)[None], np.array([0, np.nan])), "State 1, action 0 has the reward nan"),
        ((np.eye(2)[None], np.zeros(3)), "rewards have the shape"),
        ((np.eye(2), np.eye(2)), "fit no layout"),
        ((np.zeros(2), np.eye(2), [0, 5], [0, 0]), "from 0 to 1"),
        (np.zeros((2, 3)), "square"),
        ({"T": np.eye(2)}, "named T"),
        ([], "square"),
    ],
)
def test_wrong_arrays_are_refused(arrays, message):
    with pytest.raises(qt.QtrailError, match=message):
        qt.world(arrays)
