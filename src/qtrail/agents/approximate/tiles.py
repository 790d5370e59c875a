"""Tile coding (Sutton and Barto, section 9.5): overlapping grids, with weights for each cell.

Each tiling is shifted by a different share of a cell along each input. A cell's number is its
coordinates read as digits, modulo the cells that there is room for, so that with few inputs no two
share weights and with many they are hashed.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qtrail.core.arrays import Array, Floats, Ints, record
from qtrail.core.compile import rule, subroutine
from qtrail.core.errors import QtrailError
from qtrail.core.function import QFunction

MOST_CELLS = 16_381  # In one tiling. A prime, so that every digit counts.
MOST_TILES = 1000
AXIS = record(low=np.float64, scale=np.float64, tiles=np.float64, digit=np.int64)


def lay_out(ranges: Floats, tiles: Ints) -> tuple[Array, int]:
    """Each input's AXIS, and the cells in a tiling. A shifted grid needs one more on each axis."""
    (low, high), axes, cells = ranges, np.zeros(len(tiles), AXIS), 1
    axes["low"], axes["tiles"] = low, tiles
    axes["scale"] = tiles / np.where(high > low, high - low, 1)
    for axis, count in zip(axes, tiles.tolist(), strict=True):
        axis["digit"] = cells % MOST_CELLS
        cells *= count + 1
    return axes, min(cells, MOST_CELLS)


def shifts(tilings: int, width: int) -> Floats:
    """(tilings, inputs), in cells."""
    return np.array([[shift(t, tilings, axis) for axis in range(width)] for t in range(tilings)])


@rule
def shift(tiling: int, tilings: int, axis: int) -> float:
    """Odd multiples, which keep the grids from lining up along the diagonal."""
    return tiling * (2 * axis + 1) % tilings / tilings


@subroutine
def find_cells(axes: Array, inputs: Array, room: int, cells: Ints) -> None:
    """The cell of each tiling that holds the inputs. Those past a bound count as on it."""
    cells[:] = 0
    for index, axis in enumerate(axes):
        place = min(max((inputs[index] - axis["low"]) * axis["scale"], 0.0), axis["tiles"])
        for tiling in range(len(cells)):
            cells[tiling] += math.floor(place + shift(tiling, len(cells), index)) * axis["digit"]
    for tiling in range(len(cells)):
        cells[tiling] %= room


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
            and self.axes.shape == (self.width,)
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
