"""Random numbers that are the same compiled and uncompiled: SplitMix64, one state a stream."""

from typing import Any

import numpy as np

from qtrail.core.arrays import Array, Record, record
from qtrail.core.compile import rule, whole

STREAM = record(state=np.uint64)

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)
_LOW_HALF = np.uint64(0xFFFFFFFF)
HALF_RANGE = 2.0**32


@rule
def _mix(bits: Any) -> Any:
    bits = (bits ^ (bits >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return bits ^ (bits >> np.uint64(31))


def stream_states(seeds: Array, purpose: int) -> Array:
    """A starting state for each seed. Streams for different purposes are unrelated."""
    states: Array = _mix(_mix(seeds.astype(np.uint64) + _GOLDEN) + np.uint64(purpose + 1))
    return states


@rule
def draw(rng: Record) -> Any:
    """64 random bits."""
    rng["state"] += _GOLDEN
    return _mix(rng["state"])


@rule
def draw_halves(rng: Record) -> tuple[int, int]:
    """Two independent integers below HALF_RANGE, for the price of one draw."""
    bits = draw(rng)
    return whole(bits >> np.uint64(32)), whole(bits & _LOW_HALF)


@rule
def scale(half: int, count: int) -> int:
    """Turn one of `draw_halves` into an integer below `count`, without dividing."""
    return (half * count) >> 32


@rule
def below(rng: Record, count: int) -> int:
    """An integer from 0 to count - 1."""
    return scale(draw_halves(rng)[0], count)


@rule
def uniform(rng: Record) -> float:
    """A number in [0, 1)."""
    return float(draw(rng) >> np.uint64(11)) * 2.0**-53
