"""How well a mean over seeds is known."""

from typing import NamedTuple

import numpy as np

from qtrail.core.arrays import Array, Floats


class Estimate(NamedTuple):
    """A mean with its 95% confidence interval, which one seed cannot give."""

    mean: float
    low: float | None
    high: float | None


def margin_of_error(samples: Array) -> Floats:
    """Half the width of Student's 95% interval for the mean along the first axis."""
    from scipy.special import stdtrit

    count = len(samples)
    margin: Floats = stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(count)
    return margin


def estimate(samples: Array, lowest: float = -np.inf, highest: float = np.inf) -> Estimate:
    """The mean of one figure a seed. The interval stays within what the figure can be."""
    with np.errstate(invalid="ignore"):
        mean = float(samples.mean())
    if len(samples) < 2 or not np.isfinite(mean):
        return Estimate(mean, None, None)
    margin = float(margin_of_error(samples))
    return Estimate(mean, max(mean - margin, lowest), min(mean + margin, highest))
