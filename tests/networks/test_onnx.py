"""Exported policies give the same actions and values in onnxruntime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces
from live_support import command

import qtrail as qt

DATA = Path(__file__).parents[1] / "data"
MIXED = spaces.Dict(
    arm=spaces.Box(-2, 3, (2,)),
    gear=spaces.Discrete(3, start=-1),
    lamps=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([3], start=[5])]),
)


@pytest.fixture
def exported(tmp_path):
    def export(policy):
        qt.export(policy, path := tmp_path / "policy.onnx")
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        names = [output.name for output in session.get_outputs()]
        return lambda feed: dict(zip(names, session.run(None, feed), strict=True))

    return export


@pytest.mark.parametrize("agent", ["q-learning", "tile-q", "dqn:warm_up=0", "neural-q"])
def test_every_kind_of_policy_on_structured_observations(agent, exported):
    actions = spaces.Tuple([spaces.Discrete(2, start=7), spaces.MultiDiscrete([2, 2])])
    learner = qt.learner(observations=MIXED, actions=actions, agent=agent, bins=3, gamma=0.5)
    MIXED.seed(0)
    for _ in range(300):
        seen = MIXED.sample()
        gear, (left, right) = learner.act(seen)
        learner.observe(MIXED.sample(), seen["arm"][0] * left - seen["gear"] * right + gear, True)

    policy, tried = learner.policy, [MIXED.sample() for _ in range(200)]
    tried[0]["arm"][:], tried[1]["arm"][:] = (3, -2), (1e6, -50)
    result = exported(policy)(
        {
            "observation.arm": np.array([each["arm"] for each in tried]),
            "observation.gear": np.array([each["gear"] for each in tried]),
            "observation.lamps.0": np.array([each["lamps"][0] for each in tried], np.int64),
            "observation.lamps.1": np.array([each["lamps"][1] for each in tried]),
        }
    )
    expected = np.array([policy.q_at(each) for each in tried])
    assert expected.std(axis=0).min() > 0.01
    assert result["q"] == pytest.approx(expected, rel=1e-4, abs=1e-4)
    chosen = [policy.act(each) for each in tried]
    assert result["action.0"].tolist() == [gear for gear, _ in chosen]
    assert result["action.1"].tolist() == [pair.tolist() for _, pair in chosen]


def test_labels_stay_labels_and_an_unknown_one_is_an_error(exported):
    run = exported(qt.solve(DATA / "maintenance.csv", gamma=0.95))
    result = run({"observation": np.array(["new", "très usé", "broken"], object)})
    assert result["action"].tolist() == ["run", "service", "replace"]
    assert result["q"].max(axis=1) == pytest.approx([1372.7397, 1139.5594, 904.1027])
    with pytest.raises(Exception, match="out of data bounds"):
        run({"observation": np.array(["old"], object)})


def test_a_solution_keeps_its_own_choice_among_equal_values(exported):
    best = qt.solve("frozen-lake", gamma=1)
    run = exported(best)
    assert (best.policy != best.q.argmax(axis=1)).any()
    assert run({"observation": np.arange(16)})["action"].tolist() == best.policy.tolist()
    for outside in (-1, 16):
        with pytest.raises(Exception, match="out of data bounds"):
            run({"observation": np.array([outside])})


def test_the_command_and_its_refusals(tmp_path, capsys):
    model, out = tmp_path / "m.qtrail", tmp_path / "policy.onnx"
    qt.learner(observations=spaces.Box(0, 1, (3,)), actions=2, agent="tile-q").save(model)
    assert command("export", model, "--out", out) == 0
    assert [each.name for each in onnx.load(out).graph.input] == ["observation"]
    assert command("export", model) == 2
    assert "Export it to .onnx" in capsys.readouterr().err
    with pytest.raises(qt.QtrailError, match="digests"):
        qt.export(qt.learner(observations=spaces.Box(0, 1, (40,)), actions=2).policy, out)
    with pytest.raises(qt.QtrailError, match="at random"):
        qt.export(qt.train("corridor", "random", steps=10), out)
