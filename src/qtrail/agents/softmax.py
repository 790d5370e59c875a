"""Choosing each legal action with a chance that grows as exp(Q / temperature)."""

import math

from qtrail.agents.choice import best_value
from qtrail.core.agent import Legal
from qtrail.core.arrays import Floats, Record
from qtrail.core.compile import subroutine
from qtrail.core.rng import uniform


@subroutine
def softmax_choice(values: Floats, legal: Legal, temperature: float, rng: Record) -> int:
    best, total, choice = best_value(values, legal), 0.0, 0
    for action in range(len(legal)):
        if legal[action]:
            weight = math.exp((values[action] - best) / temperature)
            total += weight
            # Each takes over with its share of the weight so far, so one pass is enough.
            if uniform(rng) * total < weight:
                choice = action
    return choice


@subroutine
def softmax_mean(values: Floats, legal: Legal, temperature: float) -> float:
    """The expected value of `softmax_choice`."""
    best, total, weighted = best_value(values, legal), 0.0, 0.0
    for action in range(len(legal)):
        if legal[action]:
            weight = math.exp((values[action] - best) / temperature)
            total += weight
            weighted += weight * values[action]
    return weighted / total
