"""Moving on a map with edges and no walls."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from qtrail.core.arrays import Array, Ints
from qtrail.core.board import Board
from qtrail.core.spaces import Space
from qtrail.worlds.grid import Move


def landings(shape: tuple[int, ...], moves: Sequence[Move], lift: ArrayLike = 0) -> Ints:
    """The cell reached, (cells, moves). Each column's `lift` adds that many rows upward."""
    row, column = np.indices(shape)
    down, right = np.array([(move.down, move.right) for move in moves]).T
    reached = (row - np.asarray(lift)).reshape(-1, 1) + down, column.reshape(-1, 1) + right
    return np.asarray(np.ravel_multi_index(reached, shape, mode="clip"))


def move_space(moves: Sequence[Move]) -> Space:
    return Space(len(moves), [move.name for move in moves])


def flat_board(tiles: Array, glyphs: Sequence[str]) -> Board:
    """The board of a world whose state is the cell and nothing else."""
    return Board(np.arange(tiles.size).reshape(1, *tiles.shape), lambda _: tiles, "".join(glyphs))
