"""The built-in worlds by name. Adding one is one line here."""

from qtrail.core.world import WorldSettings
from qtrail.worlds.cliff import Cliff
from qtrail.worlds.corridor import Corridor
from qtrail.worlds.deep_sea import DeepSea
from qtrail.worlds.frozen_lake import FrozenLake
from qtrail.worlds.gem_field import GemField
from qtrail.worlds.gem_grid import GemGrid
from qtrail.worlds.gridworld import Gridworld
from qtrail.worlds.max_bias import MaxBias
from qtrail.worlds.mazes import BlockingMaze, DynaMaze, ShortcutMaze
from qtrail.worlds.minefield import Minefield
from qtrail.worlds.river_swim import RiverSwim
from qtrail.worlds.six_rooms import SixRooms
from qtrail.worlds.windy import Windy

_BUILT_IN: list[type[WorldSettings]] = [
    FrozenLake,
    Corridor,
    GemGrid,
    GemField,
    Minefield,
    SixRooms,
    Gridworld,
    Windy,
    Cliff,
    MaxBias,
    DynaMaze,
    BlockingMaze,
    ShortcutMaze,
    RiverSwim,
    DeepSea,
]
WORLDS = {world.name: world for world in _BUILT_IN}
