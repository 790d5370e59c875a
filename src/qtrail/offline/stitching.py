"""Where a policy would go, found by stitching a log's steps end to end.

This assumes no form for the values or the visits, so it can show that a regression's are wrong.
"""

import numpy as np

from qtrail.core.arrays import Array, Floats

_NEIGHBOURS = 6
_SLACK = 1.0  # A neighbour may be twice as far off as the true one, which is far quicker to find.
_MOST_STEPS, _NEGLIGIBLE = 1000, 0.01


def stitched_visits(
    here: Array, there: Array, discount: Array, weight: Array, starts: Array
) -> Floats:
    """The discounted number of times that each step is taken.

    From each of the `starts`, and from the state `there` that each step leads to, the walk goes on
    with one of the steps that begin nearest, drawn by `weight`. All three hold rows of coordinates.
    """
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    tree, count = KDTree(here), min(_NEIGHBOURS, len(here))

    def links(places: Array) -> csr_array:
        near = tree.query(places, range(1, count + 1), eps=_SLACK)[1]
        chances = weight[near] / weight[near].sum(axis=1, keepdims=True)
        firsts = count * np.arange(len(places) + 1)
        return csr_array((chances.ravel(), near.ravel(), firsts), (len(places), len(here)))

    onward, now = links(there).T.tocsr(), links(starts).mean(axis=0)
    visits = np.zeros(len(here))
    for _ in range(_MOST_STEPS):
        visits += now
        if (now := onward @ (discount * now)).sum() < _NEGLIGIBLE:
            break
    return visits
