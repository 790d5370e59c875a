"""Whether to model a log by counting each state on its own, or by a regression on its variables."""

from importlib.util import find_spec

import numpy as np

from qtrail.core.errors import QtrailError
from qtrail.io.tables.logs import seldom_repeats
from qtrail.offline.counts import Counts
from qtrail.offline.estimates import Sample
from qtrail.offline.features import Basis, Columns, Variable, encode
from qtrail.offline.least_squares import whitening
from qtrail.offline.regression import FeatureModel

_MOST_ACTIONS = 100  # For a regression, which has coefficients for each.
_FEWEST_ROWS, _MOST_ROWS = 200, 10**6  # For the two models to be compared.
_ENOUGH_TRIES = 100
_BASIS_ROWS = 20_000
_MOST_MISSED = 0.25


def choose_model(
    sample: Sample, variables: Columns, generalise: bool | None
) -> tuple[Counts | FeatureModel, list[str]]:
    """The model, and any notes on the choice."""
    log = sample.log
    if log.merged and not generalise:
        counts = Counts(sample)
        if generalise is False or (counts.is_deterministic and _repeats(counts)):
            return counts, []
        if not seldom_repeats(log):
            return _better_model(counts, variables)
    if log.actions.size > _MOST_ACTIONS:
        raise QtrailError(
            f"The log has {log.actions.size:,} different actions, and where states seldom "
            f"repeat it may have {_MOST_ACTIONS}. Round them to a few levels."
        )
    return FeatureModel(sample, variables), []


def _better_model(counts: Counts, variables: Columns) -> tuple[Counts | FeatureModel, list[str]]:
    """The regression, if the counts are thin and like states behave alike."""
    sample, tries = counts.sample, counts.tries
    has_numbers = any(column.dtype.kind != "U" for column in variables.values())
    may_generalise = len(sample.log.headers) > 1 and has_numbers and counts.is_varied
    if not may_generalise or tries.shape[1] > _MOST_ACTIONS:
        return counts, []
    # The variance of a pair's mean, in that of one visit, for the average action in a logged state.
    visits = tries.sum(axis=1) / max(tries.sum(), 1)
    noise = float(visits @ (1 / np.maximum(tries, 1)).mean(axis=1))
    if not _FEWEST_ROWS <= sample.size <= _MOST_ROWS or noise < 1 / _ENOUGH_TRIES:
        return counts, []
    if not _is_smooth(counts, variables):
        return counts, []
    if find_spec("sklearn") is None:
        return counts, ['With the extra "trees", like states could share their evidence.']
    return FeatureModel(sample, variables), []


def _is_smooth(counts: Counts, variables: Columns) -> bool:
    """Whether lines, curves and products explain the actions' advantages. On a map they do not."""
    inputs = encode([Variable.of(*each) for each in variables.items()], variables)
    state = counts.sample.log.state[counts.sample.some(_BASIS_ROWS)]
    blocks = Basis.fit(inputs[state])(inputs)
    features = np.hstack([np.ones((len(inputs), 1)), *blocks[:-1]])
    values = counts.valuation(counts.sample.usable, None).values
    mean, variance = counts.moments(counts.plain, values)
    explained = missed = 0.0
    for tries, advantage, squares in zip(counts.tries.T, mean.T - values, variance.T, strict=True):
        if (repeats := np.maximum(tries - 1, 0).sum()) == 0:
            continue
        weighted, scatter = features.T * tries, tries @ squares / repeats
        white = whitening(weighted @ features)
        fitted = features @ (white @ (white.T @ (weighted @ advantage)))
        # Each sum of squares is less what the scatter alone would give.
        explained += tries @ fitted**2 - white.shape[1] * scatter
        missed += tries @ (advantage - fitted) ** 2
        missed -= (np.count_nonzero(tries) - white.shape[1]) * scatter
    return bool(missed < _MOST_MISSED * explained)


def _repeats(counts: Counts) -> bool:
    """Whether enough steps were repeated for their agreement to mean anything."""
    return bool(np.maximum(counts.counts - 1, 0).sum() > 0.1 * counts.counts.sum())
