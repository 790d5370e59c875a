"""Advice for states that repeat, from the counts of what followed each state and action.

An action's mean outcome is shrunk toward what the other actions, here and in like states, lead one
to expect (empirical Bayes). It replaces the usual action only if it then wins by a margin.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from qtrail.core.arrays import Array, Floats, Ints
from qtrail.io.tables.episodes import chunks
from qtrail.io.tables.estimated import Seen, model_of
from qtrail.offline.chains import CountedChain
from qtrail.offline.estimates import Sample, Valuation
from qtrail.offline.rollout import RULED_OUT, mixed
from qtrail.offline.shrinkage import fit_prior, inverse, state_noise
from qtrail.solvers.optimal import solve_optimal

# In standard errors, for each factor of e by which an action is rarer than the usual one. Where
# rare actions clearly differ from usual ones, luck among them costs more, so the margin is wider.
_MARGIN, _EXTRA_MARGIN = 0.2, 0.25
_RARE = 0.02  # Of a state's rows.
_THIN = 5  # Rows of the policy's own in a state.
_MANY_OUTCOMES = 100_000
_ENDLESS = 1e6  # Steps' worth of reward.
_FEWEST_IN_A_CELL = 10
_ROUNDS, _TUNING_ROUNDS = 20, 3


class Weights(NamedTuple):
    """Sums over rows, each of which has a weight: two for each outcome, and two for each pair."""

    total: Floats
    reward: Floats
    squared: Floats
    reward_squared: Floats


class CountedPolicy(NamedTuple):
    """A policy with its estimates. Actions that it may not take have the score minus infinity."""

    policy: Ints
    v: Floats
    q: Floats
    scores: Floats  # `q` less each action's margin.
    logged: Floats | None = None  # The log's chances of the actions that are not ruled out.


class Counts:
    """A log as the counts of its distinct outcomes."""

    folds, misfit, bias = 10, 0.0, 0.0

    def __init__(self, sample: Sample) -> None:
        log = sample.log
        self.sample, self.shape = sample, (log.states.size, log.actions.size)
        self.seen = seen = Seen.of(log)
        self.by_pair, self.pair, self.state = seen.by_pair, seen.pair, seen.state
        self.next_state = np.where(seen.ended, self.shape[0], seen.next_state)
        rows = sum(
            np.bincount(seen.of_row[x], minlength=len(seen.pair)) for x in chunks(sample.size)
        )
        self.counts = seen.by_pair(np.asarray(rows)).astype(np.int64)
        self.usual = np.where(self.counts.any(axis=1), self.counts.argmax(axis=1), -1).astype(
            np.int32
        )
        self._mean_reward = float(log.reward.mean())  # Taken off before squaring, for precision.
        if len(self.pair) > _MANY_OUTCOMES:
            self.folds = 5

    @cached_property
    def chance(self) -> Array:
        log = self.sample.log
        if log.propensity is not None:
            return log.propensity
        return self.shares[log.state, log.action]

    @cached_property
    def shares(self) -> Array:
        return (self.counts * inverse(self.counts.sum(axis=1, keepdims=True))).astype(np.float32)

    def weights(self, weight: Array, rows: Ints | None = None) -> Weights:
        """`weight` has an element for each row of the log. Only `rows` are counted, if given."""
        sums = Weights(*np.zeros((2, len(self.pair))), *np.zeros((2, *self.shape)))
        for part in chunks(self.sample.size if rows is None else len(rows)):
            at = part if rows is None else rows[part]
            at = np.flatnonzero(weight[at]) + part.start if rows is None else at
            outcome, each = self.seen.of_row[at], weight[at].astype(np.float64)
            reward, pair = self.sample.log.reward[at] - self._mean_reward, self.pair[outcome]
            terms = each, each * reward, each**2, each * reward**2
            for total, place, term in zip(sums, (outcome, outcome, pair, pair), terms, strict=True):
                np.add.at(total.ravel(), place, term)
        return sums

    @cached_property
    def plain(self) -> Weights:
        return self.weights(self.sample.usable)

    @cached_property
    def tries(self) -> Floats:
        return self.by_pair(self.plain.total)

    def effective_tries(self, weights: Weights) -> Floats:
        tries: Floats = self.by_pair(weights.total) ** 2 * inverse(weights.squared)
        return tries

    @cached_property
    def is_deterministic(self) -> bool:
        """Whether each action, in each state, always had the same result."""
        if self.by_pair(self.plain.total > 0).max() > 1:
            return False
        log, rows = self.sample.log, self.sample.usable
        return bool((self._last_rewards[self.seen.of_row[rows]] == log.reward[rows]).all())

    @cached_property
    def _last_rewards(self) -> Floats:
        rewards, rows = np.zeros(len(self.pair)), self.sample.usable
        rewards[self.seen.of_row[rows]] = self.sample.log.reward[rows]
        return rewards

    def moments(self, weights: Weights, values: Floats) -> tuple[Floats, Floats]:
        """For each pair, the mean and the variance of reward + gamma * V(next)."""
        middle = float(np.median(values)) * self.sample.gamma  # Taken off, like the mean reward.
        future = (self.sample.gamma * np.append(values, 0.0) - middle)[self.next_state]
        total, term = np.maximum(self.by_pair(weights.total), 1e-300), weights.total * future
        term += weights.reward
        mean = self.by_pair(term) / total
        term += weights.reward
        term *= future
        variance = (weights.reward_squared + self.by_pair(term)) / total - mean**2
        return mean + self._mean_reward + middle, np.maximum(variance, 0)

    def chain(
        self, parts: list[tuple[Weights, Floats]], visits: Floats
    ) -> tuple[CountedChain, Floats]:
        """A Markov chain and its rewards. Each part is weights, and a factor for each pair."""
        chance, reward = np.zeros(len(self.pair)), np.zeros(self.shape[0])
        for weights, factor in parts:
            factor = np.broadcast_to(factor, self.shape)
            chance += weights.total * factor.ravel()[self.pair]
            paid = self.by_pair(weights.reward) + self._mean_reward * self.by_pair(weights.total)
            reward += (factor * paid).sum(axis=1)
        chance[self.seen.ended] = 0
        return CountedChain(
            self.state, self.seen.next_state, chance, self.sample.gamma, visits
        ), reward

    @cached_property
    def repeats(self) -> Floats:
        repeats: Floats = np.maximum(self.tries - 1, 0).sum(axis=0)
        # Where a log shows some scatter, that speaks for its rare actions too.
        return repeats if self.is_deterministic else np.full_like(repeats, repeats.sum())

    def valuation(self, ratio: Array, chosen: Ints | None) -> Valuation:
        """The chain of the policy's own rows, with one row's worth of the log's in each state.

        Without that row, a state whose only step happened to stay put would never be left.
        """
        plain = self.plain
        own = plain if chosen is None else self.weights(ratio)
        total, visits = self.by_pair(own.total).sum(axis=1), self.tries.sum(axis=1)
        rows = total**2 * inverse(own.squared.sum(axis=1))

        def mixed(trust: Floats) -> tuple[CountedChain, Floats]:
            factors = (trust * inverse(total))[:, None], ((1 - trust) * inverse(visits))[:, None]
            chain, reward = self.chain(list(zip((own, plain), factors, strict=True)), visits)
            return chain, chain.values(reward)

        chain, values = mixed(np.sign(rows) if self.is_deterministic else rows / (rows + 1))
        is_endless = False
        if self.sample.gamma == 1:  # That row also hides a loop that is never left.
            sure = mixed(1.0 * (rows >= (1 if self.is_deterministic else _FEWEST_IN_A_CELL)))[1]
            most = _ENDLESS * np.abs(self.sample.log.reward).max()
            is_endless = bool(np.abs(sure[self.sample.log.starts]).max() > most)
        starts = np.bincount(self.sample.log.starts, minlength=len(values))
        occupancy = chain.occupancy(starts / starts.sum())
        _, variance = self.moments(plain, values)
        noise = state_noise(self.tries, variance)
        return Valuation(
            values,
            occupancy * inverse(visits),
            occupancy**2 * noise / np.maximum(rows, 1) ** 2,
            float(occupancy[rows == 0].sum()),
            float(occupancy.sum()),
            None if chosen is None else 1 - total * inverse(visits),
            thin=0.0
            if self.is_deterministic
            else float(occupancy @ (rows < _THIN) / occupancy.sum()),
            is_endless=is_endless,
        )

    def learn(self, mode: str, without: int | None = None) -> CountedPolicy:
        """The advice of the mode "cautious", "plain" or "usual", from all folds or all but one."""
        weights = self._all_folds
        if without is not None:
            held = self.weights(self._weight, np.flatnonzero(self._fold == without))
            for whole, part in zip(weights, held, strict=True):
                np.subtract(whole, part, out=part)
            # Rounding must not leave a trace of an outcome that only this fold has.
            held.total[held.total <= 1e-9 * weights.total] = 0
            weights = held
        if mode == "cautious":
            return _cautious_table(self, weights)
        if mode == "usual":
            v, q = self.plain_values(self.usual)
            scores = np.where(np.arange(self.shape[1]) == self.usual[:, None], 0.0, -np.inf)
            return CountedPolicy(self.usual, v, q, scores)
        reward = weights.reward * inverse(weights.total) + self._mean_reward
        if self.is_deterministic:  # Taking off the mean has rounded them.
            reward = self._last_rewards
        gamma = self.sample.gamma
        best = solve_optimal(model_of(self.seen.outcomes(weights.total, reward, gamma)), gamma)
        return CountedPolicy(best.policy, best.v, best.q, best.q)

    @cached_property
    def _fold(self) -> Array:
        return self.sample.fold(self.folds)

    @cached_property
    def _weight(self) -> Array:
        """Logged propensities undo whatever the log's own policy knew beyond the state."""
        log, usable = self.sample.log, self.sample.usable
        if log.propensity is None:
            return usable
        return usable / log.propensity * self.shares[log.state, log.action]

    @cached_property
    def _all_folds(self) -> Weights:
        return self.plain if self.sample.log.propensity is None else self.weights(self._weight)

    def scores(self, table: CountedPolicy, states: Ints) -> Floats:
        return table.scores[states]

    def expected_gain(self, table: CountedPolicy, own: Valuation) -> tuple[float, float]:
        """What a policy should gain in the log's own states, by the prior, and its standard error.

        Over many states, luck evens out. Held-out steps are too noisy to show that.
        """
        tries, (mean, variance) = (
            self.effective_tries(self._all_folds),
            self.moments(self._all_folds, own.values),
        )
        usual, actions = tries.argmax(axis=1), np.arange(self.shape[1])
        prior = fit_prior(tries, mean, variance, usual, to_judge=True)
        taken = (actions == table.policy[:, None]) * self.tries.sum(axis=1, keepdims=True)
        exposure = own.weights[:, None] * (taken - self.tries)
        departing = (exposure * prior.noise * (1 - prior.trust))[actions != usual[:, None]].sum()
        variance = (exposure**2 * prior.variance).sum() + (departing * prior.departure_error) ** 2
        return float((exposure * prior.shrunk(mean)).sum()), float(np.sqrt(variance))

    def chances(self, table: CountedPolicy, states: Ints, rollout: float) -> Floats:
        logged = self.shares.astype(np.float64) if table.logged is None else table.logged
        return mixed(self.actions(table, states), logged[states], rollout)

    def actions(self, table: CountedPolicy, states: Ints) -> Ints:
        return np.where(table.policy < 0, self.usual, table.policy).astype(np.int32)[states]

    def _following(self, policy: Ints) -> tuple[CountedChain, Floats]:
        chosen = np.arange(self.shape[1]) == policy[:, None]
        visits = (chosen * self.tries).sum(axis=1)
        return self.chain([(self.plain, chosen * inverse(self.tries))], visits)

    def plain_values(self, policy: Ints) -> tuple[Floats, Floats]:
        """The values of a policy's states and of all pairs, with nothing shrunk."""
        chain, reward = self._following(policy)
        values = chain.values(reward)
        return values, np.where(self.tries > 0, self.moments(self.plain, values)[0], -np.inf)

    def standard_errors(self, policy: Ints, values: Floats) -> Floats:
        """Of each state's value: each step's sampling error, carried along the policy's routes.

        One imagined visit lands as far off as any two in the log are apart. Without it, an action
        that was tried once would look certain.
        """
        sample, states = self.sample, np.arange(len(policy))
        values = np.where(np.isfinite(values), values, 0.0)
        variance, tries = self.moments(self.plain, values)[1], np.maximum(self.tries, 1)
        rows = sample.some(10**6, sample.usable)
        step = np.sqrt((variance + np.ptp(sample.targets(values, rows)) ** 2 / tries) / tries)
        errors = self._following(policy)[0].errors(np.where(policy >= 0, step[states, policy], 0))
        if sample.gamma == 1:
            return errors
        # However thin the log, no value lies further off than its rewards could add up to.
        capped: Floats = np.minimum(
            errors, np.ptp(np.append(sample.log.reward[rows], 0)) / (1 - sample.gamma)
        )
        return capped

    @property
    def is_varied(self) -> bool:
        return bool((np.count_nonzero(self.counts, axis=1) > 1).any())

    def unexplained(self, columns: Floats, rows: Ints, by_action: bool) -> Floats:
        """Less their means in each state, or each pair. Rows in a thin one become 0."""
        log = self.sample.log
        cell = log.state[rows].astype(np.int64) * self.shape[1] + log.action[rows] * by_action
        _, cell, size = np.unique(cell, return_inverse=True, return_counts=True)
        means = np.array([np.bincount(cell, each) / size for each in columns.T]).T
        return (columns - means[cell]) * (size >= _FEWEST_IN_A_CELL)[cell, None]


