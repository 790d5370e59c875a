"""The cliff walk of Sutton and Barto's example 6.6."""

from dataclasses import dataclass, replace

import numpy as np

from qtrail.core.settings import setting
from qtrail.core.world import World, WorldSettings
from qtrail.worlds.grid import Grid, Tile
from qtrail.worlds.maps import parse_map

MAP = "............/............/............/SCCCCCCCCCCG"
TILES = {
    "S": Tile(),
    "F": Tile(),
    "C": Tile(reward=-99),  # 100 with the step's own cost.
    "G": Tile(ends=True, success=True),
}


@dataclass(frozen=True, kw_only=True)
class Cliff(WorldSettings):
    """Walk to the goal along a cliff, where the shortest way is the most dangerous."""

    name = "cliff"

    step_limit: int | None = setting(None, "Steps in an episode. Unset, there is no limit.", 1)

    def build(self) -> World:
        tiles = parse_map(MAP, TILES)
        world = Grid(tiles, TILES, step_reward=-1).world(
            name=self.name,
            options=self.changed(),
            gamma=1.0,
            step_limit=None,
            description="Each step costs 1. A step off the cliff costs 100 instead, and leads back "
            "to the start.",
        )
        model = world.model
        falls = tiles.ravel()[model.next_state] == "C"
        next_state = np.where(falls, np.uint32(model.start.argmax()), model.next_state)
        model = replace(model, next_state=next_state)
        # A grid takes C for a tile that can be stood on, and would draw it as one.
        board = world.board and replace(world.board, tiles=lambda layer: tiles)
        return replace(world, model=model, board=board, step_limit=self.step_limit)
