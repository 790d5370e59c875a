"""Sampling from any discrete distribution in constant time: Walker's alias method."""

import numpy as np

from qtrail.core.arrays import Array, Floats, Ints, Record, record
from qtrail.core.compile import kernel, rule
from qtrail.core.rng import HALF_RANGE, draw_halves, scale

# A slot is picked uniformly. It stands if a 32-bit draw is at most `keep`, else `other` does.
ALIAS = record(keep=np.uint32, other=np.uint32)


@rule
def sample(aliases: Array, first: int, end: int, rng: Record) -> np.uint32:
    """An index from first to end - 1, with the probabilities given to `alias_table`."""
    which, coin = draw_halves(rng)
    slot = np.uint32(first + scale(which, end - first))
    return slot if coin <= aliases[slot]["keep"] else np.uint32(aliases[slot]["other"])


def alias_table(offsets: Ints, probability: Floats) -> Array:
    """The slots for many distributions, each of which is probability[offsets[i]:offsets[i + 1]]."""
    counts = np.diff(offsets)
    aliases = np.zeros(len(probability), ALIAS)
    aliases["keep"] = HALF_RANGE - 1
    share = probability * np.repeat(counts, counts)
    if share.min() < 1 - 1 / HALF_RANGE:
        _link(aliases, offsets, share, np.empty(counts.max(), np.int64))
    return aliases


@kernel
def _link(aliases: Array, offsets: Ints, share: Floats, stack: Ints) -> None:
    """Top up each slot whose share is under 1 from one whose share is over 1 (Vose's method)."""
    for group in range(len(offsets) - 1):
        under, over = 0, len(stack)  # Two stacks, growing from the two ends.
        for slot in range(offsets[group], offsets[group + 1]):
            if share[slot] < 1:
                stack[under] = slot
                under += 1
            else:
                over -= 1
                stack[over] = slot
        while under > 0 and over < len(stack):
            small, large = stack[under - 1], stack[over]
            aliases[small]["keep"] = np.uint32(share[small] * HALF_RANGE)
            aliases[small]["other"] = large
            share[large] = max(share[large] - (1 - share[small]), 0.0)
            if share[large] < 1:
                stack[under - 1] = large
                over += 1
            else:
                under -= 1
