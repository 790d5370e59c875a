"""Least-squares temporal-difference learning and Bayesian ridge regression, on plain arrays.

`here` holds the features of each step's state, and `there` those of its next state, times gamma.
"""

import numpy as np

from qtrail.core.arrays import Array, Floats, Ints
from qtrail.io.tables.episodes import chunks

_BLOCK = 4096  # Rows that are summed in single precision.
_SPARSITY = 0.3  # A group that the data determine less than this fades away.


def products(
    here: Array, there: Array, reward: Array, weight: Array | None = None
) -> tuple[Floats, Floats, Floats]:
    """The weighted sums of each feature times each feature, each next one, and each reward."""
    size = here.shape[1]
    (gram, change), paid = np.zeros((2, size, size)), np.zeros((size, *reward.shape[1:]))
    for rows in chunks(len(here), _BLOCK):
        weighted = (here[rows] if weight is None else here[rows] * weight[rows, None]).T
        gram += weighted @ here[rows]
        # The difference is summed directly, since at a gamma near 1 rounding would swamp it.
        change += weighted @ (there[rows] - here[rows])
        paid += weighted @ reward[rows].astype(np.float32)
    return gram, gram + change, paid


def thinned(weight: Array, most: int) -> tuple[Ints, Array]:
    """At most so many rows, the heavier the likelier, and the number that each stands for."""
    if len(weight) <= most:
        return np.arange(len(weight)), np.ones(len(weight), np.float32)
    lots = np.random.default_rng(0).random(len(weight)) / weight
    kept = np.flatnonzero(lots < (limit := np.partition(lots, most)[most]))
    return kept, 1 / np.minimum(limit * weight[kept], 1, dtype=np.float32)


def whitening(gram: Floats) -> Floats:
    """A map to uncorrelated features of unit size, without those that others already give."""
    scale = np.sqrt(gram.diagonal() + 1e-6 * gram[0, 0] + 1e-30)
    sizes, directions = np.linalg.eigh(gram / scale / scale[:, None])
    kept = sizes > 1e-4
    white: Floats = directions[:, kept] / np.sqrt(sizes[kept]) / scale[:, None]
    return white


def fixed_point(white: Floats, onward: Floats, reward: Floats) -> Floats:
    """The coefficients of the values that least-squares TD settles on."""
    system = np.eye(white.shape[1]) * (1 + 1e-9) - white.T @ onward @ white
    return white @ np.linalg.solve(system, white.T @ reward)


def weighted_noise(errors: Floats, weight: Array, action: Ints, actions: int) -> Floats:
    """For each action, the variance at which weighted rows would count as plain ones."""
    squares = np.bincount(action, (weight * errors) ** 2, actions)
    total, heavy = (np.bincount(action, each, actions) for each in (weight, weight**2))
    pooled = np.maximum(errors.var(), 1e-20) * heavy.clip(1)
    noise: Floats = np.maximum(squares, pooled) / total.clip(1)
    return noise


def fit_prior(
    grams: Floats, targets: Floats, groups: Ints, first: Floats, least: Floats, most: Floats
) -> Floats:
    """Each coefficient's prior variance, where each group's fits the evidence (MacKay, 1992).

    `grams` and `targets` are those of one or more regressions, divided by their noise. `least` and
    `most` bound each group's variance.
    """
    prior = first
    for _ in range(5):
        covariance = posterior(grams, prior[groups])
        found = np.einsum("aij,aj->ai", covariance, targets)
        determined = 1 - np.einsum("aii->ai", covariance) / prior[groups]
        squares, freedom = (np.bincount(groups, x.sum(axis=0)) for x in (found**2, determined))
        prior = np.clip(squares / (freedom + _SPARSITY), least, most)
    return prior[groups]


def posterior(grams: Floats, prior: Floats) -> Floats:
    """The covariance of each regression's coefficients."""
    covariance = np.linalg.inv(grams + np.diag(1 / prior))
    return (covariance + covariance.swapaxes(-1, -2)) / 2
