"""Where a policy would go, found by stitching a log's steps end to end.

This assumes no form for the values or the visits, so it can show that a regression's are wrong.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qtrail.core.arrays import Array, Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NEIGHBOURS = 4
_SLACK = 1.0  # A neighbour may be twice as far off as the true one, which is far quicker to find.
_MOST_STEPS, _NEGLIGIBLE = 1000, 0.01


@dataclass(frozen=True)
class Walk:
    """From any place it goes on with one of the steps that begin nearest, drawn by `weight`."""

    here: Array  # Where each step begins, as a row of coordinates.
    there: Array
    discount: Array  # Gamma, or 0 for an ending.
    weight: Array

    def visits(self, starts: Array) -> Floats:
        """The discounted number of times that each step is taken."""
        onward, now = self._links(self.there).T.tocsr(), self._links(starts).mean(axis=0)
        visits = np.zeros(len(self.here))
        for _ in range(_MOST_STEPS):
            visits += now
            if (now := onward @ (self.discount * now)).sum() < _NEGLIGIBLE:
                break
        return visits

    def visits_after(self, other: "Walk", visits: Floats, starts: Array) -> Floats:
        """The same, in the places that another walk reaches by its `visits`."""
        arrivals = (visits * other.discount) @ self._links(other.there)
        found: Floats = self._links(starts).mean(axis=0) + arrivals
        return found

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.here)

    def _links(self, places: Array) -> "csr_array[Any, Any]":
        from scipy.sparse import csr_array

        count = min(_NEIGHBOURS, len(self.here))
        near = self._tree.query(places, range(1, count + 1), eps=_SLACK)[1]
        chances = self.weight[near] / self.weight[near].sum(axis=1, keepdims=True)
        firsts = count * np.arange(len(places) + 1)
        return csr_array((chances.ravel(), near.ravel(), firsts), (len(places), len(self.here)))
