"""A log whose states seldom repeat, as features for the regressions that advise and judge."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from qtrail.core.arrays import Array, Bools, Floats, Ints
from qtrail.io.tables.episodes import chunks, places_in_episodes
from qtrail.offline.advisor import BLOCK, Advisor, Features
from qtrail.offline.effects import Steps
from qtrail.offline.estimates import Sample, Valuation
from qtrail.offline.features import Basis, Columns, Habits, Variable, encode
from qtrail.offline.improvement import FEWEST_TRIES, FOLDS, Improver
from qtrail.offline.least_squares import thinned, whitening
from qtrail.offline.linear_values import LinearValues
from qtrail.offline.stitching import Walk

_MOST_ROWS = 250_000  # That a regression is fitted to. All rows judge it.
_MOST_SUPPORT_ROWS, _MOST_HABIT_ROWS = 40_000, 20_000
_COMMON = 0.03  # An action with this share of a context's rows has been tried there.
_EDGE = 0.25  # In standard deviations of each variable.
_THIN, _STRANGE = 1 / 20, 1 / 4  # Leverages: a state is as good as seen 20 times, or 4.
_FEWEST_STITCHED, _MOST_STITCHED = 50, 6000  # Rows in each half.
_MOST_STITCHED_INPUTS = 12  # With more, no neighbour is near, and each is slow to find.
_LEAST_CHANCE = 0.005


class _Route(NamedTuple):
    """The exact weights of the log's own policy, which are gamma ** step along each episode."""

    weight: Floats
    features: Floats  # The part of the starting states' features that they account for.
    trust: float  # They rest on an episode's first steps, so they would waste a long one.


