"""qt.catalog"""

from typing import Any

from qtrail.agents.catalog import AGENTS
from qtrail.core.settings import Settings
from qtrail.worlds.catalog import WORLDS


def catalog() -> dict[str, list[dict[str, Any]]]:
    """The built-in worlds and agents, with their settings."""
    groups: dict[str, list[type[Settings]]] = {
        "worlds": list(WORLDS.values()),
        "agents": list(AGENTS.values()),
    }
    return {kind: [each.reference() for each in group] for kind, group in groups.items()}
