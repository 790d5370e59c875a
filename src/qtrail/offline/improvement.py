"""Least-squares policy iteration on the features of a log's states.

An action replaces the usual one only where the log has tried it in like states, and it wins by a
margin. Steps into unfamiliar states are charged for, since the log cannot show what lurks there.
"""

from collections.abc import Iterator

import numpy as np

from qtrail.core.arrays import Array, Bools, Floats, Ints
from qtrail.io.tables.episodes import chunks
from qtrail.offline.advisor import BLOCK, TIE, Advisor, Features
from qtrail.offline.effects import Steps, Sums, fit_effects, loadings_of
from qtrail.offline.features import Tree
from qtrail.offline.least_squares import fixed_point, products, thinned, whitening

FOLDS = 6
FEWEST_TRIES = 3  # In a context, for an action to be advised there.
_FEWEST_TREE_ROWS, _MOST_TREE_ROWS, _LEAVES = 20, 12_000, 12
_SHORT_LOG = 2000
_MOST_PLANNING_ROWS = 8000
# In standard errors, for each factor of e by which an action is the rarer. The margin is least if
# the log's other actions did clearly better than its usual ones, and most if they did worse.
_LEAST_MARGIN, _MARGIN, _MOST_MARGIN = 0.5, 0.65, 0.9
_OFTEN_BEATEN = 0.1  # The share of steps in which the usual action is clearly wrong.
_ENOUGH_DEPARTURES = 500
_PESSIMISM = 3.0  # In standard errors of the next state's value, beyond the median one.
_ROUNDS, _MOST_WORK_TO_REFIT = 3, 3e8


