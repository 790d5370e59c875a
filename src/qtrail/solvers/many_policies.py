"""The exact values of many policies, solved side by side as one system."""

import numpy as np

from qtrail.core.arrays import Floats, Ints, offsets_of, ragged_ranges
from qtrail.core.model import Model
from qtrail.solvers.policy_value import policy_values

_OUTCOMES_AT_ONCE = 2**15  # Enough to repay NumPy's calls, and few enough to stay in the cache.


def start_values(model: Model, policies: Ints, gamma: float) -> Floats:
    """`start_value` of each row of (policies, states). Equal policies are solved once."""
    places: dict[bytes, int] = {}
    which = np.array([places.setdefault(row.tobytes(), len(places)) for row in policies])
    distinct = policies[np.unique(which, return_index=True)[1]]
    size = max(_OUTCOMES_AT_ONCE * model.n_actions // len(model.reward), 1)
    values = [
        _solve_together(model, distinct[first : first + size], gamma)
        for first in range(0, len(distinct), size)
    ]
    return np.concatenate(values)[which]  # type: ignore[no-any-return]


def _solve_together(model: Model, policies: Ints, gamma: float) -> Floats:
    """Each policy makes a copy of the world with one action, and no copy leads to another."""
    pairs = (np.arange(model.n_states) * model.n_actions + np.maximum(policies, 0)).ravel()
    counts = np.where(policies.ravel() >= 0, model.counts[pairs], 0)
    outcomes = ragged_ranges(model.offsets[pairs], counts)
    origins = np.arange(len(policies), dtype=np.uint32) * np.uint32(model.n_states)
    copies = Model(
        n_states=len(pairs),
        n_actions=1,
        offsets=offsets_of(counts),
        next_state=model.next_state[outcomes] + origins.repeat(model.n_states).repeat(counts),
        probability=model.probability[outcomes],
        reward=model.reward[outcomes],
        terminated=model.terminated[outcomes],
        success=None,
        start=np.zeros(0),
    )
    starts = np.flatnonzero(model.start)
    roots = origins[:, None] + starts
    values = policy_values(copies, np.where(counts > 0, 0, -1), gamma, roots.ravel())
    with np.errstate(invalid="ignore"):
        # Row by row, so that rounding cannot depend on how many policies there are.
        return np.array([row.sum() for row in values[roots] * model.start[starts]])
