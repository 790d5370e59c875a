"""Bellman equations as sweeps read them: value = reward + sum(weight * value[successor])."""

from typing import NamedTuple

import numpy as np

from qtrail.core.arrays import Floats, Ints, offsets_of, ragged_ranges
from qtrail.core.compile import rule
from qtrail.core.model import Model

# Keeps a relative tolerance meaningful where values underflow.
TINY = 1e-300


class Equations(NamedTuple):
    offsets: Ints
    successor: Ints
    weight: Floats
    reward: Floats
    leak: Floats  # 1 - sum(weight), found without the subtraction, which would lose small leaks.


def equations(
    model: Model, gamma: float, pairs: Ints, rows: Ints, shares: Floats, n_rows: int
) -> Equations:
    """One equation a row, mixing `pairs` of one state by their `shares`. `rows` must ascend.

    Staying put is solved for in closed form, which spares sweeps most of their work on slippery
    maps. A row that can only stay put is worth 0, or an infinite amount if that pays or costs.
    """
    counts = model.counts[pairs]
    outcomes = ragged_ranges(model.offsets[pairs], counts)
    row = np.repeat(rows, counts)
    chance = model.probability[outcomes] * np.repeat(shares, counts)
    successor, ends = model.next_state[outcomes], model.terminated[outcomes]
    moves = ~ends & (successor != np.repeat(pairs // model.n_actions, counts)) & (gamma > 0)

    leak = (1 - gamma) + gamma * np.bincount(row, chance * ends, n_rows)
    row, weight = row[moves], gamma * chance[moves]
    outflow = leak + np.bincount(row, weight, n_rows)
    reward = np.bincount(rows, shares * model.expected_reward[pairs], n_rows)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return Equations(
            offsets_of(np.bincount(row, minlength=n_rows)),
            successor[moves],
            weight / outflow[row],
            np.where(reward == 0, 0.0, reward / outflow),
            np.where(outflow == 0, 1.0, leak / outflow),
        )


@rule
def right_side(system: Equations, row: int, values: Floats) -> float:
    total: float = system.reward[row]
    for term in range(np.uint32(system.offsets[row]), np.uint32(system.offsets[row + 1])):
        total += system.weight[term] * values[system.successor[term]]
    return total


@rule
def magnitude(system: Equations, row: int, values: Floats) -> float:
    """The size of `right_side`'s terms, which is what its rounding error is relative to."""
    total: float = abs(system.reward[row]) + TINY
    for term in range(system.offsets[row], system.offsets[row + 1]):
        total += system.weight[term] * abs(values[system.successor[term]])
    return total
