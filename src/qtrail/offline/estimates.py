"""What a policy is worth, judged from the steps of a log, beside what the log itself did.

The estimate is doubly robust (Kallus and Uehara, 2020): a model's value of the starting states,
corrected by each step's temporal-difference error, weighted by how often the policy would take
that step. Its error is the product of the errors in the values and in the weights.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from qtrail.core.arrays import Array, Bools, Floats, Ints
from qtrail.io.tables.episodes import Log, chunks

FEWEST_UNITS = 20  # With fewer, nothing can be held out and no interval is given.
_ENOUGH_EPISODES, _MOST_UNITS = 40, 2**18
_CHOICE = 0.15  # Of the variance: half of Bonferroni's correction for two, as they are much alike.
_COPY_ERROR = 0.25  # In standard errors of the baseline, part of whose luck is that of the actions.
_CLEAR_GAP = 2.5  # Standard errors.
_ROWS_FOR_A_RANGE = 500_000


class Sample:
    """A log's steps, in units that are held out whole and count as independent.

    A unit is an episode. In a log of few episodes it is a stretch of one, which serves as well
    because the errors of successive steps are uncorrelated. In a log of very many it is several
    episodes, since more units would cost memory and sharpen no interval.
    """

    def __init__(self, log: Log, gamma: float) -> None:
        self.log, self.gamma, self.size = log, gamma, len(log.state)
        begins = log.begins.copy()
        if np.count_nonzero(begins) < _ENOUGH_EPISODES:
            begins[:: min(max(self.size // 200, 1), 1000)] = True
        firsts = np.flatnonzero(begins)
        firsts = firsts[:: len(firsts) // _MOST_UNITS + 1]
        self.units = len(firsts)
        # Numbered at random, so that any range of numbers is a fair sample.
        numbers = np.random.default_rng(0).permutation(self.units).astype(np.int32)
        self.unit = np.repeat(numbers, np.diff(firsts, append=self.size))
        self.usable = log.countable  # The steps whose outcome is known, and that can be counted.

    @property
    def is_tiny(self) -> bool:
        return self.units < FEWEST_UNITS

    def fold(self, folds: int) -> Array:
        return (self.unit % folds).astype(np.int8)

    def some(self, most: int, among: Bools | None = None) -> Ints:
        """About `most` of these rows, or of all, at most, in whole units."""
        among = np.ones(self.size, bool) if among is None else among
        share = most / max(int(np.count_nonzero(among)), 1)
        return np.flatnonzero(among if share >= 1 else among & (self.unit < share * self.units))

    def by_unit(self, rows: Ints, terms: Array) -> Floats:
        return np.bincount(self.unit[rows], terms, self.units).astype(np.float64)

    def targets(self, values: Floats, rows: slice | Ints) -> Floats:
        """Reward plus the discounted value of the next state."""
        log = self.log
        future = np.where(log.ended[rows], 0.0, values[log.next_state[rows]])
        return log.reward[rows] + self.gamma * future

    def errors(self, values: Floats, rows: slice | Ints) -> Floats:
        """Temporal-difference errors."""
        return self.targets(values, rows) - values[self.log.state[rows]]


class Valuation(NamedTuple):
    """A model's view of one policy. Each array has an element for each state."""

    values: Floats
    weights: Floats  # What a step from this state counts for, before its importance ratio.
    unseen_variance: Floats | float = 0.0  # What too few steps hide from their own scatter.
    uncovered: float = 0.0  # The policy's discounted steps in which the log never did as it does.
    steps: float = 1.0  # All its discounted steps.
    # Added to each ratio, so that a state's ratios average 1. Dividing by their mean instead would
    # bias a held-out estimate, since which rows agree with the advice depends on the others' luck.
    shift: Floats | None = None
    missed: Floats | None = None  # For each row, what `weights` miss of the log's exact weights.
    thin: float = 0.0  # The share of its steps in states of which the log shows little.
    stitched: tuple[Ints, Floats] | None = (
        None  # Some rows, and two other opinions on their weights.
    )
    correction: Floats | None = None  # For each unit, what undoes the luck of being fitted to it.
    is_endless: bool = False  # At gamma 1, rewards or costs add up for ever.

    def weight(self, sample: Sample, ratio: Array, rows: slice) -> Floats:
        state, ratio = sample.log.state[rows], ratio[rows]
        if self.shift is not None:
            ratio = ratio + self.shift[state] * sample.usable[rows]
        return (self.weights[state] + (0 if self.missed is None else self.missed[rows])) * ratio


class Interval(NamedTuple):
    """An estimate and the ends of its 95% interval."""

    mean: float
    low: float
    high: float


class Judgement(NamedTuple):
    """A policy beside the log's own behaviour. All figures are rewards."""

    estimate: Interval
    baseline: Interval
    lift: Interval
    coverage: float  # The share of the policy's steps that the log has tried.