class Improver:
    """Learns advice from all folds of a log, or from all but one.

    The steps are in order of fold and then of action. All are summed once, and a fold's own sums
    are taken off.
    """

    def __init__(
        self,
        steps: Steps,
        features: Features,
        tried: Bools,
        familiar: Array,
        actions: list[str],
        gamma: float,
    ) -> None:
        self.steps, self.features, self.tried, self.gamma = steps, features, tried, gamma
        self.familiar = familiar
        self.n_actions, self.loadings = len(actions), loadings_of(actions)
        self.fold = steps.unit % FOLDS
        # Which trees each advice may use. Those of a long log's half serve the other half's folds.
        if len(self.fold) > _SHORT_LOG:
            plans = [(self.fold % 2 != x, [None, *range(x, FOLDS, 2)]) for x in (0, 1)]
        else:
            plans = [(self.fold != x, [x]) for x in (None, *range(FOLDS))]
        grown = [(tree, users) for rows, users in plans for tree in self._grow(rows)]
        self.trees, self.users = [each[0] for each in grown], [each[1] for each in grown]
        leaves = [int(tree.is_leaf.sum()) for tree in self.trees]
        self.tree_of_leaf = np.repeat(np.arange(len(leaves)), leaves)
        self.total = self._sums(range(FOLDS))

    def learn(self, mode: str, without: int | None) -> Advisor:
        sums, trees, groups = self._evidence(without)
        rows = np.flatnonzero(self.fold != without)
        few = self.steps.take(rows[_some(self.steps.unit[rows], _MOST_PLANNING_ROWS)])
        few, white = few.widened(trees, self.gamma), whitening(sums.gram)

        def settled(target: Floats, pessimism: float) -> Floats:
            pay = np.array([1.0, -pessimism])
            return np.append(fixed_point(white, target[:, :-2], target[:, -2:] @ pay), pay)

        def effects_on(values: Floats) -> tuple[Floats, Floats]:
            parts = few.parts(values, self.gamma)
            return fit_effects(sums, few, parts, values, groups, self.loadings)

        values = settled(sums.target, 0.0)
        errors = few.parts(values, self.gamma).sum(axis=0) - few.here @ values[:-2]
        pessimism = _PESSIMISM * float(errors.std()) * (mode == "cautious")
        target, values = sums.target, settled(sums.target, pessimism)
        first, (effects, draws) = few.here @ values[:-2], effects_on(values)

        def advisor(margins: Floats) -> Advisor:
            level = white @ (white.T @ (sums.target @ settled(target, 0.0)))
            return Advisor(
                self.features, trees, level, (effects @ values).T, draws, margins, self.familiar
            )

        share = len(rows) / len(first)
        margins = self._margins(mode, advisor(np.zeros(0)), few, errors, share)
        grams = dict(_grams_by(few.context, few.here))
        logged = np.tensordot(self.features.habits.chances[list(grams)].T, list(grams.values()), 1)
        for done in range(1, _ROUNDS):
            inaction = sums.target - share * (logged @ effects).sum(axis=0)
            chosen = advisor(margins).scores(few.here, few.context).argmax(axis=1)
            gain = sum(gram @ effects[action] for action, gram in _grams_by(chosen, few.here))
            better = settled(inaction + share * gain, pessimism)
            # Far from the log's own policy, a projected value can run away.
            if np.ptp(few.here @ better[:-2] - first) > 2 * (np.ptp(first) + np.ptp(errors)):
                break
            target, values = inaction + share * gain, better
            # Other variables may matter to these values than to the log's own.
            if done == 1 and self.n_actions * len(groups) ** 3 < _MOST_WORK_TO_REFIT:
                effects, draws = effects_on(values)
        return advisor(margins)

    def _evidence(self, without: int | None) -> tuple[Sums, list[Tree], Ints]:
        """The sums and the trees that owe nothing to this fold, and each feature's group."""
        sums, is_used = self.total, np.array([without in each for each in self.users], bool)
        if without is not None:
            held = self._sums(range(without, without + 1))
            sums = Sums(*(np.subtract(x, y, out=y) for x, y in zip(sums, held, strict=True)))
        groups, leaves = self.features.groups, np.flatnonzero(is_used[self.tree_of_leaf])
        return (
            sums.only(np.append(np.arange(len(groups)), len(groups) + leaves)),
            [tree for tree, used in zip(self.trees, is_used, strict=True) if used],
            np.append(groups, groups.max() + 1 + self.tree_of_leaf[leaves]),
        )

    def _sums(self, folds: range) -> Sums:
        sums = Sums.zeros(len(self.features.groups) + len(self.tree_of_leaf), self.n_actions)
        for fold in folds:
            steps = self.steps.take(slice(*np.searchsorted(self.fold, [fold, fold + 1])))
            for rows in chunks(len(steps.unit), BLOCK):
                sums.add(steps.take(rows).widened(self.trees, self.gamma), self.gamma)
        return sums

    def _grow(self, among: Bools) -> list[Tree]:
        """For each part of the target, a tree of the states in which the actions differ."""
        if len(rows := np.flatnonzero(among)) < _FEWEST_TREE_ROWS:
            return []
        # Rare actions carry most of the evidence, so a long log gives up usual ones first.
        kept, stands_for = thinned(self.steps.weight[rows], _MOST_TREE_ROWS)
        steps = self.steps.take(rows[kept])
        gram, onward, paid = products(steps.here, steps.there, steps.pay[:, 0], stands_for)
        values = np.append(fixed_point(whitening(gram), onward, paid), [1, 0])
        parts, weight = steps.parts(values, self.gamma).T, steps.weight * stands_for
        weighted = steps.here.T * weight
        white = whitening((weighted @ steps.here).astype(np.float64))
        errors = parts - steps.here @ (white @ (white.T @ (weighted @ parts))).astype(np.float32)
        taken = np.eye(self.n_actions)[steps.action] * weight[:, None]
        least, held_out = max(len(errors) // 200, 4), steps.unit // FOLDS % 4 == 0
        trees = (
            Tree.grow(steps.inputs, taken * error[:, None], held_out, _LEAVES, least)
            for error in errors.T
            if error.std() > 1e-4 * np.abs(parts).max()
        )
        return [tree for tree in trees if len(tree.feature) > 1]

    def _margins(
        self, mode: str, advisor: Advisor, few: Steps, errors: Floats, share: float
    ) -> Floats:
        """`errors` are the TD errors of a `few` steps, each of which stands for `share` rows."""
        counts, usual = self.features.habits.counts, self.features.habits.usual
        if mode == "plain":
            return np.where(counts > 0, 0.0, np.inf)
        allowed = self.tried & (counts >= FEWEST_TRIES) & (mode == "cautious")
        departures = errors[few.action != usual[few.context]]
        score = departures.sum() / (np.linalg.norm(departures) or 1)
        margin = np.clip(_MARGIN - score / 4, _LEAST_MARGIN, _MOST_MARGIN)
        # A rule that is clearly wrong in some states earns less trust in the others.
        gain, error = advisor.gains(few.here, usual[few.context])
        margin /= 1 + (allowed[few.context] & (gain > 2 * error)).any(axis=1).mean() / _OFTEN_BEATEN
        # The margin guards against a prior that few rows have fitted, so it shrinks as they grow.
        margin /= np.sqrt(1 + share * len(departures) / _ENOUGH_DEPARTURES)
        most = counts.max(axis=1, keepdims=True)
        # An action that is the rarer only by chance, as in a random log, needs no margin.
        is_rarer = most - counts > 2 * np.sqrt(most + counts)
        rarity = np.where(is_rarer, np.log(most.clip(1) / counts.clip(1)), 0.0)
        margins = np.where(allowed, margin * rarity + TIE, np.inf)
        margins[np.arange(len(counts)), usual] = 0
        return margins


def _grams_by(label: Ints, features: Array) -> Iterator[tuple[int, Array]]:
    for each in np.unique(label):
        own = features[label == each]
        yield each, own.T @ own


def _some(unit: Ints, most: int) -> Ints:
    """The first `most` rows in the units' random order."""
    return (
        np.arange(len(unit)) if len(unit) <= most else np.sort(np.argpartition(unit, most)[:most])
    )
