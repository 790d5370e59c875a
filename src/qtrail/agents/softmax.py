"""Choosing each legal action with a chance that grows as exp(Q / temperature)."""

from qtrail.agents.choice import best_value
from qtrail.agents.shortcuts import fade, fading_rate
from qtrail.core.agent import Legal
from qtrail.core.arrays import Floats, Record
from qtrail.core.compile import rule
from qtrail.core.rng import uniform


@rule
def softmax_choice(values: Floats, legal: Legal, temperature: float, rng: Record) -> int:
    best, total, choice = best_value(values, legal), 0.0, 0
    rate = fading_rate(temperature)
    for action in range(len(legal)):
        if legal[action]:
            weight = fade(best - values[action], rate)
            total += weight
            # Each takes over with its share of the weight so far, so one pass is enough.
            choice += (action - choice) * (uniform(rng) * total < weight)
    return choice


@rule
def softmax_mean(values: Floats, legal: Legal, temperature: float) -> float:
    """The expected value of `softmax_choice`."""
    best, total, weighted = best_value(values, legal), 0.0, 0.0
    rate = fading_rate(temperature)
    for action in range(len(legal)):
        if legal[action]:
            weight = fade(best - values[action], rate)
            total += weight
            weighted += weight * values[action]
    return weighted / total
