"""The best return in Gymnasium's Blackjack-v1, which has no transition table, from its rules.

The deck is infinite, the dealer draws to 17, and a natural beats anything but another natural.
"""

from collections import Counter
from functools import cache
from itertools import product
from statistics import fmean

_CARDS = (*range(1, 11), 10, 10, 10)
_BUST, _NATURAL = 0, 22  # Scores below and above every other.


def _score(points: int, has_ace: bool) -> int:
    """`points` counts each ace as 1."""
    if points > 21:
        return _BUST
    return points + 10 if has_ace and points <= 11 else points


def _is_natural(first: int, second: int) -> bool:
    return {first, second} == {1, 10}


@cache
def _dealer_scores(points: int, has_ace: bool, only_card: int = 0) -> dict[int, float]:
    """The chance of each final score. `only_card` is the hand, while it is just one card."""
    if points > 21 or _score(points, has_ace) >= 17:
        return {_score(points, has_ace): 1.0}
    chances: dict[int, float] = {}
    for card, copies in Counter(_CARDS).items():
        natural = _is_natural(only_card, card)
        after = {_NATURAL: 1.0} if natural else _dealer_scores(points + card, has_ace or card == 1)
        for score, chance in after.items():
            chances[score] = chances.get(score, 0) + chance * copies / len(_CARDS)
    return chances


def _stick(score: int, shown: int) -> float:
    scores = _dealer_scores(shown, shown == 1, shown)
    # A dealer's natural only draws with any other 21.
    ranks = {theirs: theirs if score == _NATURAL else min(theirs, 21) for theirs in scores}
    return sum(scores[theirs] * ((score > rank) - (score < rank)) for theirs, rank in ranks.items())


@cache
def _value(points: int, has_ace: bool, shown: int) -> float:
    if points > 21:
        return -1.0
    hit = fmean(_value(points + card, has_ace or card == 1, shown) for card in _CARDS)
    return max(hit, _stick(_score(points, has_ace), shown))


def best_blackjack_return() -> float:
    return fmean(
        _stick(_NATURAL, shown)
        if _is_natural(first, second)
        else _value(first + second, 1 in (first, second), shown)
        for first, second, shown in product(_CARDS, repeat=3)
    )
