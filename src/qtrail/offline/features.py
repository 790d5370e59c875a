"""States whose values seldom repeat, as features for a regression.

scikit-learn finds the groups of states that a log treats alike, and those in which the smooth
features fall short. What it finds is kept as plain arrays, so a saved fit needs no pickle and acts
without scikit-learn.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from qtrail.core.arrays import Array, Bools, Floats, Ints
from qtrail.core.errors import QtrailError, require_extra, unknown_name
from qtrail.io.checkpoint.archive import expect

Columns = Mapping[str, Array]

_JOB = "Fitting a log whose states seldom repeat"
_MOST_LABELS = 40  # Of one variable. Rarer ones are not told apart.
_KNOTS = 33
_MOST_CURVED, _MOST_PRODUCTS, _MOST_BUMPS = 24, 45, 96
_ROWS_A_FEATURE = 60
FEWEST_TO_COPY = 300  # Rows, for a close copy of today's rule.
_CLEAR_RULE = 0.9  # The share of the actions' variance that it may leave.
_ROWS_A_SLOPE = 10  # With fewer, a logistic regression would learn the random actions too.
_PRICE_OF_A_SLOPE = 0.1  # In leaves.


class Variable(NamedTuple):
    """How one column is read: by its `labels` if it is text, or else by its `quantiles`."""

    name: str
    labels: Array
    quantiles: Floats
    is_open: bool  # It had missing numbers, or more labels than are told apart.

    @classmethod
    def of(cls, name: str, column: Array) -> Self:
        if column.dtype.kind == "U":
            labels, counts = np.unique(column, return_counts=True)
            common = np.sort(labels[np.argsort(-counts, kind="stable")[:_MOST_LABELS]])
            return cls(name, common, np.zeros(0), len(labels) > _MOST_LABELS)
        known = column[np.isfinite(column)].astype(np.float64)
        quantiles = np.quantile(known if len(known) else 0.0, np.linspace(0, 1, _KNOTS))
        return cls(name, np.zeros(0, str), quantiles, len(known) < len(column))

    def encoded(self, column: Array) -> list[Array]:
        """A flag for each label. A number runs from 0 to 1, and a missing one is the median."""
        if len(self.labels):
            return [column == label for label in self.labels]
        missing, (low, high) = np.isnan(column), self.quantiles[[0, -1]]
        filled = np.where(missing, self.quantiles[_KNOTS // 2], column)
        return [(filled.clip(low, high) - low) / (high - low or 1)] + [missing] * self.is_open

    def checked(self, values: Any) -> Array:
        """What a user gave for this variable, as the log had it."""
        if not len(self.labels) and getattr(getattr(values, "dtype", None), "kind", "O") in "iuf":
            return np.asarray(values, np.float64)
        column = np.asarray(values, object).ravel()
        missing = np.array([_is_missing(each) for each in column], bool)
        if len(self.labels):
            texts = np.where(missing, "", column).astype(str)
            if not self.is_open and (new := ~np.isin(texts, self.labels)).any():
                raise unknown_name(self.name, str(texts[new.argmax()]), self.labels.tolist())
            return texts
        try:
            return np.where(missing, np.nan, column).astype(np.float64)
        except (TypeError, ValueError) as error:
            raise QtrailError(f"{self.name} must be a number: {error}.") from None


def _is_missing(value: Any) -> bool:
    # pandas' own missing value cannot be compared, even with itself.
    return value is None or type(value).__name__ == "NAType" or value != value or value == ""


def encode(variables: list[Variable], columns: Columns, rows: Ints | slice = slice(None)) -> Array:
    """(rows, inputs), in the single precision that scikit-learn's trees compare in."""
    parts = [part for each in variables for part in each.encoded(columns[each.name][rows])]
    return np.array(parts, np.float32).T


