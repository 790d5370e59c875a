"""The built-in worlds by name. Adding one is one line here."""

from qtrail.core.world import WorldSettings
from qtrail.worlds.corridor import Corridor
from qtrail.worlds.frozen_lake import FrozenLake
from qtrail.worlds.minefield import Minefield
from qtrail.worlds.six_rooms import SixRooms

_BUILT_IN: list[type[WorldSettings]] = [
    FrozenLake,
    Corridor,
    Minefield,
    SixRooms,
]
WORLDS = {world.name: world for world in _BUILT_IN}
