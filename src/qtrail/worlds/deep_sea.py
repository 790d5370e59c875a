"""DeepSea, from bsuite: one rewarding path among 2^N, which dithering never finds."""

from dataclasses import dataclass

import numpy as np

from qtrail.core.model import Model
from qtrail.core.settings import setting
from qtrail.core.spaces import Coordinates, Space
from qtrail.core.world import World, WorldSettings
from qtrail.worlds.open_ground import flat_board
from qtrail.worlds.table import TableWorld


@dataclass(frozen=True, kw_only=True)
class DeepSea(WorldSettings):
    """Sink one row a step, and reach the treasure only by paying to go right every time."""

    name = "deep-sea"

    size: int = setting(10, "Rows and columns.", 2, 1000)
    map_seed: int = setting(0, "Which draw of the action that means right in each cell.", 0, 10**15)

    def build(self) -> World:
        size, last = self.size, self.size - 1
        row, column, action = np.ogrid[:size, :size, :2]
        right = action == np.random.default_rng(self.map_seed).integers(2, size=(size, size, 1))
        treasure = right & (column == last)
        next_column = np.clip(column + np.where(right, 1, -1), 0, last)
        model = Model.from_outcomes(
            size * size,
            2,
            state=row * size + column,
            action=action,
            next_state=np.minimum(row + 1, last) * size + next_column,
            reward=treasure - right * (0.01 / size),
            terminated=row == last,
            success=treasure,
        )
        tiles = np.where(np.tri(size, dtype=bool), "F", "#")  # Nobody gets above the diagonal.
        tiles[0, 0], tiles[-1, -1] = "S", "*"
        return TableWorld(
            name=self.name,
            options=self.changed(),
            states=Coordinates(row=size, column=size),
            actions=Space(2),
            model=model,
            gamma=1.0,
            board=flat_board(tiles, "01"),
            description="Each step goes down a row, and left or right. Which action means right is "
            f"random for each cell. Right costs 0.01/{size}, and in the last column it pays 1.",
        )