class Tree(NamedTuple):
    """A decision tree. A leaf leads to itself, and children come after their parents."""

    feature: Ints
    threshold: Floats
    children: Ints  # (nodes, 2)

    @classmethod
    def grow(
        cls, inputs: Array, targets: Array, held_out: Bools | None, leaves: int, least: int
    ) -> Self:
        """A regression tree, cut back to the splits that help on the rows held out, or on all."""
        trees = require_extra("sklearn.tree", "trees", _JOB)
        every = np.ones(len(inputs), bool)
        grown_on, pruned_on = (every, every) if held_out is None else (~held_out, held_out)
        if not (grown_on.any() and pruned_on.any()):
            return cls(np.zeros(1, int), np.zeros(1), np.zeros((1, 2), int))
        model = trees.DecisionTreeRegressor(
            max_leaf_nodes=leaves, min_samples_leaf=least, random_state=0
        )
        tree = model.fit(inputs[grown_on], targets[grown_on]).tree_
        path, seen = model.decision_path(inputs[pruned_on]).T, targets[pruned_on]
        means = tree.value[:, :, 0]
        count, total = np.asarray(path.sum(axis=1)).ravel(), path @ seen
        loss = count * (means**2).sum(axis=1) - 2 * (means * total).sum(axis=1)
        noise = path @ (seen**2).sum(axis=1) + loss
        # A split must gain more than a useless one would by chance, which is more on its own rows.
        price = (4 if held_out is None else 2) * noise / np.maximum(count, 1)
        children = np.column_stack([tree.children_left, tree.children_right])
        for node in reversed(range(tree.node_count)):
            if children[node, 0] >= 0 and loss[children[node]].sum() + price[node] < loss[node]:
                loss[node] = loss[children[node]].sum() + price[node]
            else:
                children[node] = node
        return cls(np.maximum(tree.feature, 0), tree.threshold.copy(), children)._trimmed()

    @classmethod
    def restore(cls, saved: Mapping[str, Array]) -> Self:
        tree = cls(**saved)
        onward = (tree.children > np.arange(len(tree.children))[:, None]).all(axis=1)
        expect((onward | tree.is_leaf).all(), "a tree of it has a loop")
        return tree

    def _trimmed(self) -> Self:
        reached = np.arange(len(self.feature)) == 0
        for node, children in enumerate(self.children):
            reached[children] |= reached[node]
        number = np.cumsum(reached) - 1
        kept = self.feature[reached], self.threshold[reached], number[self.children[reached]]
        return type(self)(*kept)

    @property
    def is_leaf(self) -> Bools:
        is_leaf: Bools = self.children[:, 0] == np.arange(len(self.children))
        return is_leaf

    def leaves(self, inputs: Array) -> Ints:
        """Each row's leaf, counted from 0."""
        node, is_leaf = np.zeros(len(inputs), np.intp), self.is_leaf
        rows = np.arange(0 if is_leaf[0] else len(inputs))
        while len(rows):
            at = node[rows]
            right = inputs[rows, self.feature[at]] > self.threshold[at]
            node[rows] = self.children[at, right.astype(np.intp)]
            rows = rows[~is_leaf[node[rows]]]
        return (np.cumsum(is_leaf) - 1)[node]

    def indicators(self, inputs: Array) -> Array:
        count = int(self.is_leaf.sum())
        flags: Array = np.eye(count, dtype=np.float32)[self.leaves(inputs)][
            :, : count * (count > 1)
        ]
        return flags


@dataclass(frozen=True)
class Habits:
    """What the log's own policy does: contexts that it treats alike, and its actions in each.

    The tree that finds them also sees a logistic regression's chances, for rules that weigh
    several variables together.
    """

    slopes: Floats  # (inputs + 1, actions)
    tree: Tree
    counts: Ints  # (contexts, actions)

    @classmethod
    def fit(cls, inputs: Array, action: Ints, actions: int, held_out: Bools) -> "Habits":
        taken = np.eye(actions, dtype=np.float32)[action]

        def grown(slopes: Floats, held_out: Bools | None) -> Habits:
            wider = _with_chances(inputs, slopes)
            tree = Tree.grow(wider, taken, held_out, 48, 5)
            context = tree.leaves(wider)
            counts = np.zeros((context.max() + 1, actions), np.int64)
            np.add.at(counts, (context, action), 1)
            return cls(slopes, tree, counts)

        def loss(habits: Habits, rows: Bools | slice = held_out) -> float:
            errors = habits.chances[habits.contexts(inputs[rows])] - taken[rows]
            return float((errors**2).sum() + len(habits.counts))

        slopes = _logistic_slopes(inputs[~held_out], action[~held_out], actions)
        # The regression's chances are left out unless they help, as a plain rule is exact.
        best = min(grown(0 * slopes, held_out), grown(slopes, held_out), key=loss)
        variance = ((taken.mean(axis=0) - taken[held_out]) ** 2).sum()
        if len(action) >= FEWEST_TO_COPY or loss(best) >= _CLEAR_RULE * variance:
            return best
        # So few rows held out can show that there is a rule, but would prune real parts of it.
        if len(action) >= _ROWS_A_SLOPE * inputs.shape[1]:
            slopes = _logistic_slopes(inputs, action, actions)
        return min(
            (grown(each, None) for each in (0 * slopes, slopes)),
            key=lambda x: loss(x, slice(None)) + _PRICE_OF_A_SLOPE * np.count_nonzero(x.slopes),
        )

    def contexts(self, inputs: Array) -> Ints:
        return self.tree.leaves(_with_chances(inputs, self.slopes))

    @property
    def chances(self) -> Floats:
        chances: Floats = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        return chances

    @property
    def usual(self) -> Ints:
        usual: Ints = self.counts.argmax(axis=1)
        return usual


def _logistic_slopes(inputs: Array, action: Ints, actions: int) -> Floats:
    linear = require_extra("sklearn.linear_model", "trees", _JOB)
    slopes = np.zeros((inputs.shape[1] + 1, actions))
    if len(present := np.unique(action)) > 1:
        mean, scale = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 1e-6)
        with warnings.catch_warnings(action="ignore"):  # It need not converge to be of use.
            model = linear.LogisticRegression(C=100, max_iter=60).fit(
                (inputs - mean) / scale, action
            )
        found = np.vstack(
            [(model.coef_ / scale).T, model.intercept_ - model.coef_ @ (mean / scale)]
        )
        slopes[-1] = -1e3
        slopes[:, present] = np.hstack([0 * found, found]) if len(present) == 2 else found
    return slopes


