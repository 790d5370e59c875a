"""Changing a run's settings or its world without losing what it has learned."""

from collections.abc import Iterator

import numpy as np

from qtrail.core.agent import Agent, Task
from qtrail.core.arrays import Array, Tables
from qtrail.core.board import UNPLAYED_TILES
from qtrail.core.world import World
from qtrail.lab import limits
from qtrail.training.batch import Batch, task_of

_EPISODE_TABLE = "trail"  # It holds nothing that outlasts an episode.


def retuned(batch: Batch, old: World, world: World, agent: Agent, gamma: float) -> Batch | None:
    """A copy that goes on under the new terms, or None if they can apply only from the start.

    Settings are fields of an agent's records. Those in which fresh tables differ under the old
    and the new terms are the ones to write, so a new alpha leaves epsilon's decay where it is.
    """
    task = task_of(world, gamma)
    # Values learned under the old terms must not be taken for divergence.
    task = task._replace(value_limit=max(task.value_limit, batch.task.value_limit))
    if type(agent) is not type(batch.agent) or not _same_places(old, world):
        return None
    if agent.rules != batch.agent.rules:
        return None
    limits.check_tables(agent, task)
    before, after = _fresh(batch.agent, batch.task), _fresh(agent, task)
    going_on = batch.select(np.array([0]))
    for name, was, now, table in zip(before._fields, before, after, going_on.tables, strict=True):
        if was.shape != now.shape and name == _EPISODE_TABLE:
            going_on.tables = going_on.tables._replace(**{name: now})
            going_on.abandon_episodes()
        elif was.shape != now.shape or not (was.dtype.names or np.array_equal(was, now)):
            return None
        else:
            for field_was, field_now, field in _fields(was, now, table):
                if not np.array_equal(field_was, field_now):
                    field[...] = field_now
    going_on.agent, going_on.task = agent, task
    if world is not old and not _can_walk_on(going_on, old, world):
        going_on.move_to(world)
    return going_on


def _fresh(agent: Agent, task: Task) -> Tables:
    layout = agent.layout(task)
    tables = agent.tables_type(**{name: table.allocate(1) for name, table in layout.items()})
    agent.start(tables, task)
    return tables


def _fields(*arrays: Array) -> Iterator[tuple[Array, ...]]:
    """The innermost fields of records of one type, side by side."""
    for name in arrays[0].dtype.names or ():
        parts = tuple(array[name] for array in arrays)
        yield from _fields(*parts) if parts[0].dtype.names else [parts]


def _same_places(old: World, world: World) -> bool:
    """Whether each state and action means in one what it means in the other."""
    if old is world:
        return True
    if old.layout() or world.layout():  # Such a world keeps something of its own for each run.
        return False
    shapes = [
        (each.name, each.states.size, each.actions.size, each.board and each.board.states.shape)
        for each in (old, world)
    ]
    same_actions = np.array_equal(old.require_model().legal, world.require_model().legal)
    return shapes[0] == shapes[1] and same_actions


def _can_walk_on(batch: Batch, old: World, world: World) -> bool:
    """Whether the episode can go on, as it can unless a hole was painted under the robot."""
    if world.board is None or world.episode_cap != old.episode_cap:
        return False
    layer, row, column = world.board.locate(batch.ledger["state"][0])
    return world.board.tiles(layer)[row, column] not in UNPLAYED_TILES
