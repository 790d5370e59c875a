"""Choosing the action with the highest upper confidence bound (Auer et al., 2002)."""

import math

from qtrail.core.agent import Legal
from qtrail.core.arrays import Floats, Record
from qtrail.core.compile import rule, subroutine
from qtrail.core.rng import below


@rule
def _log_total(tries: Floats) -> float:
    total = 0.0
    for count in tries:
        total += count
    return math.log(max(total, 1.0))


@rule
def _bound(value: float, tries: float, log_total: float, confidence: float) -> float:
    """Q + confidence * sqrt(ln N(s) / N(s, a)). An untried action comes first."""
    return value + confidence * math.sqrt(log_total / tries) if tries > 0 else math.inf


@subroutine
def ucb_choice(values: Floats, legal: Legal, tries: Floats, confidence: float, rng: Record) -> int:
    """Ties are broken at random, and the choice is added to `tries`."""
    log_total, best, ties, choice = _log_total(tries), -math.inf, 0, 0
    for action in range(len(legal)):
        if legal[action]:
            bound = _bound(values[action], tries[action], log_total, confidence)
            if bound > best:
                best, ties, choice = bound, 1, action
            elif bound == best:
                ties += 1
                if below(rng, ties) == 0:
                    choice = action
    tries[choice] += 1
    return choice


@subroutine
def ucb_mean(values: Floats, legal: Legal, tries: Floats, confidence: float) -> float:
    """The expected value of `ucb_choice`."""
    log_total, best, ties, total = _log_total(tries), -math.inf, 0, 0.0
    for action in range(len(legal)):
        if legal[action]:
            bound = _bound(values[action], tries[action], log_total, confidence)
            if bound > best:
                best, ties, total = bound, 0, 0.0
            if bound == best:
                ties += 1
                total += values[action]
    return total / ties
