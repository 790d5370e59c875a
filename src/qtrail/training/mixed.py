"""One batch whose runs have different settings. Settings are data, so they share one loop."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from qtrail.core.agent import Agent, Task
from qtrail.core.arrays import Table, Tables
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
    batch = Batch.start(world, groups[0].agent, gamma, [x for _, seeds in groups for x in seeds])
    for (agent, _), runs in zip(groups[1:], _shares(groups)[1:], strict=True):
        tables = _tables_of(batch, runs)
        for name, table in agent.layout(batch.task).items():
            getattr(tables, name)[...] = table.fill
        agent.start(tables, batch.task)
    return batch


def _shares(groups: Sequence[Group]) -> list[slice]:
    ends = accumulate((len(group.seeds) for group in groups), initial=0)
    return [slice(*pair) for pair in pairwise(ends)]


def _tables_of(batch: Batch, runs: slice) -> Tables:
    return type(batch.tables)(*(table[runs] for table in batch.tables))


def split(batch: Batch, groups: Sequence[Group]) -> list[Batch]:
    """Each group's runs as a batch of its own agent. They are views, not copies."""
    return [
        replace(
            batch,
            agent=group.agent,
            tables=_tables_of(batch, runs),
            world_state={name: table[runs] for name, table in batch.world_state.items()},
            ledger=batch.ledger[runs],
            curves=batch.curves[runs],
        )
        for group, runs in zip(groups, _shares(groups), strict=True)
    ]
