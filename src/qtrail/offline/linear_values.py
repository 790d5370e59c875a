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

from qtrail.core.arrays import Array, Floats, Ints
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
        system = _System(*(each.sum(axis=0) for each in self._own_systems))
        one = np.eye(len(self.groups))[0] / max(system.matrix[0, 0], 1e-9)
        solution = level = Solution(one * self.reward.sum(), np.outer(one, self.starts[0]))
        for _ in range(2):  # The first pass finds the size of the errors.
            solution = self._near(level, system, self._errors(solution).var())
        return solution

    def following(self, ratio: Array) -> tuple[Solution, Floats]:
        """Of a policy, and a correction to each step's part in its estimate.

        Noise in the solution biases an estimate from the same steps one way, and one from steps
        held out the other way. The correction leads halfway from the first to the second.
        """
        systems = _System(*map(np.copy, self._own_systems))
        for fold, rows in enumerate(self._folds):
            agree = rows.start + np.flatnonzero(ratio[rows])
            here, weight = self.here[agree], ratio[agree]
            gram, onward, paid = products(here, self.there[agree], self.reward[agree], weight)
            here *= weight[:, None]
            systems.matrix[fold], systems.reward[fold] = gram - onward, paid
            # Only a ratio's distance from 1 adds noise to the change from the log's own policy.
            systems.noise[fold] *= 1 + _LEAST_NOISE
            systems.noise[fold] += here.T @ here - 2 * gram
        variance, total = self._errors(self.own).var(), [each.sum(axis=0) for each in systems]
        solution, change = self._near(self.own, _System(*total), variance), np.zeros(len(ratio))
        for fold, rows in enumerate(self._folds):
            if others := len(ratio) - len(ratio[rows]):
                scale = len(ratio) / others
                matrix, reward, noise = (
                    (x - y[fold]) * scale for x, y in zip(total, systems, strict=True)
                )
                without = self._near(self.own, _System(matrix, reward, noise * scale), variance)
                change[rows] = self._terms(without, ratio, rows) - self._terms(
                    solution, ratio, rows
                )
        return solution, change / 2

    @cached_property
    def leverages(self) -> tuple[Array, float]:
        """Of each step's next state, and of the median state. In a table each is 1 / visits."""
        white = whitening(self._own_systems.noise.sum(axis=0)).astype(np.float32)

        def leverage(features: Array) -> Array:
            blocks = (features[rows] @ white for rows in chunks(len(features), BLOCK))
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

    def _near(self, guess: Solution, system: _System, variance: float) -> Solution:
        """A Bayesian ridge regression of what the guess leaves unsolved."""
        variance = max(variance, 1e-20)
        white = whitening(system.noise) / np.sqrt(variance)
        design = white.T @ system.matrix @ self._centring
        gram = design.T @ design
        seen = design.T @ (white.T @ (system.reward - system.matrix @ guess.values))
        priors = np.outer(_PRIORS, np.full(self.groups.max() + 1, variance))
        priors[:, 0] = _FREE * variance
        prior = fit_prior(gram[None], seen[None], self.groups, *priors)
        unmet = self._centring.T @ (self.starts - system.matrix.T @ guess.weights)
        return Solution(
            guess.values + self._centring @ (posterior(gram, prior) @ seen),
            guess.weights + white @ (design @ (posterior(gram, _LOOSER * prior) @ unmet)),
        )
