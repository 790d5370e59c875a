"""What each action adds to a step's target, r + gamma V(next), as a function of the state.

Each effect is a Bayesian ridge regression, in which the data decide how much each variable matters.
It is kept as a linear map from V's coefficients, so policy iteration never refits it.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from qtrail.core.arrays import Array, Bools, Floats, Ints
from qtrail.offline.features import Tree
from qtrail.offline.least_squares import fit_prior, posterior, products, weighted_noise, whitening

_DRAWS = 24


class Steps(NamedTuple):
    """Rows of a log. A vector of `values` has V's coefficients, and then one for each `pay`."""

    inputs: Array
    next_inputs: Array
    here: Array  # The state's features.
    there: Array  # The next state's, times gamma, or 0 after an ending.
    pay: Floats  # The reward, and how unfamiliar the next state is.
    action: Ints
    ended: Bools
    context: Ints
    weight: Array  # One over the action's chance.
    unit: Ints

    def take(self, rows: Ints | slice) -> Self:
        columns: Iterable[Any] = self
        return type(self)(*(each[rows] for each in columns))

    def widened(self, trees: list[Tree], gamma: float) -> Self:
        """With the trees' leaves as further features."""
        if not trees:
            return self
        discount = np.where(self.ended, 0, gamma).astype(np.float32)[:, None]
        here = [self.here, *(tree.indicators(self.inputs) for tree in trees)]
        there = [self.there, *(tree.indicators(self.next_inputs) * discount for tree in trees)]
        return self._replace(here=np.hstack(here), there=np.hstack(there))

    def parts(self, values: Floats, gamma: float) -> Array:
        """Each step's target, in three parts: the reward, what an ending loses, and the rest."""
        worth, (paid, penalty) = values[:-2].astype(np.float32), (self.pay * values[-2:]).T
        lost = -gamma * self.ended * (self.here @ worth)
        return np.array([paid, lost, self.there @ worth - lost + penalty])


class Sums(NamedTuple):
    """Sums over steps. A target maps `values` to the sum of features times r + gamma V(next)."""

    gram: Floats
    target: Floats
    grams: Floats  # For each action, with its rows weighted to stand for all states.
    targets: Floats  # (parts, actions, features, values), weighted likewise.

    @classmethod
    def zeros(cls, size: int, actions: int) -> Self:
        shapes = (size, size), (size, size + 2), (actions, size, size), (3, actions, size, size + 2)
        return cls(*map(np.zeros, shapes))

    def add(self, steps: Steps, gamma: float) -> None:
        """The steps are in order of action."""
        gram, onward, paid = products(steps.here, steps.there, steps.pay)
        self.gram[:] += gram
        self.target[:] += np.hstack([onward, paid])
        actions, firsts = np.unique(steps.action, return_index=True)
        for action, rows in zip(actions, pairwise([*firsts, None]), strict=True):
            own = steps.take(slice(*rows))
            gram, onward, paid = products(own.here, own.there, own.pay, own.weight)
            last = own.here[own.ended] * np.sqrt(gamma * own.weight[own.ended, None])
            lost = -(last.T @ last)
            self.grams[action] += gram
            self.targets[0, action, :, -2] += paid[:, 0]
            self.targets[1, action, :, :-2] += lost
            self.targets[2, action, :, :-2] += onward - lost
            self.targets[2, action, :, -1] += paid[:, 1]

    def only(self, features: Ints) -> Self:
        values = np.append(features, [-2, -1])
        pairs = zip(self, (features, values, features, values), strict=True)
        return type(self)(*(each.take(features, -2).take(columns, -1) for each, columns in pairs))


def loadings_of(actions: list[str]) -> list[Floats]:
    """Ways for actions to share effects, each (effects, actions). In the last, none is shared.

    Doses, prices and order sizes share a line and a curve in their rank.
    """
    shared = []
    with suppress(ValueError):
        amounts = np.array(actions, float)
        if len(actions) > 3:
            powers = np.vander(amounts.argsort().argsort(), 3, increasing=True)
            shared = list(np.linalg.qr(powers)[0].T[1:, None])
    return [*shared, np.eye(len(actions))]


def fit_effects(
    sums: Sums, few: Steps, parts: Array, values: Floats, groups: Ints, loadings: list[Floats]
) -> tuple[Floats, Floats]:
    """For each action, a map from `values` to its effect's coefficients, and draws of their error.

    The `parts` of a `few` steps show the noise. Each part gets a regression of its own, so that a
    cost that is well measured is not shrunk along with the rest. But if their noise cancels, as
    where an ending brings the reward, their sum gets one.
    """
    grams, (actions, size, _), rng = sums.grams, sums.grams.shape, np.random.default_rng(0)
    white, targets = whitening(grams.sum(axis=0)), sums.targets
    common = white @ (white.T @ targets.sum(axis=1))
    errors = parts - (common @ values).astype(np.float32) @ few.here.T
    if errors.var(axis=1).sum() > 1.2 * errors.sum(axis=0).var():
        targets, common, errors = (x.sum(axis=0, keepdims=True) for x in (targets, common, errors))
    effects, draws = np.zeros_like(targets[0]), np.zeros((actions, size, _DRAWS))
    # Finding no sign of the plainest effects does not show that there are none, so their prior
    # stays wide.
    bounds = np.repeat([[0.01], [1e-5], [100]], groups.max() + 1, axis=1)
    bounds[1, :2] = 0.01
    for target, level, error in zip(targets, common, errors, strict=True):
        if not target.any():
            continue
        left = target - grams @ level
        noise = weighted_noise(error, few.weight, few.action, actions)
        for loading in loadings:
            scale = (loading**2 @ noise)[:, None, None]
            gram = np.tensordot(loading**2, grams, 1) / scale
            seen = np.tensordot(loading, left, 1) / scale
            prior = fit_prior(gram, seen @ values, groups, *bounds * max(error.var(), 1e-20))
            covariance = posterior(gram, prior)
            found = np.tensordot(loading.T, covariance @ seen, 1)
            normal = rng.standard_normal((len(loading), size, _DRAWS))
            draws += np.tensordot(loading.T, np.linalg.cholesky(covariance) @ normal, 1)
            effects += found
            if loading is not loadings[-1]:
                left -= grams @ found
    return effects, draws.transpose(1, 0, 2)