class FeatureModel:
    """A log, and the features of as many of its steps as a regression needs."""

    folds, misfit, bias, is_deterministic = FOLDS, 0.04, 0.08, False

    def __init__(self, sample: Sample, columns: Columns) -> None:
        log, self.sample = sample.log, sample
        variables = [Variable.of(name, column) for name, column in columns.items()]
        self.inputs = encode(variables, columns)  # A row for each state.
        self.n_actions = log.actions.size
        rows = sample.some(_MOST_HABIT_ROWS)
        seen = self.inputs[log.state[rows]]
        habits = Habits.fit(seen, log.action[rows], self.n_actions, sample.unit[rows] % 3 == 0)
        self.context = habits.contexts(self.inputs)
        counts = np.zeros_like(habits.counts)
        np.add.at(counts, (self.context[log.state], log.action), 1)
        self.habits = habits = Habits(habits.slopes, habits.tree, counts)
        self.usual = habits.usual.astype(np.int32)[self.context]
        self.tried, self.is_varied = self._support(sample.some(_MOST_SUPPORT_ROWS))
        self.features = Features(variables, habits, Basis.fit(seen))
        seen_chance = habits.chances[self.context[log.state], log.action].clip(_LEAST_CHANCE)
        self.chance: Floats = seen_chance if log.propensity is None else log.propensity
        self.repeats = np.full(self.n_actions, float(sample.size))
        # In order of fold and action, so that each one's rows lie together.
        rows = sample.some(_MOST_ROWS, sample.usable)
        self.rows = rows = rows[np.lexsort((log.action[rows], sample.unit[rows] % FOLDS))]
        self._known: Array | None = None
        if len(self.inputs) <= _MOST_ROWS:
            self._known = self.features_of(slice(None))
        self.here = self.features_of(log.state[rows])
        self.there = self.features_of(log.next_state[rows])
        self.there *= np.where(log.ended[rows], 0, sample.gamma).astype(np.float32)[:, None]

    def features_of(self, states: Ints | slice) -> Array:
        if self._known is not None:
            return self._known[states]
        inputs = self.inputs[states]
        features = np.empty((len(inputs), len(self.features.groups)), np.float32)
        for rows in chunks(len(inputs), BLOCK):
            features[rows] = self.features(inputs[rows])[0]
        return features

    def valuation(self, ratio: Array, chosen: Ints | None) -> Valuation:
        log, usable = self.sample.log, self.sample.usable
        solution, correction = self._linear.own, None
        share = len(self.rows) / int(np.count_nonzero(usable))
        if chosen is not None and ratio[self.rows].any():
            solution, change = self._linear.following(ratio[self.rows].astype(np.float32))
            if not self.sample.is_tiny:
                correction = self.sample.by_unit(self.rows, share * change)
        parts = np.column_stack([solution.values, share * solution.weights]).astype(np.float32)
        found = np.empty((parts.shape[1], len(self.inputs)))
        for rows in chunks(len(self.inputs), BLOCK):
            found[:, rows] = (self.features_of(rows) @ parts).T
        values, weights = found[:2]
        visits = np.maximum(weights[log.state], 0) * usable
        if chosen is None:
            route = self._route
            missed = route and route.trust * (route.weight - found[2, log.state])
            return Valuation(values, weights, steps=float(visits.sum()), missed=missed)
        untried = (chosen < 0) | ~self.tried[self.context[log.state], chosen]
        taken, (following, median) = visits[self.rows] * ratio[self.rows], self._linear.leverages
        thin = taken @ (following > max(_THIN, 2 * median)) / (taken.sum() or 1)
        return Valuation(
            *(values, weights, 0.0, float(visits @ untried), float(visits.sum()) or 1.0),
            thin=min(2 * float(thin), 1.0),  # The weights understate what lies at the log's edge.
            stitched=self._stitched(ratio),
            correction=correction,
        )

    def _stitched(self, ratio: Array) -> tuple[Ints, Floats] | None:
        """Some of the policy's rows, and their visits by their own half's walk and the other's."""
        if self.inputs.shape[1] > _MOST_STITCHED_INPUTS:
            return None
        log, own, halves, walks = self.sample.log, self.rows[ratio[self.rows] > 0], [], []

        def places(states: Ints) -> Array:
            return self.features.basis.lines(self.inputs[states])

        for half in (0, 1):
            rows = own[self.sample.unit[own] % 2 == half]
            if len(rows) < _FEWEST_STITCHED or log.ended[rows].all():
                return None
            kept, stands_for = thinned(ratio[rows], _MOST_STITCHED)
            halves.append(rows := rows[kept])
            ends = places(log.state[rows]), places(log.next_state[rows])
            walks.append(
                Walk(*ends, self.sample.gamma * ~log.ended[rows], ratio[rows] * stands_for)
            )
        starts = places(log.starts[:: len(log.starts) // _MOST_STITCHED + 1])
        alone = [walk.visits(starts) for walk in walks]
        led = [walks[x].visits_after(walks[1 - x], alone[1 - x], starts) for x in (0, 1)]
        return np.concatenate(halves), np.array([np.concatenate(alone), np.concatenate(led)]) / 2

    @cached_property
    def _linear(self) -> LinearValues:
        log, route = self.sample.log, self._route
        first = self.features_of(log.starts[:: len(log.starts) // 50_000 + 1])
        starts = [first.mean(axis=0, dtype=np.float64), *([route.features] if route else [])]
        return LinearValues(
            *(self.here, self.there, log.reward[self.rows], self.sample.unit[self.rows] % FOLDS),
            *(self.features.groups, np.column_stack(starts)),
        )

    @cached_property
    def _route(self) -> _Route | None:
        """How far the features miss these weights corrects every policy's."""
        log, sample = self.sample.log, self.sample
        if len(log.starts) != np.count_nonzero(log.begins) or len(log.starts) < 40:
            return None
        step = places_in_episodes(log.begins)
        breaks = np.cumsum(~(log.begins | (log.follows & np.roll(sample.usable, 1))))
        is_whole = breaks == breaks[np.arange(sample.size) - step]
        weight = sample.gamma**step * is_whole * sample.usable / len(log.starts)
        rows = self.rows
        share = weight[rows].astype(np.float32)
        covered = (share @ self.here - share @ self.there) * (
            np.count_nonzero(sample.usable) / len(rows)
        )
        useful = weight.sum() ** 2 / max(weight @ weight, 1e-300)
        return _Route(weight, covered.astype(np.float64), min(1.0, 3 * useful / sample.size))

    def _support(self, rows: Ints) -> tuple[Bools, bool]:
        """The actions that each context has really tried, and whether the log varied any.

        A tree misplaces the edges of a fixed rule a little, which looks like variation. So a rare
        action counts only if it was also taken well inside the usual one's region.
        """
        log, habits, rng = self.sample.log, self.habits, np.random.default_rng(0)
        state, action = log.state[rows], log.action[rows]
        inputs, usual = self.inputs[state], self.usual[state]
        reach = _EDGE * inputs.std(axis=0) * ~np.isin(inputs, (0, 1)).all(axis=0)
        inside = np.ones(len(rows), bool)
        for _ in range(4):
            shift = (reach * rng.choice([-1, 1], inputs.shape)).astype(np.float32)
            for moved in (inputs + shift, inputs - shift):
                inside &= habits.usual[habits.contexts(moved)] == usual
        within = np.zeros_like(habits.counts)
        np.add.at(within, (self.context[state[inside]], action[inside]), 1)
        is_common = habits.chances >= _COMMON
        tried = is_common | ((within > 0) & (habits.counts >= FEWEST_TRIES))
        other = action != usual
        departures = np.count_nonzero(other & inside)
        is_varied = departures >= max(FEWEST_TRIES, 0.002 * inside.sum()) or other.mean() > 0.15
        return tried, bool(is_varied)

    def scores(self, advisor: Advisor, states: Ints) -> Floats:
        inputs = self.inputs[states]
        features, context = self.features(inputs)
        return advisor.scores(advisor.widen(features, inputs), context)

    def chances(self, advisor: Advisor, states: Ints, rollout: float) -> Floats:
        return advisor.chances(self.inputs[states], rollout)

    def actions(self, advisor: Advisor, states: Ints) -> Ints:
        return advisor.actions(self.inputs[states])

    def unexplained(self, columns: Floats, rows: Ints, by_action: bool) -> Floats:
        """Less what the features predict of them, for each action apart if that is asked."""
        log, left = self.sample.log, np.zeros(columns.shape)
        state, action = log.state[rows], log.action[rows] * by_action
        for each in np.unique(action):
            at = np.flatnonzero(action == each)
            contexts = np.eye(len(self.habits.counts))[self.context[state[at]]]
            features = np.hstack([self.features_of(state[at]), contexts])
            if len(at) > 3 * features.shape[1]:
                white = whitening(features.T @ features)
                left[at] = columns[at] - features @ (white @ (white.T @ (features.T @ columns[at])))
        return left

    @cached_property
    def _improver(self) -> Improver:
        log, rows = self.sample.log, self.rows
        state, ended = log.state[rows], log.ended[rows]
        following, median = self._linear.leverages
        unfamiliar = self.sample.gamma * np.maximum(np.sqrt(following) - np.sqrt(median), 0)
        steps = Steps(
            *(self.inputs[state], self.inputs[log.next_state[rows]], self.here, self.there),
            np.column_stack([log.reward[rows], unfamiliar]),
            *(log.action[rows], ended, self.context[state]),
            weight=(1 / self.chance[rows]).astype(np.float32),
            unit=self.sample.unit[rows],
        )
        familiar = self._linear.white / np.float32(np.sqrt(max(_STRANGE, 5 * median)))
        names = [log.actions.name(each) for each in range(self.n_actions)]
        return Improver(steps, self.features, self.tried, familiar, names, self.sample.gamma)

    def learn(self, mode: str, without: int | None = None) -> Advisor:
        """The advice of the mode "cautious", "plain" or "usual", from all folds or all but one."""
        return self._improver.learn(mode, without)