def _with_chances(inputs: Array, slopes: Floats) -> Array:
    if not slopes.any():
        return inputs
    odds = inputs @ slopes[:-1] + slopes[-1]
    odds = np.exp(odds - odds.max(axis=1, keepdims=True))
    return np.hstack([inputs, odds / odds.sum(axis=1, keepdims=True)], dtype=np.float32)


@dataclass(frozen=True)
class Basis:
    """Smooth features, the plainest first: lines, curves, products of two inputs, and bumps.

    They depend on the states alone, so that folds can share them. A longer log gets more.
    """

    mean: Floats
    scale: Floats
    curved: Ints  # The inputs that have more than two values.
    quantiles: Floats  # (curved, knots)
    products: Ints  # (2, products)
    centres: Floats  # (bumps, inputs)
    widths: Floats

    @classmethod
    def fit(cls, inputs: Array) -> Self:
        rng, room = np.random.default_rng(0), len(inputs) // _ROWS_A_FEATURE
        inputs = inputs[rng.permutation(len(inputs))[:20_000]]
        mean, scale = inputs.mean(axis=0), inputs.std(axis=0)
        is_flag = np.isin(inputs, (0, 1)).all(axis=0)
        scale = np.where(is_flag | (scale == 0), 0.5, scale)
        curved = np.flatnonzero(~is_flag)[:_MOST_CURVED]
        quantiles = np.quantile(inputs[:, curved], np.linspace(0, 1, _KNOTS), axis=0).T
        # Numbers are paired first, and then the commonest labels.
        order = np.argsort(np.where(is_flag, -mean * (1 - mean), -1), kind="stable")
        products = order[np.array(np.tril_indices(min(len(order), 12), -1))]
        products = products[:, : min(room, _MOST_PRODUCTS)]
        basis = cls(mean, scale, curved, quantiles, products, np.zeros((0, len(mean))), np.zeros(0))
        some = inputs[:4000]
        places = np.unique(basis._places(basis.lines(some), basis._ranks(some)), axis=0)
        centres = _spread_out(places, min(room // 2, _MOST_BUMPS, len(places)))
        gaps = np.sort(((centres[:, None] - centres) ** 2).sum(axis=2), axis=1)
        widths = 2 * gaps[:, 1:3].mean(axis=1) if len(centres) > 1 else np.ones(len(centres))
        return cls(mean, scale, curved, quantiles, products, centres, widths)

    def lines(self, inputs: Array) -> Array:
        lines: Array = (inputs - self.mean.astype(np.float32)) / self.scale.astype(np.float32)
        return lines

    @staticmethod
    def _places(lines: Array, ranks: Array) -> Array:
        """Halfway between the two, so that neither the bulk nor the tails are squeezed."""
        places: Array = ranks + 0.6 * lines.clip(-5, 5)
        return places

    def _ranks(self, inputs: Array) -> Array:
        """From -1 to 1, by quantile, so that a long tail takes no more room than its rows."""
        ranks = np.array(2 * inputs - 1, order="F")
        for at, quantiles in zip(self.curved, self.quantiles, strict=True):
            knots, which = np.unique(quantiles, return_inverse=True)
            levels = np.bincount(which, np.linspace(-1, 1, _KNOTS)) / np.bincount(which)
            ranks[:, at] = np.interp(inputs[:, at], knots, levels)
        return ranks

    def __call__(self, inputs: Array) -> list[Array]:
        """Blocks of columns, in the order of `groups`."""
        lines = self.lines(inputs)
        ranks, centres = self._ranks(inputs), self.centres.astype(np.float32)
        x = ranks[:, self.curved]
        square = x * x
        legendre = x, 1.5 * square - 0.5, x * (1.25 * square - 0.75)
        places = self._places(lines, ranks)
        bumps = places @ (2 * centres.T) - (centres**2).sum(axis=1)
        bumps -= (places**2).sum(axis=1, keepdims=True)
        bumps /= self.widths.astype(np.float32)
        products = ranks[:, self.products[0]] * ranks[:, self.products[1]]
        return [lines, *legendre, products, np.exp(bumps, out=bumps)]

    def groups(self, owner: Ints) -> Ints:
        """A number for each column, shared by those that should matter about as much.

        `owner` is each input's variable. Each variable's line and curve has a group of its own.
        """
        count = owner.max() + 1
        curves = owner[self.curved]
        rest = [2 * count] * self.products.shape[1] + [2 * count + 1] * len(self.centres)
        return np.concatenate([owner, curves, count + curves, count + curves, rest]).astype(int)


def _spread_out(points: Array, count: int) -> Floats:
    """Points picked one by one, each the likelier the further it is from the others (k-means++)."""
    rng, chosen, gap = np.random.default_rng(0), [], np.ones(len(points))
    for _ in range(count):
        chosen.append(at := rng.choice(len(points), p=gap / gap.sum()))
        distance = ((points - points[at]) ** 2).sum(axis=1, dtype=np.float64)
        gap = distance if len(chosen) == 1 else np.minimum(gap, distance)
    return points[chosen].astype(np.float64)
