"""What the actions of a table lead one to expect of each other (empirical Bayes).

Every array is (states, actions). `tries` counts each pair's visits, and `mean` and `variance` are
those of its outcomes.
"""

from typing import NamedTuple

import numpy as np

from qtrail.core.arrays import Array, Bools, Floats, Ints

# The variance between actions, as a share of that between visits. Erring high lets luck choose,
# which costs little unless the usual actions are known to be the better. Then it is held to a
# number of the standard errors of its own estimate.
_LEAST_SPREAD, _SPREAD_ERRORS = 0.04, 8
_CLEARLY_WORSE = -3.0  # The score at which that is known.
# The degrees of freedom that what all states show counts for in each one.
_PRIOR_NOISE, _PRIOR_SPREAD = 10.0, 4.0


def inverse(values: Array) -> Floats:
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 0)


def state_noise(tries: Floats, variance: Floats) -> Floats:
    """Each state's variance between visits, steadied by that of all states."""
    squares, freedom = (tries * variance).sum(axis=1), np.maximum(tries - 1, 0).sum(axis=1)
    pooled = squares.sum() / max(freedom.sum(), 1)
    steadied: Floats = (squares + _PRIOR_NOISE * pooled) / (freedom + _PRIOR_NOISE)
    return steadied


class Prior(NamedTuple):
    """What is expected of each pair before its own visits are counted."""

    offset: Floats  # From the state's level.
    trust: Floats  # The share of a pair's estimate that is its own mean.
    variance: Floats  # Of that estimate.
    score: float  # What departures from the usual action gain on the whole, in standard errors.


def fit_prior(tries: Floats, mean: Floats, variance: Floats, usual: Ints) -> Prior:
    """Moment estimates from all states, in units of each state's noise."""
    states, tried = np.arange(len(usual)), tries > 0.5
    noise = np.maximum(state_noise(tries, variance), 1e-300)[:, None]
    gain = (mean - mean[states, usual][:, None]) / np.sqrt(noise)
    own = (tries * variance / noise + _PRIOR_NOISE) / (np.maximum(tries - 1, 0) + _PRIOR_NOISE)
    # A lucky pair also looks steady, so its own variance counts only if it is far above the rest.
    blur = np.maximum(own / 3, 1) * inverse(tries)
    offset, score = _offsets(gain, blur, tried, usual)
    spread = _spreads(gain - offset, blur, tries, is_risky=score < _CLEARLY_WORSE)
    # One imagined visit did no better than the usual action, so one lucky try never convinces.
    error = blur + (np.maximum(gain, 0) * inverse(tries)) ** 2
    trust = np.where(tried, spread / (spread + error), 0.0)
    return Prior(offset * np.sqrt(noise), trust, trust * error * noise, score)


def _offsets(gain: Floats, blur: Floats, tried: Bools, usual: Ints) -> tuple[Floats, float]:
    """What departures gain on the whole, and then each kind: from one action to another."""
    others = tried & (np.arange(tried.shape[1]) != usual[:, None])
    state, action = np.nonzero(others)
    offset, scores = np.zeros(gain.shape), []
    if len(state):
        blur = blur[others] + blur[state, usual[state]]
        for kind in (np.zeros(len(state), int), usual[state] * tried.shape[1] + action):
            kind, seen = np.unique(kind, return_inverse=True)[1], gain[others] - offset[others]
            weight = 1 / (blur + _between(seen, blur))
            precision = np.bincount(kind, weight)
            effect = np.bincount(kind, seen * weight) / precision
            real = _between(effect, 1 / precision) * precision
            offset[others] += (effect * real / (real + 1))[kind]
            scores.append(float(effect[0] * np.sqrt(precision[0])))
    return offset, scores[0] if scores else 0.0


def _spreads(gain: Floats, blur: Floats, tries: Floats, is_risky: bool) -> Floats:
    """For each state, the variance of its actions' true values."""
    share = tries * inverse(tries.sum(axis=1, keepdims=True))
    compared = (tries > 0.5) & (share < 1)
    if not compared.any():
        return np.full((len(tries), 1), _LEAST_SPREAD)
    apart = (gain - (share * gain).sum(axis=1, keepdims=True))[compared]
    seen, blur = apart / np.sqrt(1 - share[compared]), blur[compared]
    typical, least = _between(seen, blur), _LEAST_SPREAD
    if is_risky:
        least = min(least, _SPREAD_ERRORS * np.sqrt(2 / np.sum((typical + blur) ** -2.0)))
    typical = max(typical, least)
    # Each state moves from what all states show as far as its own evidence carries it.
    state, weight = np.nonzero(compared)[0], (typical / (typical + blur)) ** 2
    excess = np.bincount(state, weight * (seen**2 - blur - typical), len(tries))
    own = typical + excess / (np.bincount(state, weight, len(tries)) + _PRIOR_SPREAD)
    return np.maximum(own, least)[:, None]


def _between(seen: Floats, blur: Floats) -> float:
    """The variance about zero of effects that were each seen with an error of variance `blur`."""
    between = max(float(np.mean(seen**2)), 1e-12)
    for _ in range(8):
        weight = ((between + blur.min()) / (between + blur)) ** 2
        between = max(float(weight @ (seen**2 - blur) / weight.sum()), 0.0)
    return between