class Valuer(Protocol):
    """A way to model a log: a table of counts, or a regression on the states' variables."""

    @property
    def sample(self) -> Sample: ...

    @property
    def chance(self) -> Array:
        """For each row, the chance that the log's own policy gave to its action."""

    @property
    def repeats(self) -> Floats:
        """For each action, the steps that show how far its outcomes scatter."""

    @property
    def bias(self) -> float:
        """The share of a lift that the model's features may get wrong."""

    def valuation(self, ratio: Array, chosen: Ints | None) -> Valuation:
        """Of the policy whose rows have these importance ratios. With no actions, of the log's."""


@dataclass(frozen=True)
class Judge:
    """Estimates the value of policies from one log."""

    valuer: Valuer

    @cached_property
    def own(self) -> Valuation:
        """The valuation of what the log did."""
        return self.valuer.valuation(self.valuer.sample.usable, None)

    @cached_property
    def own_terms(self) -> "_Terms":
        return _corrected(self.valuer.sample, self.own, self.valuer.sample.usable)

    @cached_property
    def widest(self) -> float:
        """How far apart the best and the worst outcomes of a step are."""
        sample = self.valuer.sample
        return float(
            np.ptp(sample.targets(self.own.values, sample.some(_ROWS_FOR_A_RANGE, sample.usable)))
        )

    def trial(self, chosen: Ints, shares: Array | None = None) -> "Trial":
        """`chosen` is the policy's action in each row's state, or -1 for one that no row has.

        A policy that acts at random gives its likeliest, and `shares`: its chance of each row's.
        """
        ratio = self.ratios(chosen == self.valuer.sample.log.action if shares is None else shares)
        valuation = self.valuer.valuation(ratio, chosen)._replace(missed=self.own.missed)
        return Trial(self, ratio, valuation)

    def ratios(self, shares: Array) -> Array:
        """The importance ratios of a policy that has these chances of each row's action."""
        usable = self.valuer.sample.usable
        ratios: Array = np.divide(usable * shares, self.valuer.chance, dtype=np.float32)
        return ratios

    def gains(self, ratio: Array) -> Floats:
        """For each unit, the advantage of a policy's actions in the states that the log visits.

        Their sum is the rate at which the log's value would grow as the policy began to take over.
        It is far better measured than the lift, but is blind to where the policy would lead.
        """
        sample = self.valuer.sample
        totals = np.zeros(sample.units)
        for rows in chunks(sample.size):
            weight = self.own.weight(sample, sample.usable, rows) * (ratio[rows] - 1)
            np.add.at(totals, sample.unit[rows], weight * sample.errors(self.own.values, rows))
        return totals


