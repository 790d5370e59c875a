"""The two kinds of world that a robot is in."""

from dataclasses import dataclass

from qtrail.worlds.gym.live import LiveWorld


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RoomWorld(LiveWorld):
    """Its own pictures say more than its map."""
