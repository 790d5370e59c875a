"""Learning curves, from the totals that the loop marks as it goes."""

from typing import NamedTuple

import numpy as np

from qtrail.core.arrays import Array, Floats
from qtrail.core.errors import QtrailError, unknown_name
from qtrail.core.settings import check_count
from qtrail.training.ledger import CURVE_POINTS

METRICS = {"return": "total_return", "success": "successes", "steps": "steps"}
AXES = ("episodes", "steps")


class Curve(NamedTuple):
    """y[run, i] is the mean of `metric` per episode, from x[i - 1] up to x[i] on the `axis`."""

    metric: str
    axis: str
    x: Floats
    y: Floats


def learning_curve(
    ledger: Array, marks: Array, metric: str, axis: str = "episodes", points: int = CURVE_POINTS
) -> Curve:
    """The curve over the stretch that all runs have finished, in at most `points` points."""
    for kind, name, known in (("metric", metric, METRICS), ("axis", axis, AXES)):
        if name not in known:
            raise unknown_name(kind, name, known)
    points = check_count("points", points)
    shortest = int(ledger["episodes"].min())
    if shortest == 0:
        raise QtrailError(
            "There is no curve until every run has finished an episode. Give more steps, or the "
            "world's option step_limit."
        )
    if axis == "episodes":
        # Whole strides, so that every point but the last is a mark and not an interpolation.
        stride = int(ledger["stride"].max())
        width = stride * -(-shortest // (stride * points))
        edges = np.append(np.arange(0, shortest, width), shortest).astype(np.float64)
    else:
        edges = np.linspace(0, ledger["episode_start"].min(), min(points, shortest) + 1)
    y = np.empty((len(ledger), len(edges) - 1))
    for index, (run, curve) in enumerate(zip(ledger, marks, strict=True)):
        totals = _totals(run, curve)
        episodes, amount = (
            np.diff(np.interp(edges, totals[axis], totals[name]))
            for name in ("episodes", METRICS[metric])
        )
        y[index] = amount / episodes
    return Curve(metric, axis, edges[1:], y)


def _totals(run: Array, marks: Array) -> dict[str, Array]:
    """Running totals at the start, at each mark and at the end of the last whole episode."""
    count = (run["episodes"] - 1) // run["stride"]
    totals = {name: np.r_[0, marks[name][:count], run[name]] for name in METRICS.values()}
    totals["steps"][-1] = run["episode_start"]
    return totals | {"episodes": np.r_[np.arange(count + 1) * run["stride"], run["episodes"]]}
