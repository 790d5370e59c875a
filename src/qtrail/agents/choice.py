"""Choosing among legal actions. No branch depends on the values, as it would be mispredicted."""

import math

import numpy as np

from qtrail.core.agent import Legal
from qtrail.core.arrays import Floats, Record
from qtrail.core.compile import rule, vectorised
from qtrail.core.rng import HALF_RANGE, draw_halves, scale


@vectorised
def best_value(values: Floats, legal: Legal) -> float:
    """The largest value among the legal actions."""
    best = values[0] if legal[0] else -math.inf
    for action in range(1, len(legal)):
        value = values[action] if legal[action] else -math.inf
        best = value if value > best else best
    return best


@vectorised
def pick_at_least(values: Floats, legal: Legal, floor: float, half: int) -> int:
    """A legal action worth `floor` or more, chosen uniformly by one of `draw_halves`."""
    candidates = 0
    for action in range(len(legal)):
        candidates += legal[action] & (values[action] >= floor)
    skipped = scale(half, candidates)
    choice, passed = 0, 0
    for action in range(len(legal) - 1):
        passed += legal[action] & (values[action] >= floor)
        choice += passed <= skipped
    return np.uint32(choice)  # type: ignore[return-value]


@rule
def epsilon_greedy(values: Floats, legal: Legal, epsilon: float, rng: Record) -> int:
    """Any legal action with probability epsilon, else a best one. Ties are broken at random."""
    coin, half = draw_halves(rng)
    handicap = math.inf if coin < epsilon * HALF_RANGE else 0.0
    return pick_at_least(values, legal, best_value(values, legal) - handicap, half)
