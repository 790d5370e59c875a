"""qt.world"""

from typing import Any

from qtrail.core.errors import QtrailError
from qtrail.core.world import World, WorldSettings
from qtrail.worlds.catalog import WORLDS


def world(source: Any, /, **options: Any) -> World:
    """A world from a built-in name, a Gymnasium id, an environment or a function that makes one."""
    if isinstance(source, World):
        if options:
            raise QtrailError("A world that is already made takes no options.")
        return source
    if isinstance(source, WorldSettings):
        return source.create(source.changed() | options).build()
    if isinstance(source, str) and source in WORLDS:
        return WORLDS[source].create(options).build()
    from qtrail.worlds.gym.importing import from_gymnasium

    return from_gymnasium(source, options)
