"""RiverSwim, in Osband's form: a small sure reward nearby, and a large one far upstream."""

from dataclasses import dataclass

import numpy as np

from qtrail.core.model import Model
from qtrail.core.settings import setting
from qtrail.core.spaces import Space
from qtrail.core.world import World, WorldSettings
from qtrail.worlds.open_ground import flat_board
from qtrail.worlds.table import TableWorld

LEFT, RIGHT = 0, 1


@dataclass(frozen=True, kw_only=True)
class RiverSwim(WorldSettings):
    """Swim against the current to a large reward, or drift back to a tiny one."""

    name = "river-swim"

    length: int = setting(6, "States.", 2, 100_000)
    step_limit: int | None = setting(None, "Steps in an episode. Unset, 20 for each 6 states.", 1)

    def build(self) -> World:
        length = self.length
        state, action, way = np.ogrid[:length, :2, -1:2]
        chance = np.zeros((length, 2, 3))  # Of going back, staying and going on.
        chance[:, LEFT], chance[:, RIGHT] = (1, 0, 0), (0.05, 0.6, 0.35)
        chance[0, RIGHT], chance[-1, RIGHT] = (0, 0.4, 0.6), (0.4, 0.6, 0)
        reward = np.zeros((length, 2, 1))
        reward[0, LEFT], reward[-1, RIGHT] = 0.005, 1
        model = Model.from_outcomes(
            length,
            2,
            state=state,
            action=action,
            next_state=np.clip(state + way, 0, length - 1),
            probability=chance,
            reward=reward,
        )
        return TableWorld(
            name=self.name,
            options=self.changed(),
            states=Space(length),
            actions=Space(2, ["left", "right"]),
            model=model,
            step_limit=self.step_limit or 20 * length // 6,
            board=flat_board(np.array([["S", *"F" * (length - 2), "*"]]), "←→"),
            description="Left always works, and pays 0.005 in the first state. Right mostly fails "
            "against the current, and pays 1 in the last state.",
        )
