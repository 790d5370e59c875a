"""One batch whose runs have different settings. Settings are data, so they share one loop."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qtrail.core.agent import Agent, Task
from qtrail.core.arrays import Array, Table
from qtrail.core.world import World
from qtrail.training.batch import Batch
from qtrail.training.ledger import CURVE_POINTS, POINT

_CURVE = Table((CURVE_POINTS,), POINT)


class Group(NamedTuple):
    """The runs of one setting."""

    agent: Agent
    seeds: Sequence[int]


def batch_kind(agent: Agent, task: Task) -> Hashable:
    """Equal for settings that can share a batch: they have the same rules and table shapes."""
    shapes = tuple((table.shape, np.dtype(table.dtype)) for table in agent.layout(task).values())
    return type(agent), agent.rules, agent.lanes, shapes


def bytes_a_run(agent: Agent, task: Task, world: World) -> int:
    """Before any table grows."""
    tables = (*agent.layout(task).values(), *world.layout().values(), _CURVE)
    return sum(table.nbytes for table in tables)


def start_mixed(world: World, groups: Sequence[Group], gamma: float) -> Batch:
    """Fresh runs of each group in turn. All must be of one `batch_kind`."""
    parts = [Batch.start(world, agent, gamma, seeds) for agent, seeds in groups]
    first = parts[0]
    if len(parts) == 1:
        return first
    ledger = _joined([part.ledger for part in parts])
    columns = zip(*(part.tables for part in parts), strict=True)
    return replace(
        first,
        tables=type(first.tables)(*map(_joined, columns)),
        world_state={name: table.allocate(len(ledger)) for name, table in world.layout().items()},
        ledger=ledger,
        curves=_CURVE.allocate(len(ledger)),
    )


def _joined(arrays: Sequence[Array]) -> Array:
    whole = Table(arrays[0].shape[1:], arrays[0].dtype).allocate(sum(map(len, arrays)))
    return np.concatenate(arrays, out=whole)


def split(batch: Batch, groups: Sequence[Group]) -> list[Batch]:
    """Each group's runs as a batch of its own agent. They are views, not copies."""
    ends = np.cumsum([len(group.seeds) for group in groups])
    shares = [slice(end - len(group.seeds), end) for group, end in zip(groups, ends, strict=True)]
    return [
        replace(
            batch,
            agent=group.agent,
            tables=type(batch.tables)(*(table[runs] for table in batch.tables)),
            world_state={name: table[runs] for name, table in batch.world_state.items()},
            ledger=batch.ledger[runs],
            curves=batch.curves[runs],
        )
        for group, runs in zip(groups, shares, strict=True)
    ]
