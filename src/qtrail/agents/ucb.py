"""Choosing the action with the highest upper confidence bound (Auer et al., 2002)."""

import math

import numpy as np

from qtrail.agents.shortcuts import inverse_root, is_counted, root_of_log
from qtrail.core.agent import Legal
from qtrail.core.arrays import Floats, Record
from qtrail.core.compile import rule
from qtrail.core.rng import below, skip


@rule
def _weight(legal: Legal, tries: Floats, confidence: float) -> float:
    """confidence * sqrt(ln N(s))"""
    total = tries[0]
    for action in range(1, len(legal)):
        total += tries[action]
    return confidence * root_of_log(total) if is_counted(total) else 0.0


@rule
def _bound(value: float, tries: float, weight: float) -> float:
    """Q + confidence * sqrt(ln N(s) / N(s, a)). An untried action comes first."""
    if not is_counted(tries):
        return math.inf
    return value + weight * inverse_root(tries)


@rule
def ucb_choice(values: Floats, legal: Legal, tries: Floats, confidence: float, rng: Record) -> int:
    """Ties are broken at random, and the choice is added to `tries`."""
    weight, best, choice = _weight(legal, tries, confidence), -math.inf, 0
    ties = beaten = 0  # Ties with the best so far, and those of them that a later bound beat.
    for action in range(len(legal)):
        if legal[action]:
            bound = _bound(values[action], tries[action], weight)
            ties += bound == best
            # Without a branch, which would be mispredicted.
            beaten, choice = (
                max(beaten, ties * (bound > best)),
                max(choice, action * (bound > best)),
            )
            best = bound if bound > best else best
    # Every tie uses up a draw, which is part of what a seed means. A beaten one need not be read.
    skip(rng, beaten)
    if ties > beaten:
        ties = 0
        for action in range(len(legal)):
            if legal[action] and _bound(values[action], tries[action], weight) == best:
                ties += 1
                if ties > 1 and below(rng, ties) == 0:
                    choice = action
    tries[np.uint32(choice)] += 1
    return choice


@rule
def ucb_mean(values: Floats, legal: Legal, tries: Floats, confidence: float) -> float:
    """The expected value of `ucb_choice`."""
    weight, best, ties, total = _weight(legal, tries, confidence), -math.inf, 0, 0.0
    for action in range(len(legal)):
        bound = _bound(values[action], tries[action], weight) if legal[action] else -math.inf
        best = bound if bound > best else best
    for action in range(len(legal)):
        wins = legal[action] & (_bound(values[action], tries[action], weight) == best)
        ties, total = ties + wins, total + values[action] * wins
    return total / ties
