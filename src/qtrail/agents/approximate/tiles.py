"""Tile coding (Sutton and Barto, section 9.5): overlapping grids, with weights for each cell.

Each tiling is shifted by a different share of a cell along each input. A cell's number is a
weighted sum of its coordinates. With few inputs those are read as digits, and no two cells share
weights. With many, each tiling hashes them in its own way.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qtrail.core.arrays import Array, Floats, Ints, record
from qtrail.core.compile import rule, subroutine
from qtrail.core.errors import QtrailError
from qtrail.core.function import QFunction
from qtrail.core.rng import stream_states

MOST_CELLS = 16_381  # In one tiling. A prime, so that every coordinate counts in a hash.
MOST_TILES = 1000
# How one tiling divides one input.
AXIS = record(low=np.float64, scale=np.float64, tiles=np.float64, shift=np.float64, factor=np.int64)


def lay_out(ranges: Floats, tiles: Ints, tilings: int) -> tuple[Array, int]:
    """(tilings, inputs) of AXIS, and the cells in a tiling."""
    (low, high), axes = ranges, np.zeros((tilings, len(tiles)), AXIS)
    axes["low"], axes["tiles"] = low, tiles
    axes["scale"] = tiles / np.where(high > low, high - low, 1)
    # Odd multiples keep the grids from lining up along the diagonal.
    axes["shift"] = np.outer(range(tilings), range(1, 2 * len(tiles), 2)) % tilings / tilings
    sizes = tiles.astype(np.int64) + 1  # A shifted grid needs one more.
    if (cells := math.prod(sizes.tolist())) <= MOST_CELLS:
        axes["factor"] = np.cumprod(sizes) // sizes
    else:
        scattered = stream_states(np.arange(axes.size), 0).reshape(axes.shape)
        axes["factor"] = scattered % np.uint64(MOST_CELLS - 1) + np.uint64(1)
    return axes, min(cells, MOST_CELLS)


@subroutine
def find_cells(axes: Array, inputs: Array, room: int, cells: Ints) -> None:
    """The cell of each tiling that holds the inputs. Those past a bound count as on it."""
    for tiling in range(len(cells)):
        cell = 0
        for index, axis in enumerate(axes[tiling]):
            place = min(max((inputs[index] - axis["low"]) * axis["scale"], 0.0), axis["tiles"])
            cell += int(place + axis["shift"]) * axis["factor"]
        cells[tiling] = cell if 0 <= cell < room else cell % room


@subroutine
def add_up(weights: Array, cells: Ints, values: Floats) -> None:
    values[:] = 0
    for tiling, cell in enumerate(cells):
        for action in range(len(values)):
            values[action] += weights[tiling, cell, action]


class _Tables(NamedTuple):
    axes: Array
    weights: Array
    cells: Ints


@rule
def _estimate(tiles: _Tables, inputs: Array, values: Floats) -> None:
    find_cells(tiles.axes, inputs, tiles.weights.shape[1], tiles.cells)
    add_up(tiles.weights, tiles.cells, values)


@dataclass(frozen=True, eq=False)
class Tiles(QFunction):
    kind = "tiles"
    estimate = _estimate

    axes: Array
    weights: Array  # (tilings, cells, actions)

    def __post_init__(self) -> None:
        weights = self.weights
        if not (
            self.axes.dtype == AXIS
            and self.axes.shape == (len(weights), self.width)
            and weights.dtype == np.float32
            and weights.shape[2:] == (self.n_actions,)
            and weights.size
            and np.isfinite(weights).all()
            and np.isfinite(self.axes.tolist()).all()
        ):
            raise QtrailError("The tile coding's weights do not fit its tiles, or are not finite.")

    def tables(self) -> _Tables:
        return _Tables(self.axes, self.weights, np.zeros(len(self.weights), np.int64))

    def __str__(self) -> str:
        tilings, cells, _ = self.weights.shape
        return f"a coding of {self.width:,} inputs in {tilings} tilings of {cells:,} cells"
