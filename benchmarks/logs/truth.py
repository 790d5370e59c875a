"""The true value of advice, in the simulator that its log came from."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import qtrail as qt
from benchmarks.logs.simulator import Rule, Simulator, State

_STEPS = 80_000  # That value one policy.


def fit(simulator: Simulator, log: dict[str, Any], **options: Any) -> Any:
    columns = {"state": simulator.variables}
    return qt.fit(
        pd.DataFrame(log), gamma=simulator.gamma, columns=columns, progress=False, **options
    )


def as_rule(simulator: Simulator, advice: Any, fallback: Rule) -> Rule:
    """Where the advice has none, today's rule goes on."""
    names = [str(advice.world.actions.value(at)) for at in range(advice.world.actions.size)]
    places = np.eye(len(simulator.actions))[[simulator.actions.index(name) for name in names]]

    return or_else(lambda state: advice.chances_at(state) @ places, fallback)


def or_else(chances_in: Rule, fallback: Rule) -> Rule:
    """A rule that gives chances, with another's action wherever they are all 0."""

    def rule(state: State) -> Any:
        chances = chances_in(state)
        unknown = np.flatnonzero(~chances.any(axis=1))
        chances[unknown, fallback(state)[unknown]] = 1
        return chances

    return rule


def true_value(simulator: Simulator, rule: Rule, like: Rule, randomness: float = 0) -> float:
    """A long run values the rule `like`, and a short one, on the same luck, the difference."""
    short = simulator.returns(rule, 0, episodes_for(simulator)).mean()
    return float(short) + _correction(simulator, like, randomness)


@cache
def episodes_for(simulator: Simulator) -> int:
    steps = len(simulator.log(simulator.good, 0, 100, 0)["time"]) / 100
    return int(_STEPS / steps) // (1 if simulator.gamma == 1 else 2)


@cache
def _correction(simulator: Simulator, rule: Rule, randomness: float) -> float:
    short = simulator.returns(rule, randomness, episodes_for(simulator)).mean()
    return simulator.logged_value(rule, randomness) - float(short)
