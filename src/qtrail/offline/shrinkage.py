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
_CLEARLY_WORSE = -3.0  # In standard errors.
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
    departure: float  # What leaving the usual action gains on the whole, in a state's noise.
    departure_error: float
    noise: Floats  # (states, 1): the standard deviation between visits.

    @property
    def level_share(self) -> Floats:
        """What each pair counts for in its state's level."""
        return self.trust * inverse(self.trust.sum(axis=1, keepdims=True))

    def shrunk(self, mean: Floats) -> Floats:
        level = (self.level_share * (mean - self.offset)).sum(axis=1, keepdims=True)
        shrunk: Floats = self.trust * mean + (1 - self.trust) * (level + self.offset)
        return shrunk


def fit_prior(
    tries: Floats, mean: Floats, variance: Floats, usual: Ints, to_judge: bool = False
) -> Prior:
    """Moment estimates from all states, in units of each state's noise.

    A prior `to_judge` a policy by never errs high on how far the actions differ.
    """
    states, tried = np.arange(len(usual)), tries > 0.5
    noise = np.maximum(state_noise(tries, variance), 1e-300)[:, None]
    gain = (mean - mean[states, usual][:, None]) / np.sqrt(noise)
    own = (tries * variance / noise + _PRIOR_NOISE) / (np.maximum(tries - 1, 0) + _PRIOR_NOISE)
    # A lucky pair also looks steady, so its own variance counts only if it is far above the rest.
    blur = np.maximum(own / 3, 1) * inverse(tries)
    offset, departure = _offsets(gain, blur, tried, usual)
    errors = _SPREAD_ERRORS if departure[0] < _CLEARLY_WORSE * departure[1] else np.inf
    spread = _spreads(gain - offset, blur, tries, 1.0 if to_judge else errors)
    # One imagined visit did no better than the usual action, so one lucky try never convinces.
    error = blur + (np.maximum(gain, 0) * inverse(tries)) ** 2
    trust = np.where(tried, spread / (spread + error), 0.0)
    return Prior(offset * np.sqrt(noise), trust, trust * error * noise, *departure, np.sqrt(noise))


def _offsets(
    gain: Floats, blur: Floats, tried: Bools, usual: Ints
) -> tuple[Floats, tuple[float, float]]:
    """What departures gain on the whole, and then each kind: from one action to another.

    Also gives the first of those before it is shrunk, and its standard error.
    """
    others = tried & (np.arange(tried.shape[1]) != usual[:, None])
    state, action = np.nonzero(others)
    offset, seen_gains = np.zeros(gain.shape), []
    if len(state):
        blur = blur[others] + blur[state, usual[state]]
        for kind in (np.zeros(len(state), int), usual[state] * tried.shape[1] + action):
            kind, seen = np.unique(kind, return_inverse=True)[1], gain[others] - offset[others]
            weight = 1 / (blur + _between(seen, blur))
            precision = np.bincount(kind, weight)
            effect = np.bincount(kind, seen * weight) / precision
            real = _between(effect, 1 / precision) * precision
            offset[others] += (effect * real / (real + 1))[kind]
            seen_gains.append((float(effect[0]), float(precision[0] ** -0.5)))
    return offset, seen_gains[0] if seen_gains else (0.0, 1.0)


def _spreads(gain: Floats, blur: Floats, tries: Floats, errors: float) -> Floats:
    """The variance of each state's true action values. Its floor is at most so many `errors`."""
    share = tries * inverse(tries.sum(axis=1, keepdims=True))
    compared = (tries > 0.5) & (share < 1)
    if not compared.any():
        return np.full((len(tries), 1), _LEAST_SPREAD)
    apart = (gain - (share * gain).sum(axis=1, keepdims=True))[compared]
    seen, blur = apart / np.sqrt(1 - share[compared]), blur[compared]
    typical = _between(seen, blur)
    least = min(_LEAST_SPREAD, errors * np.sqrt(2 / np.sum((typical + blur) ** -2.0)))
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