@dataclass(frozen=True)
class Trial:
    """One policy's steps in a log, with their importance ratios."""

    judge: Judge
    ratio: Array
    valuation: Valuation
    copied: float = (
        0.0  # The share of steps in which it draws from an estimate of the log's chances.
    )

    @cached_property
    def gains(self) -> Floats:
        return self.judge.gains(self.ratio)

    def judgement(self, usual: "Trial | None" = None, is_given: bool = False) -> Judgement:
        """A policy that `is_given` may go where the log never did.

        For cross-fitted advice, `usual` is the trial of the log's usual actions. Each fold's
        departures from them were learned from the other folds, so the folds' errors are not
        independent. That can double their variance, and so it is counted twice. The
        advice is then the better-looking of two policies, which widens the intervals too.
        """
        theirs, ours = self._terms, self.judge.own_terms
        variances = self._unseen_variances()
        variances[2] += (self.copied * _COPY_ERROR) ** 2 * ours.variance
        if usual is not None:
            variances[::2] += min((theirs - usual._terms).variance, (theirs - ours).variance)
            variances[::2] += _CHOICE * (
                variances[::2] + [x.variance for x in (theirs, theirs - ours)]
            )
        unknown = self.judge.valuer.bias * abs(theirs.mean - ours.mean)
        if self.valuation.thin:  # What is gained there could be missed, or made up.
            scale = max(abs(theirs.mean - ours.mean), abs(self.gains.sum()))
            unknown += self.valuation.thin * scale
        if is_given:  # An action that was never tried could be as good or as bad as any.
            unknown += min(self.valuation.uncovered, 1.0) * self.judge.widest
        return Judgement(
            self._interval(theirs, variances[0], unknown),
            self._interval(ours, variances[1]),
            self._interval(theirs - ours, variances[2], unknown),
            1 - self.valuation.uncovered / self.valuation.steps,
        )

    def is_better_than(self, other: "Trial") -> bool:
        change = self._terms - other._terms
        return self._interval(change, change.variance).low > 0

    def shares_of_lift(self, group: Ints, groups: int) -> list[Interval]:
        """What each group of rows adds. By the performance difference lemma, they sum to the lift.

        Each is the log's own advantage of the policy's action, where the policy would take it.
        """
        sample, shares = self.judge.valuer.sample, []
        gain = np.empty(sample.size, np.float32)
        for rows in chunks(sample.size):
            weight = self.valuation.weight(sample, self.ratio, rows)
            weight -= self.valuation.weight(sample, sample.usable, rows)  # It only adds noise.
            gain[rows] = weight * sample.errors(self.judge.own.values, rows)
        for each in range(groups):
            rows_of = np.flatnonzero(group == each)
            totals = sample.by_unit(rows_of, gain[rows_of])
            shares.append(self._interval(_Terms(totals.sum(), totals - totals.mean()), 0.0))
        return shares

    @cached_property
    def _terms(self) -> "_Terms":
        """If the values are right, any weights give the same estimate.

        So a clear gap between two shows that they are wrong where the policy goes. The clearer it
        is, the more the estimate follows the stitched weights, which do not rest on the features.
        """
        sample, values = self.judge.valuer.sample, self.valuation.values
        terms = _corrected(sample, self.valuation, self.ratio)
        if self.valuation.stitched is None:
            return terms
        rows, (alone, led) = self.valuation.stitched
        errors = sample.errors(values, rows)
        gap = _from_starts(sample, values, sample.by_unit(rows, (alone + led) / 2 * errors)) - terms
        # A walk lingers among its own lucky steps, such as a loyal customer's, and values that were
        # fitted to that luck make the other half's look poor. The two biases nearly cancel.
        bias = (alone - led) @ errors / 2
        if (chance := _CLEAR_GAP**2 * gap.variance + bias**2) >= gap.mean**2:
            return terms
        trust = 1 - (chance / gap.mean**2) ** 2
        influence = terms.influence + trust * gap.influence
        return _Terms(terms.mean + trust * gap.mean, influence, abs(gap.mean))

    def _unseen_variances(self) -> Floats:
        """Of the estimate, the baseline and the lift: what the log's own scatter does not show."""
        valuer, theirs, ours = self.judge.valuer, self.valuation, self.judge.own
        sample, variances = valuer.sample, np.zeros(3)
        differs = np.zeros(len(theirs.values), bool)
        for rows in chunks(sample.size):
            state, usable = sample.log.state[rows], sample.usable[rows]
            one, other = (
                theirs.weight(sample, self.ratio, rows),
                ours.weight(sample, sample.usable, rows),
            )
            # One imagined step, as far off as any two are apart, is among each action's repeats.
            surprise = (self.judge.widest**2 / (valuer.repeats + 2))[sample.log.action[rows]]
            variances += [weight**2 @ surprise for weight in (one, other, one - other)]
            differs[state[self.ratio[rows] != usable]] = True
        unseen = theirs.unseen_variance, ours.unseen_variance, theirs.unseen_variance * differs
        total: Floats = variances + [np.sum(each) for each in unseen]
        return total

    def _interval(self, terms: "_Terms", unseen: float, unknown: float = 0.0) -> Interval:
        mean, squares = float(terms.mean), terms.influence**2
        if self.judge.valuer.sample.is_tiny:
            return Interval(mean, -math.inf, math.inf)
        variance = squares.sum() + unseen
        # Student's quantile, for as many units as really carry the variance (Satterthwaite).
        share = (squares @ squares) / variance**2 if variance > 0 else 0.0
        quantile = 1.96 + 2.4 * share + 3 * share**2
        margin = float(quantile * math.sqrt(variance) + unknown + terms.doubt)
        return Interval(mean, mean - margin, mean + margin)


@dataclass(frozen=True)
class _Terms:
    """An estimate, and each unit's part in its error."""

    mean: float
    influence: Floats
    doubt: float = 0.0  # How far off it may be, apart from luck.

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence)

    def __sub__(self, other: "_Terms") -> "_Terms":
        mean, influence = self.mean - other.mean, self.influence - other.influence
        return _Terms(mean, influence, self.doubt + other.doubt)


def _corrected(sample: Sample, valuation: Valuation, ratio: Array) -> _Terms:
    totals = np.zeros(sample.units)
    if valuation.correction is not None:
        totals += valuation.correction
    for rows in chunks(sample.size):
        weight = valuation.weight(sample, ratio, rows)
        np.add.at(totals, sample.unit[rows], weight * sample.errors(valuation.values, rows))
    return _from_starts(sample, valuation.values, totals)


def _from_starts(sample: Sample, values: Floats, totals: Floats) -> _Terms:
    """The value of the starting states, plus the units' weighted errors."""
    first = values[sample.log.starts]
    mean = first.mean() + totals.sum()
    if len(first) == len(units := sample.unit[sample.log.begins]):
        np.add.at(totals, units, (first - first.mean()) / len(first))
    return _Terms(mean, totals - totals.mean())
