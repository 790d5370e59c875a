"""The sparse model of a decision problem: what can follow each state and action."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from qtrail.core.arrays import Array, Bools, Floats, Ints, offsets_of
from qtrail.core.errors import QtrailError
from qtrail.core.machine import require_memory

# Peak use while a model is built, sampled from and solved.
_BYTES_PER_OUTCOME = 100
_BYTES_PER_PAIR = 40
_MOST_ENTRIES = 2**31 - 1
_SUM_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Model:
    """Outcomes grouped by pair, where pair = state * n_actions + action.

    A pair with no outcomes is illegal, and entering a state with no legal action ends the episode.
    Build one with `from_outcomes`, which checks everything that kernels rely on.
    """

    n_states: int
    n_actions: int
    offsets: Ints  # A pair's outcomes are offsets[pair]:offsets[pair + 1].
    next_state: Ints
    probability: Floats
    reward: Floats
    terminated: Bools
    success: Bools | None  # None where the problem does not say what success is.
    start: Floats

    @classmethod
    def from_outcomes(
        cls,
        n_states: int,
        n_actions: int,
        *,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike = 1.0,
        reward: ArrayLike = 0.0,
        terminated: ArrayLike = False,
        success: ArrayLike | None = None,
        start: int | ArrayLike = 0,
    ) -> Self:
        """Build from columns that broadcast together, one element an outcome, in any order.

        `start` is a state, or a probability for each state.
        """
        given = (state, action, next_state, probability, reward, terminated, success)
        try:
            columns = np.broadcast_arrays(*(False if each is None else each for each in given))
        except ValueError as error:
            raise QtrailError(f"The outcomes' columns differ in length: {error}") from None
        require_room(n_states * n_actions, columns[0].size, "This world")
        pair = _indices("state", columns[0], n_states) * n_actions
        pair += _indices("action", columns[1], n_actions)
        chance, pay = (column.astype(np.float64, order="C").ravel() for column in columns[3:5])
        _check_numbers(pair, chance, pay, n_actions)

        kept = _kept(pair, chance)
        totals = np.bincount(pair, chance, n_states * n_actions)
        _check_totals(totals, pair, n_actions)
        pair = pair[kept]
        counts = np.bincount(pair, minlength=n_states * n_actions)
        has_actions = counts.reshape(n_states, n_actions).sum(axis=1) > 0
        following = _indices("next state", columns[2], n_states)[kept].view(np.uint32)
        chance = chance[kept]
        chance /= totals[pair]
        return cls(
            n_states,
            n_actions,
            offsets_of(counts),
            following,
            chance,
            pay[kept],
            columns[5].astype(bool).ravel()[kept] | ~has_actions[following],
            None if success is None else columns[6].astype(bool).ravel()[kept],
            _start_distribution(start, has_actions),
        )

    @cached_property
    def counts(self) -> Ints:
        """The number of outcomes of each pair."""
        return np.diff(self.offsets)

    @cached_property
    def pair(self) -> Ints:
        """The pair that each outcome belongs to."""
        return np.repeat(np.arange(len(self.counts), dtype=np.uint32), self.counts)

    @cached_property
    def legal(self) -> Bools:
        return (self.counts > 0).reshape(self.n_states, self.n_actions)

    @cached_property
    def expected_reward(self) -> Floats:
        return self.expectation(self.reward)

    @cached_property
    def fingerprint(self) -> str:
        """A digest that is equal for models with the same dynamics."""
        digest = hashlib.sha256()
        for column in (self.offsets, self.next_state, self.probability, self.reward):
            digest.update(column.data)
        digest.update(self.terminated.tobytes() + self.start.tobytes())
        return digest.hexdigest()

    def expectation(self, per_outcome: Floats | Bools) -> Floats:
        """The mean of a quantity over each pair's outcomes."""
        weighted = self.probability * per_outcome
        return np.bincount(self.pair, weighted, len(self.counts)).astype(np.float64, copy=False)

    def from_start(self, values: Floats) -> float:
        """The mean of per-state values over the start distribution."""
        starts = np.flatnonzero(self.start)
        with np.errstate(invalid="ignore"):
            return float(np.sum(self.start[starts] * values[starts]))


def require_room(pairs: float, outcomes: float, job: str) -> None:
    """Refuse a model that could not be held, before anything is built."""
    needed = pairs * _BYTES_PER_PAIR + outcomes * _BYTES_PER_OUTCOME
    require_memory(needed, job, "Use a smaller one.")
    if max(pairs, outcomes) > _MOST_ENTRIES:
        raise QtrailError(f"{job} has more than {_MOST_ENTRIES:,} outcomes. Use a smaller one.")


def _indices(name: str, column: Ints, size: int) -> Ints:
    if column.size == 0:
        raise QtrailError("The world has no outcomes.")
    if column.dtype.kind not in "iu" or column.min() < 0 or column.max() >= size:
        raise QtrailError(f"Every {name} must be a whole number from 0 to {size - 1}.")
    return column.astype(np.int32, order="C").ravel()


def _kept(pair: Ints, chance: Floats) -> Ints | slice:
    """The possible outcomes, by pair. Most worlds come that way, and then nothing is copied."""
    if chance.all() and (pair[:-1] <= pair[1:]).all():
        return slice(None)
    possible = np.flatnonzero(chance)
    return possible[np.argsort(pair[possible], kind="stable")]


def _where(pair: int, n_actions: int) -> str:
    return "State {}, action {}".format(*divmod(int(pair), n_actions))


def _check_numbers(pair: Ints, probability: Floats, reward: Floats, n_actions: int) -> None:
    for name, column, valid in (
        ("probability", probability, probability >= 0),
        ("reward", reward, np.isfinite(reward)),
    ):
        if not valid.all():
            bad = valid.argmin()
            raise QtrailError(f"{_where(pair[bad], n_actions)} has the {name} {column[bad]}.")


def _check_totals(totals: Array, pair: Ints, n_actions: int) -> None:
    wrong = (np.abs(totals - 1) > _SUM_TOLERANCE)[pair]
    if wrong.any():
        bad = pair[wrong.argmax()]
        raise QtrailError(
            f"{_where(bad, n_actions)} has probabilities that sum to {totals[bad]:.7g}, not 1."
        )


def _start_distribution(start: int | ArrayLike, has_actions: Bools) -> Floats:
    if np.ndim(start) == 0:
        chances = np.zeros(len(has_actions))
        chances[_indices("start", np.asarray(start), len(chances))] = 1
    else:
        chances = np.array(start, np.float64)
    sums_to_one = abs(chances.sum() - 1) <= _SUM_TOLERANCE
    if chances.shape != has_actions.shape or not sums_to_one or chances.min() < 0:
        raise QtrailError("The start needs one probability for each state, summing to 1.")
    if (stuck := np.flatnonzero((chances > 0) & ~has_actions)).size:
        raise QtrailError(f"The start state {stuck[0]} has no legal action.")
    normalised: Floats = chances / chances.sum()
    return normalised
