"""Stochastic gradient descent, and Adam (Kingma and Ba, 2015)."""

import math

import numpy as np

from qtrail.core.arrays import Array
from qtrail.core.compile import each, subroutine

OPTIMISERS = ("adam", "sgd")
_FIRST_RATE, _SECOND_RATE = np.float32(0.1), np.float32(0.001)  # 1 - beta
_GUARD = np.float32(1e-8)
# Keeps the moments of a weight with no gradient out of the subnormal range, which is very slow.
_TRICKLE = np.float32(1e-30)


@subroutine
def sgd(weights: Array, gradient: Array, alpha: float) -> None:
    step = np.float32(alpha)
    for i in each(len(weights)):
        weights[i] -= step * gradient[i]


@subroutine
def adam(weights: Array, gradient: Array, moments: Array, alpha: float, update: int) -> None:
    """`update` counts from 1. The moments' start at zero is corrected for in the step size."""
    first, second = moments[0], moments[1]
    filled_first = -math.expm1(update * math.log1p(-np.float64(_FIRST_RATE)))
    filled_second = -math.expm1(update * math.log1p(-np.float64(_SECOND_RATE)))
    step = np.float32(alpha * math.sqrt(filled_second) / filled_first)
    for i in each(len(weights)):
        first[i] += _FIRST_RATE * (gradient[i] - first[i]) + _TRICKLE
        second[i] += _SECOND_RATE * (gradient[i] * gradient[i] - second[i]) + _TRICKLE
        weights[i] -= step * first[i] / (np.sqrt(second[i]) + _GUARD)
