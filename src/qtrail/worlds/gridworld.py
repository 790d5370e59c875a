"""The gridworld of Sutton and Barto's figure 3.5."""

from dataclasses import dataclass

import numpy as np

from qtrail.core.model import Model
from qtrail.core.settings import setting
from qtrail.core.spaces import Coordinates
from qtrail.core.world import World, WorldSettings
from qtrail.worlds.grid import COMPASS
from qtrail.worlds.open_ground import flat_board, landings, move_space
from qtrail.worlds.table import TableWorld

SIDE = 5
JUMPS = {"A": ((0, 1), (4, 1), 10), "B": ((0, 3), (2, 3), 5)}  # From, to, reward.


@dataclass(frozen=True, kw_only=True)
class Gridworld(WorldSettings):
    """Return again and again to two cells that pay and throw you down the grid."""

    name = "gridworld"

    step_limit: int = setting(100, "Steps in an episode.", 1)

    def build(self) -> World:
        states = Coordinates(row=SIDE, column=SIDE)
        tiles, cell = np.full(states.shape, "F"), np.arange(states.size)[:, None]
        landing = landings(states.shape, COMPASS)
        reward = np.where(landing == cell, -1, 0)
        for letter, (source, target, pay) in JUMPS.items():
            tiles[source] = letter
            landing[states.index(source)], reward[states.index(source)] = states.index(target), pay
        model = Model.from_outcomes(
            states.size,
            len(COMPASS),
            state=cell,
            action=np.arange(len(COMPASS)),
            next_state=landing,
            reward=reward,
            start=np.full(states.size, 1 / states.size),
        )
        return TableWorld(
            name=self.name,
            options=self.changed(),
            states=states,
            actions=move_space(COMPASS),
            model=model,
            gamma=0.9,
            step_limit=self.step_limit,
            board=flat_board(tiles, [move.glyph for move in COMPASS]),
            description="Any move from A pays 10 and lands four rows down, and any from B pays 5 "
            "and lands two rows down. Walking into the edge costs 1.",
        )
