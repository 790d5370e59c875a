"""Draws from continuous distributions, the same compiled and uncompiled."""

import math

from qtrail.core.arrays import Record
from qtrail.core.compile import rule, subroutine
from qtrail.core.rng import uniform

WIDEST_NORMAL = 9.0  # From 53 random bits, no draw of `normal` lies beyond 8.6.


@rule
def normal(rng: Record) -> float:
    """A standard normal number, by Box and Muller's transform."""
    radius = math.sqrt(-2 * math.log(1 - uniform(rng)))
    return radius * math.cos(2 * math.pi * uniform(rng))


@subroutine
def gamma_variate(rng: Record, shape: float) -> float:
    """A gamma-distributed number with scale 1 (Marsaglia and Tsang, 2000)."""
    shrink = 1.0
    if shape < 1:
        shrink = math.exp(math.log(1 - uniform(rng)) / shape)
        shape += 1
    centre = shape - 1 / 3
    while True:
        noise = normal(rng)
        root = 1 + noise / math.sqrt(9 * centre)
        cube = root * root * root
        if cube > 0:
            bound = noise * noise / 2 + centre * (1 - cube + math.log(cube))
            if math.log(1 - uniform(rng)) < bound:
                return shrink * centre * cube
