"""What one session may cost. Links and model files come from strangers, so both are held to it."""

from collections.abc import Mapping
from typing import Any

from qtrail.core.agent import Agent, Task
from qtrail.core.errors import QtrailError
from qtrail.core.settings import Settings
from qtrail.core.world import World

MOST_STATES = 2048
MOST_PAIRS = 10_000
MOST_SIDE = 20
MOST_NEURONS = 256
MOST_POWER = 6  # Each such tile doubles the number of states.
MOST_STEPS = 10**9  # Of one run.
MOST_LINES_A_STEP = 5_000_000  # Of Python, for tables from a file.
MOST_ANIMATED_STEPS = 200
MOST_LINK = 4000  # Characters.
MOST_MODEL_BYTES = 8 * 2**20
MOST_TABLE_BYTES = 32 * 2**20
MOST_REQUEST = MOST_MODEL_BYTES * 4 // 3 + MOST_LINK  # A model, as base64.

# Settings that decide the size of a world or the work in one step.
HIGHEST = {
    "size": 16,
    "length": 16,
    "gambles": 16,
    "step_limit": 10_000,
    "planning": 200,
    "thinking": 200,
    "n": 200,
    "n_steps": 50,
    "batch": 128,
    "tilings": 32,
}
_ADVICE = "The command line and Python have no such limit."


def check_settings(settings: Settings) -> None:
    """Refuse a world or an agent before anything is built."""
    values: Mapping[str, Any] = settings.changed()
    for name, highest in HIGHEST.items():
        if (values.get(name) or 0) > highest:
            raise QtrailError(f"In the lab, {name} is at most {highest:,}. {_ADVICE}")
    widths = str(values.get("hidden", "")).split("x")
    if sum(int(width) for width in widths if width.isdigit()) > MOST_NEURONS:
        raise QtrailError(f"In the lab, a network has at most {MOST_NEURONS} neurons. {_ADVICE}")
    rows = str(values.get("map", "")).upper()
    if len(rows) > 2 * MOST_SIDE**2:
        raise _large_map()
    if rows.count("P") > MOST_POWER:
        raise QtrailError(f"In the lab, a map has at most {MOST_POWER} power tiles. {_ADVICE}")


def check_size(states: int, actions: int) -> None:
    if states > MOST_STATES or states * actions > MOST_PAIRS:
        raise QtrailError(
            f"This world has {states:,} states and {actions:,} actions. The lab shows at most "
            f"{MOST_STATES:,} states, and {MOST_PAIRS:,} Q values. {_ADVICE}"
        )


def check_world(world: World) -> None:
    check_size(world.states.size, world.actions.size)
    if world.board is not None:
        cells = world.board.states
        if max(cells.shape[1:]) > MOST_SIDE or cells.size > MOST_STATES:
            raise _large_map()


def check_tables(agent: Agent, task: Task) -> None:
    if sum(table.nbytes for table in agent.layout(task).values()) > MOST_TABLE_BYTES:
        raise QtrailError(
            f"With these settings {agent.name} needs over {MOST_TABLE_BYTES >> 20} MB, which is "
            f"the most in the lab. {_ADVICE}"
        )


def _large_map() -> QtrailError:
    return QtrailError(f"In the lab, a map is at most {MOST_SIDE} tiles a side. {_ADVICE}")
