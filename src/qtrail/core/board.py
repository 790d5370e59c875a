"""Where a world's states lie on a map, for whatever draws it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qtrail.core.arrays import Array, Ints

# The tiles that views know, and those on which the agent never gets to choose.
TILE_NAMES = {
    "S": "start",
    "F": "floor",
    "H": "hole",
    "G": "goal",
    "#": "wall",
    "M": "mine",
    "P": "power",
    "C": "cliff",
    "*": "gem",
    "@": "passenger",
    "D": "destination",
}
UNPLAYED_TILES = "HG#MC"


@dataclass(frozen=True, eq=False)
class Board:
    """A stack of maps. Each layer is one value of whatever the state holds besides position."""

    states: Ints  # (layers, rows, columns)
    tiles: Callable[[int], Array]  # A layer's (rows, columns) letters.
    glyphs: str  # One character an action.
    layer_name: Callable[[int], str] = lambda layer: ""
    fences: tuple[tuple[int, int], ...] = ()  # Cells with a barrier on their right side.

    def written_out(self) -> tuple[Array, list[str]]:
        """Every layer's tiles and name, to keep without the functions that make them."""
        layers = range(len(self.states))
        return np.array([self.tiles(at) for at in layers]), [self.layer_name(at) for at in layers]

    def __reduce__(self) -> tuple[Any, ...]:
        tiles, names = self.written_out()
        return Board, (self.states, tiles.__getitem__, self.glyphs, names.__getitem__, self.fences)

    def locate(self, state: int) -> tuple[int, int, int]:
        """The layer, row and column of a state."""
        layer, row, column = np.argwhere(self.states == state)[0]
        return int(layer), int(row), int(column)


class Scene(NamedTuple):
    """One episode of a world that has a new map each time."""

    board: Board  # Its states are its cells.
    route: Ints  # The cells so far, from the start.
