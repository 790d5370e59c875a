"""The corridor and the gem, after Makoto Ito's lesson in Q-learning."""

from dataclasses import dataclass

import numpy as np

from qtrail.core.arrays import Array
from qtrail.core.board import Board
from qtrail.core.model import Model
from qtrail.core.settings import setting
from qtrail.core.spaces import Coordinates, Space
from qtrail.core.world import World, WorldSettings
from qtrail.worlds.table import TableWorld

TAKE, FORWARD = 0, 1


@dataclass(frozen=True, kw_only=True)
class Corridor(WorldSettings):
    """Walk to a gem that moves each episode, and take it."""

    name = "corridor"

    length: int = setting(
        4, "Cells. The gem is past the first, or with 4 cells in 2 or 3.", 2, 1000
    )

    def build(self) -> World:
        length = self.length
        position, gem, action = np.ogrid[:length, :length, :2]
        takes_gem = (action == TAKE) & (position == gem)
        ends = (action == TAKE) | (position == length - 1)
        first_gem = 2 if length == 4 else 1
        start = np.zeros((length, length))
        start[0, first_gem:] = 1 / (length - first_gem)
        model = Model.from_outcomes(
            length * length,
            2,
            state=position * length + gem,
            action=action,
            next_state=np.where(ends, position, position + 1) * length + gem,
            reward=np.where(takes_gem, 5, -1),
            terminated=ends,
            success=takes_gem,
            start=start.ravel(),
        )

        def tiles(layer: int) -> Array:
            return np.where(np.arange(length)[None] == layer, "*", "F")

        states = np.arange(length * length).reshape(length, 1, length).T
        return TableWorld(
            name=self.name,
            options=self.changed(),
            states=Coordinates(position=length, gem=length),
            actions=Space(2, ["take", "forward"]),
            model=model,
            gamma=1.0,
            board=Board(states, tiles, "T→", lambda layer: f"gem in cell {layer}"),
            description="Taking the gem pays 5, and every other action costs 1. Any take ends the "
            "episode, as does walking out of the last cell.",
        )
