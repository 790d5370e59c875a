"""A policy over a state's variables, as plain arrays: what a regression learns from a log."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from qtrail.core.arrays import Array, Floats, Ints
from qtrail.io.tables.episodes import chunks
from qtrail.offline.features import Basis, Habits, Tree, Variable
from qtrail.offline.rollout import RULED_OUT, mixed

BLOCK = 2**14  # States whose features are held at once.
TIE = 1e-9  # The margin of an action that is as common as the usual one.
_ARRAYS = "level", "effects", "draws", "margins", "familiar"


@dataclass(frozen=True)
class Features:
    """From a state's variables to its context and its row of features."""

    variables: list[Variable]
    habits: Habits
    basis: Basis

    def __call__(self, inputs: Array) -> tuple[Array, Ints]:
        context, usual = self.habits.contexts(inputs), self.habits.usual
        flags = np.hstack([np.ones((len(usual), 1)), usual[:, None] == np.unique(usual)])
        return np.hstack([flags.astype(np.float32)[context], *self.basis(inputs)]), context

    @cached_property
    def groups(self) -> Ints:
        sizes = [len(each.labels) or 1 + each.is_open for each in self.variables]
        smooth = self.basis.groups(np.repeat(np.arange(len(sizes)), sizes))
        return np.concatenate([[0], np.ones(len(np.unique(self.habits.usual)), int), smooth + 2])


@dataclass(frozen=True)
class Advisor:
    """Q(s, a) is the log's own value of s, plus how far a's effect exceeds that of its mix."""

    features: Features
    trees: list[Tree]  # Their leaves are further features.
    level: Floats  # (features,)
    effects: Floats  # (features, actions)
    draws: Floats  # (features, actions, draws): samples of the error in `effects`.
    margins: Floats  # (contexts, actions), in standard errors. Infinite where never advised.
    familiar: Array  # Maps the features of a state that the log knows to a length of 1 at most.

    def widen(self, features: Array, inputs: Array) -> Array:
        return np.hstack([features, *(tree.indicators(inputs) for tree in self.trees)])

    def gains(self, wide: Array, other: Ints) -> tuple[Array, Array]:
        """Each action's gain over another, and its standard error."""
        rows = np.arange(len(wide))
        effects = wide @ self.effects.astype(np.float32)
        draws = wide @ self.draws.reshape(len(self.draws), -1).astype(np.float32)
        draws = draws.reshape(*effects.shape, -1)
        draws -= draws[rows, other, None]
        variance = np.einsum("sad,sad->sa", draws, draws) / draws.shape[2]
        return effects - effects[rows, other, None], np.sqrt(variance, dtype=np.float64) + 1e-30

    def scores(self, wide: Array, context: Ints) -> Floats:
        """Each action's gain over the usual one, less its margin."""
        gain, error = self.gains(wide, self.features.habits.usual[context])
        margins, offset = self.margins[context], wide[:, : len(self.familiar)] @ self.familiar
        # Far from the log's states, the regression only guesses and today's rule knows better.
        is_strange = np.einsum("sf,sf->s", offset, offset)[:, None] > 1
        return np.where(is_strange & (margins > TIE), -np.inf, gain - margins * error)

    def actions(self, inputs: Array) -> Ints:
        """The best guess in each state."""
        chosen = np.empty(len(inputs), np.int32)
        for rows, wide, context in self._blocks(inputs):
            chosen[rows] = self.scores(wide, context).argmax(axis=1)
        return chosen

    def chances(self, inputs: Array, rollout: float) -> Floats:
        chances = np.empty((len(inputs), self.effects.shape[1]))
        for rows, wide, context in self._blocks(inputs):
            best = self.scores(wide, context).argmax(axis=1)
            gain, error = self.gains(wide, best)
            logged = self.features.habits.chances[context] * (gain > -RULED_OUT * error)
            chances[rows] = mixed(best, logged, rollout)
        return chances

    def _blocks(self, inputs: Array) -> Iterator[tuple[slice, Array, Ints]]:
        for rows in chunks(len(inputs), BLOCK):
            features, context = self.features(inputs[rows])
            yield rows, self.widen(features, inputs[rows]), context

    def q(self, inputs: Array) -> Floats:
        """Minus infinity for the actions that the log never took in like states."""
        features, context = self.features(inputs)
        wide, chances = self.widen(features, inputs), self.features.habits.chances[context]
        effects = wide @ self.effects
        q = (wide @ self.level - (chances * effects).sum(axis=1))[:, None] + effects
        return np.where(chances > 0, q, -np.inf)

    def describe(self) -> dict[str, Any]:
        """Plain data and arrays from which `restore` makes it again."""
        features, habits = self.features, self.features.habits
        return {
            "variables": [each._asdict() for each in features.variables],
            "habits": vars(habits) | {"tree": habits.tree._asdict()},
            "basis": vars(features.basis),
            "trees": [tree._asdict() for tree in self.trees],
            **{name: getattr(self, name) for name in _ARRAYS},
        }

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Self:
        features = Features(
            [Variable(**each) for each in saved["variables"]],
            Habits(**saved["habits"] | {"tree": Tree.restore(saved["habits"]["tree"])}),
            Basis(**saved["basis"]),
        )
        arrays = (saved[name] for name in _ARRAYS)
        return cls(features, list(map(Tree.restore, saved["trees"])), *arrays)