def _cautious_table(counts: Counts, weights: Weights) -> CountedPolicy:
    """Policy iteration on the shrunk model, from the log's own policy."""
    total, tries = counts.by_pair(weights.total), counts.effective_tries(weights)
    tried, states = tries > 0.5, np.arange(len(total))
    is_known = np.append(tried.any(axis=1), True)
    usual = tries.argmax(axis=1)
    rarity = np.log(np.maximum(tries.max(axis=1, keepdims=True), 1) / np.maximum(tries, 1))
    allowed = tried & (rarity < 1e-9)
    allowed |= tried & (counts.by_pair(weights.total * is_known[counts.next_state]) > 0)

    def values_of(mix: Floats, bonus: Floats | float, guess: Floats | None) -> Floats:
        chain, reward = counts.chain([(weights, mix * inverse(total))], tries.sum(axis=1))
        return chain.values(reward + bonus, guess)

    values = values_of(tries * inverse(tries.sum(axis=1, keepdims=True)), 0.0, None)
    policy = np.full(len(total), -1)
    for done in range(_ROUNDS):
        # An unexplored state is as bad as the worst that is known.
        mean, variance = counts.moments(weights, np.where(is_known[:-1], values, values.min()))
        if done < _TUNING_ROUNDS:
            prior = fit_prior(tries, mean, variance, usual)
            offset, trust, error, level_share = *prior[:3], prior.level_share
            score = abs(prior.departure) / prior.departure_error
            errors = _MARGIN + _EXTRA_MARGIN * np.clip(score / 2 - 1, 0, 1)
            margin = errors * rarity * np.sqrt(error + error[states, usual][:, None])
        q = np.where(tried, prior.shrunk(mean), -np.inf)
        scores = np.where(allowed, q - margin, -np.inf)
        best = scores.argmax(axis=1)
        if done > 0:
            held = scores[states, policy]
            best = np.where(held >= scores[states, best] - 1e-9 * np.abs(values), policy, best)
            if (best == policy).all():
                break
        policy, own = best, trust[states, best]
        mix = level_share * (1 - own[:, None])
        bonus = (1 - own) * (offset[states, best] - (level_share * offset).sum(axis=1))
        mix[states, best] += own
        values = values_of(mix, np.where(is_known[:-1], bonus, 0.0), values)
    blur = state_noise(tries, variance)[:, None] * inverse(tries)
    behind = mean[states, policy, None] - mean
    is_open = allowed & (behind <= RULED_OUT * np.sqrt(blur + blur[states, policy, None]))
    is_open &= (tries > 2.5) | (counts.shares > _RARE)  # One lucky try is no habit of the log's.
    logged = counts.shares * is_open.astype(np.float64)
    return CountedPolicy(np.where(is_known[:-1], policy, -1), values, q, scores, logged)
