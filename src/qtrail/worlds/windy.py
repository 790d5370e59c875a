"""The windy gridworld of Sutton and Barto's example 6.5."""

from dataclasses import dataclass

import numpy as np

from qtrail.core.model import Model
from qtrail.core.settings import setting
from qtrail.core.spaces import Coordinates
from qtrail.core.world import World, WorldSettings
from qtrail.worlds.grid import COMPASS, Move
from qtrail.worlds.open_ground import flat_board, landings, move_space
from qtrail.worlds.table import TableWorld

WIND = (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)
ROWS, START, GOAL = 7, (3, 0), (3, 7)
DIAGONALS = (
    Move("down-left", "↙", 1, -1),
    Move("down-right", "↘", 1, 1),
    Move("up-right", "↗", -1, 1),
    Move("up-left", "↖", -1, -1),
)


@dataclass(frozen=True, kw_only=True)
class Windy(WorldSettings):
    """Reach the goal across a wind that blows upward."""

    name = "windy"

    kings_moves: bool = setting(False, "Add the four diagonal moves.")
    step_limit: int | None = setting(None, "Steps in an episode. Unset, there is no limit.", 1)

    def build(self) -> World:
        states = Coordinates(row=ROWS, column=len(WIND))
        moves = (*COMPASS, *DIAGONALS) if self.kings_moves else COMPASS
        tiles = np.full(states.shape, "F")
        tiles[START], tiles[GOAL] = "S", "G"
        cell, goal = np.arange(states.size)[:, None], states.index(GOAL)
        landing = np.where(cell == goal, goal, landings(states.shape, moves, WIND))
        model = Model.from_outcomes(
            states.size,
            len(moves),
            state=cell,
            action=np.arange(len(moves)),
            next_state=landing,
            reward=np.where(cell == goal, 0, -1),
            terminated=landing == goal,
            success=(landing == goal) & (cell != goal),
            start=states.index(START),
        )
        return TableWorld(
            name=self.name,
            options=self.changed(),
            states=states,
            actions=move_space(moves),
            model=model,
            gamma=1.0,
            step_limit=self.step_limit,
            board=flat_board(tiles, [move.glyph for move in moves]),
            description="Each step costs 1. The wind of the column that you leave lifts you by "
            f"{' '.join(map(str, WIND))} rows, from left to right.",
        )
