"""Agents over several worlds, by the methods of Agarwal et al., "Deep reinforcement learning at
the edge of the statistical precipice" (2021).

`Scores` is (worlds, runs), normalised. Every bootstrap is stratified: it draws runs within each
world and never draws worlds, so an interval speaks of these worlds alone.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from qtrail.core.arrays import Floats
from qtrail.stats.intervals import Estimate

Scores: TypeAlias = Floats

RESAMPLES = 2000
LEVEL = 0.05
_NUMBERS_AT_ONCE = 2**21


class Profile(NamedTuple):
    """The share of runs that scored above each threshold, with its 95% band."""

    thresholds: Floats
    share: Floats
    low: Floats
    high: Floats


def interquartile_mean(scores: Scores, resamples: int = RESAMPLES) -> Estimate:
    """The mean of the middle half of all runs."""
    from scipy.stats import bootstrap, trim_mean

    def statistic(*worlds: Floats, axis: int = -1) -> Floats:
        return np.asarray(trim_mean(np.concatenate(worlds, axis), 0.25, axis))

    point = float(statistic(*scores))
    if scores.shape[1] < 2:
        return Estimate(point, None, None)
    # Given several samples, SciPy draws from each apart, which is what stratifying means.
    drawn = bootstrap(
        tuple(scores),
        statistic,
        n_resamples=resamples,
        batch=max(_NUMBERS_AT_ONCE // scores.size, 1),
        method="percentile",
        random_state=np.random.default_rng(0),
    ).bootstrap_distribution
    return Estimate(point, *map(float, _interval(drawn, scores.shape[1])))


def improvement(ours: Scores, theirs: Scores, resamples: int = RESAMPLES) -> Estimate:
    """The chance that one of our runs beats one of theirs, on any one world. A tie counts half."""
    dice = np.random.default_rng(0)
    chances = np.zeros(1 + resamples)
    for own, other in zip(ours, np.sort(theirs), strict=True):
        beaten, matched = (np.searchsorted(other, own, side) for side in ("left", "right"))
        for rows in _portions(resamples, len(own)):
            below = _shares_below(dice, len(other), rows)
            wins = (below[:, beaten] + below[:, matched]) / 2
            chances[rows] += (np.diff(_shares_below(dice, len(own), rows)) * wins).sum(axis=1)
    chances /= len(ours)
    if (runs := min(ours.shape[1], theirs.shape[1])) < 2:
        return Estimate(float(chances[0]), None, None)
    return Estimate(float(chances[0]), *map(float, _interval(chances[1:], runs)))


def profile(scores: Scores, thresholds: Floats, resamples: int = RESAMPLES) -> Profile:
    dice = np.random.default_rng(0)
    below = np.zeros((1 + resamples, len(thresholds)))
    for world in np.sort(scores):
        at_most = np.searchsorted(world, thresholds, "right")
        for rows in _portions(resamples, len(world)):
            below[rows] += _shares_below(dice, len(world), rows)[:, at_most]
    above = 1 - below / len(scores)
    return Profile(thresholds, above[0], *_interval(above[1:], max(scores.shape[1], 2)))


def p_value(ours: Scores, theirs: Scores) -> float:
    """Of "neither tends to score higher", by van Elteren's test: Wilcoxon's within each world."""
    from scipy.special import ndtr
    from scipy.stats import rankdata

    ranks = rankdata(np.hstack([ours, theirs]), axis=1)
    own, total = ours.shape[1], ranks.shape[1]
    excess = (ranks[:, :own] - (total + 1) / 2).sum()
    variance = own * (total - own) / (total - 1) * ranks.var(axis=1).sum()
    # Half a rank is taken off, as a sum of ranks moves in steps.
    return float(2 * ndtr(-max(abs(excess) - 0.5, 0) / np.sqrt(variance))) if variance else 1.0


def holm(p_values: Sequence[float]) -> Floats:
    """Adjusted so that the chance of any false finding among them all stays within the level."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted


def _portions(resamples: int, runs: int) -> list[range]:
    size = max(_NUMBERS_AT_ONCE // runs, 1)
    return [range(1 + resamples)[first : first + size] for first in range(0, 1 + resamples, size)]


def _shares_below(dice: np.random.Generator, runs: int, rows: range) -> Floats:
    """[row, k] is how much of a resample is made of the first k runs. Row 0 is the sample."""
    picks = dice.integers(runs, size=(len(rows), runs)) + runs * np.arange(len(rows))[:, None]
    counts = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
    if rows[0] == 0:
        counts[0] = 1
    shares: Floats = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))) / runs
    return shares


def _interval(drawn: Floats, runs: int) -> tuple[Floats, Floats]:
    """Hesterberg's expanded percentile interval. The plain one is too narrow for few runs."""
    from scipy.special import ndtr, stdtrit

    tail = ndtr(np.sqrt(runs / (runs - 1)) * stdtrit(runs - 1, LEVEL / 2))
    low, high = np.quantile(drawn, [tail, 1 - tail], axis=0)
    return low, high
