"""qt.catalog"""

from typing import Any

from qtrail.agents.catalog import AGENTS
from qtrail.api.worlds import NAMED_WORLDS
from qtrail.core.settings import Settings


def catalog() -> dict[str, list[dict[str, Any]]]:
    """The built-in worlds and agents, with their settings."""
    groups: dict[str, list[type[Settings]]] = {
        "worlds": list(NAMED_WORLDS.values()),
        "agents": list(AGENTS.values()),
    }
    return {kind: [each.reference() for each in group] for kind, group in groups.items()}
