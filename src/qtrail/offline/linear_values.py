"""A policy's values and visits, as linear functions of the features of a log's states.

The values solve least-squares TD with importance ratios, and the visits' weights solve the
transposed system. Both are unstable where the policy's rows are few, so each is found as a change
from a steadier solution, shrunk as far as the evidence is thin.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qtrail.core.arrays import Array, Bools, Floats, Ints
from qtrail.io.tables.episodes import chunks
from qtrail.offline.advisor import BLOCK
from qtrail.offline.least_squares import fit_prior, posterior, products, whitening

# Of a change in the values, in variances of a TD error: the first prior, the least and the most.
_PRIORS, _FREE = (1, 1e-3, 1e4), 1e10
_LOOSER = 5  # The weights are shrunk less than the values, since they undo the values' bias.
_LEAST_NOISE = 0.01


class Solution(NamedTuple):
    """Coefficients of the features."""

    values: Floats
    weights: Floats  # A column for each way to start.


class _System(NamedTuple):
    """Values solve `matrix @ values = reward`, with errors whose covariance goes as `noise`."""

    matrix: Floats
    reward: Floats
    noise: Floats


@dataclass(frozen=True)
class LinearValues:
    """The steps are in order of fold."""

    here: Array  # Each step's features, of which the first is 1.
    there: Array  # The next state's, times gamma.
    reward: Floats
    fold: Ints
    groups: Ints
    starts: Floats  # The mean features of the starting states, and perhaps other columns.

    @cached_property
    def own(self) -> Solution:
        """Of the log's own policy, as a change from the solution with no feature but the first."""
        matrix, reward, noise = (each.sum(axis=0) for each in self._own_systems)
        one = np.eye(len(self.groups))[0] / max(matrix[0, 0], 1e-9)
        level = Solution(one * self.reward.sum(), np.outer(one, self.starts[0]))
        left = [reward - matrix @ level.values, self.starts - matrix.T @ level.weights]
        first = self._variance(level)
        solution = self._near(level, matrix, noise, first, left)
        # That shows the size of the errors, but for the share that the features only memorised.
        variance = self._variance(solution) + first * min(len(one) / len(self.reward), 1)
        return self._near(level, matrix, noise, variance, left)

    def following(self, ratio: Array) -> tuple[Solution, Floats]:
        """Of a policy, and a correction to each step's part in its estimate.

        Noise in the solution biases an estimate from the same steps one way, and one from steps
        held out the other way. The correction leads halfway from the first to the second.
        """
        own, theirs = self.own, self._own_systems
        systems = _System(*map(np.copy, theirs))
        for fold, rows in enumerate(self._folds):
            agree = rows.start + np.flatnonzero(ratio[rows])
            here, weight = self.here[agree], ratio[agree]
            gram, onward, paid = products(here, self.there[agree], self.reward[agree], weight)
            here *= weight[:, None]
            systems.matrix[fold], systems.reward[fold] = gram - onward, paid
            # Only a ratio's distance from 1 adds noise to the change from the log's own policy.
            systems.noise[fold] *= 1 + _LEAST_NOISE
            systems.noise[fold] += here.T @ here - 2 * gram
        moved, variance = systems.matrix - theirs.matrix, self._variance(own)
        left = systems.reward - theirs.reward - moved @ own.values, -moved.mT @ own.weights
        sizes = np.array([len(ratio[rows]) for rows in self._folds])

        def solved(is_used: Bools) -> Solution:
            share = is_used * len(ratio) / (sizes @ is_used)
            matrix, *sums = (np.tensordot(share, each, 1) for each in (systems.matrix, *left))
            return self._near(own, matrix, np.tensordot(share**2, systems.noise, 1), variance, sums)

        solution, change = solved(sizes > 0), np.zeros(len(ratio))
        for fold, rows in enumerate(self._folds if len(sizes) > 1 else []):
            without = solved(np.arange(len(sizes)) != fold)
            change[rows] = self._terms(without, ratio, rows) - self._terms(solution, ratio, rows)
        return solution, change / 2

    def _variance(self, solution: Solution) -> float:
        return max(float(self._errors(solution).var()), 1e-20)

    @cached_property
    def white(self) -> Array:
        """Maps features to a vector whose squared length is their leverage."""
        return whitening(self._own_systems.noise.sum(axis=0)).astype(np.float32)

    @cached_property
    def leverages(self) -> tuple[Array, float]:
        """Of each step's next state, and of the median state. In a table each is 1 / visits."""

        def leverage(features: Array) -> Array:
            blocks = (features[rows] @ self.white for rows in chunks(len(features), BLOCK))
            return np.concatenate([np.einsum("sf,sf->s", x, x) for x in blocks])

        some = self.here[:: len(self.here) // BLOCK + 1]
        following = leverage(self.there) / np.maximum(self.there[:, 0] ** 2, 1e-12)
        return np.minimum(following, 1), float(np.median(leverage(some)))

    def _terms(self, solution: Solution, ratio: Array, rows: slice) -> Floats:
        """Each step's part in the doubly robust estimate."""
        weight = self.here[rows] @ solution.weights[:, 0].astype(np.float32) * ratio[rows]
        start = self.starts[:, 0] @ solution.values / len(ratio)
        terms: Floats = start + weight * self._errors(solution, rows)
        return terms

    def _errors(self, solution: Solution, rows: slice = slice(None)) -> Floats:
        values = solution.values.astype(np.float32)
        errors: Floats = self.reward[rows] + self.there[rows] @ values - self.here[rows] @ values
        return errors

    @cached_property
    def _folds(self) -> list[slice]:
        ends = [0, *np.flatnonzero(np.diff(self.fold)) + 1, len(self.fold)]
        return [slice(*each) for each in pairwise(ends)]

    @cached_property
    def _own_systems(self) -> _System:
        """One for each fold, stacked."""
        sums = (products(self.here[x], self.there[x], self.reward[x]) for x in self._folds)
        gram, onward, paid = map(np.array, zip(*sums, strict=True))
        return _System(gram - onward, paid, gram)

    @cached_property
    def _centring(self) -> Floats:
        """Takes its mean off each feature, so that shrinking them leaves the level free."""
        sums, centring = self._own_systems.noise[:, 0].sum(axis=0), np.eye(len(self.groups))
        centring[0, 1:] = -sums[1:] / sums[0]
        return centring

    def _near(
        self, guess: Solution, matrix: Floats, noise: Floats, variance: float, left: list[Floats]
    ) -> Solution:
        """A Bayesian ridge regression of what the guess has `left` of the rewards and starts."""
        white = whitening(noise) / np.sqrt(variance)
        design, (unpaid, unmet) = white.T @ matrix @ self._centring, left
        gram, seen = design.T @ design, design.T @ (white.T @ unpaid)
        priors = np.outer(_PRIORS, np.full(self.groups.max() + 1, variance))
        priors[:, 0] = _FREE * variance
        prior = fit_prior(gram[None], seen[None], self.groups, *priors)
        balance = posterior(gram, _LOOSER * prior) @ (self._centring.T @ unmet)
        return Solution(
            guess.values + self._centring @ (posterior(gram, prior) @ seen),
            guess.weights + white @ (design @ balance),
        )
