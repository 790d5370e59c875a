"""How far to go from what a log did toward the best guess at a better policy.

No fixed action is safe on a thin log: its usual actions may be worse than its random ones. So the
best guess gets only as large a share of the steps as the evidence bears, and the rest go on as the
log did, as in conservative policy iteration.
"""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np

from qtrail.core.arrays import Array, Floats, Ints
from qtrail.offline.estimates import Judgement, Trial

# Of the baseline. Half of 1% is left for the error in the log's copied chances.
_TOLERATED_LOSS = 0.005
RULED_OUT = 3.0  # An action this many standard errors behind the best guess is no longer drawn.
_SHARES = np.linspace(1, 0, 11).round(1)


def mixed(best: Ints, logged: Floats, rollout: float) -> Floats:
    """Each action's chance. `logged` are the log's own, with 0 for an action that is ruled out."""
    chances = (1 - rollout) * logged
    chances[np.arange(len(best)), best] = 0
    chances[np.arange(len(best)), best] = 1 - chances.sum(axis=1)
    return chances


def drawn(chances: Floats, luck: Floats) -> Ints:
    """An action for each row, by a number from 0 to 1. A row with no chances gets -1."""
    ladder = chances.cumsum(axis=1)
    return np.where(ladder[:, -1] > 0, (ladder <= luck[:, None] * ladder[:, -1:]).sum(axis=1), -1)


def luck_of(inputs: Array) -> Floats:
    """A number from 0 to 1 for each row, which is as good as random but depends on it alone."""
    digests = (blake2b(row.tobytes(), digest_size=4).digest() for row in inputs)
    luck: Floats = np.frombuffer(b"".join(digests), "<u4") / 2**32
    return luck


@dataclass(frozen=True)
class Candidate:
    """A policy's held-out trial, and what the log says of it."""

    trial: Trial
    judgement: Judgement
    expected: tuple[float, float] = 0.0, np.inf  # A model's own gain, and its standard error.

    @property
    def is_safe(self) -> bool:
        lows = self.judgement.lift.low, _least(self.trial.gains) - self._drift, self._least_expected
        return max(lows) >= self._floor

    def beats(self, other: Self) -> bool:
        """Whether the log gives any sign that it is the better of the two."""
        ours, theirs = self.trial, other.trial
        if theirs.is_better_than(ours):
            return False
        errors = 0 if self._least_expected > 0 else 1.5
        return _least(ours.gains - theirs.gains, errors) > 0 or ours.is_better_than(theirs)

    def safe_rollout(self, fallback: Array) -> float:
        """The largest share that is safe, or else the one that risks least.

        `fallback` is each row's chance of its own action at a share of 0.
        """
        rest = self.trial.judge.gains(self.trial.judge.ratios(fallback))
        gains = (share * self.trial.gains + (1 - share) * rest for share in _SHARES)
        lows = np.array(list(map(_least, gains))) - _SHARES**2 * self._drift
        return float(_SHARES[np.minimum(lows, self._floor).argmax()])

    @property
    def _floor(self) -> float:
        return -_TOLERATED_LOSS * abs(self.judgement.baseline.mean)

    @property
    def _least_expected(self) -> float:
        """A model is believed only where its error is so small that being wrong costs little."""
        gain, error = self.expected
        is_believed = error <= -2 * self._floor and self.judgement.lift.high > 0
        return gain - 2 * error if is_believed else -np.inf

    @property
    def _drift(self) -> float:
        """What the gains may lose to the states that the policy leads to.

        It grows as the square of the share. Only the lift shows it, and that is taken halfway to
        the low end of its interval.
        """
        lift = self.judgement.lift
        return max(_least(self.trial.gains) - (lift.mean + lift.low) / 2, 0)


def _least(gains: Floats, errors: float = 2) -> float:
    """The sum of the units' gains, less this many standard errors."""
    return float(gains.sum() - errors * gains.std() * np.sqrt(len(gains)))
