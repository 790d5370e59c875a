"""A job is one batch of the loop. It runs here or on a cluster, with the same result."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qtrail.core.agent import DIVERGED, Agent
from qtrail.core.arrays import Array
from qtrail.core.errors import TrainingError
from qtrail.experiments.sweep.scoring import figures_of
from qtrail.experiments.sweep.study import Arena
from qtrail.results.runs import Runs
from qtrail.training.batch import task_of
from qtrail.training.driver import Driver, Effort, Progress
from qtrail.training.ledger import BAD_REWARD, FINISHED, RUNNING
from qtrail.training.mixed import Group, batch_kind, bytes_a_run, split, start_mixed
from qtrail.worlds.gym.live import LiveWorld

# A job should take a few seconds on one core, since that is what a crash can cost.
_QUICK_STEPS, _SLOW_STEPS, _LIVE_STEPS = 2**27, 2**22, 2**19
_MOST_BYTES = 2**26


@dataclass(frozen=True)
class Job:
    arena: Arena
    groups: Sequence[Group]
    final: bool  # A winner on fresh seeds, of which more is kept.

    def __len__(self) -> int:
        return sum(len(group.seeds) for group in self.groups)

    def by_group(self, rows: Array) -> Iterator[tuple[Agent, Array]]:
        ends = np.cumsum([len(group.seeds) for group in self.groups])
        return zip((group.agent for group in self.groups), np.split(rows, ends[:-1]), strict=True)


def plan_jobs(
    arena: Arena, groups: Iterable[Group], final: bool, threads: int, most_runs: int | None
) -> Iterator[Job]:
    """Put settings that can share a batch together, and cut them into batches of a good size."""
    task = task_of(arena.world, arena.gamma)
    kinds: dict[Hashable, list[Group]] = defaultdict(list)
    for group in groups:
        kinds[group.agent if final else batch_kind(group.agent, task)].append(group)
    for alike in kinds.values():
        agent = alike[0].agent
        live = isinstance(arena.world, LiveWorld)
        steps = _LIVE_STEPS if live else _QUICK_STEPS if agent.lanes > 1 else _SLOW_STEPS
        at_once = threads * (1 if live else agent.lanes)
        size = max(min(threads * steps // arena.steps, most_runs or steps) // at_once, 1) * at_once
        size = min(size, max(_MOST_BYTES // bytes_a_run(agent, task, arena.world), threads))
        yield from (Job(arena, part, final) for part in _portions(alike, size))


def _portions(groups: Sequence[Group], size: int) -> Iterator[list[Group]]:
    portion, room = list[Group](), size
    for agent, seeds in groups:
        first = 0
        while taken := seeds[first : first + room]:
            portion.append(Group(agent, taken))
            first, room = first + len(taken), room - len(taken)
            if not room:
                yield portion
                portion, room = [], size
    if portion:
        yield portion


def run_job(job: Job, threads: int = 1, progress: Progress | None = None) -> Array:
    """A row for each run, in order."""
    arena = job.arena
    batch = start_mixed(arena.world, job.groups, arena.gamma)
    batch.allow(arena.steps, None)
    status, spent = batch.ledger["status"], Effort()
    diverged, cut_off = np.zeros((2, len(batch)), bool)
    # The driver stops every run when one diverges. Here that is a result, so the rest go on.
    while batch.has_budget:
        driver = Driver(batch, arena.world, threads, progress)
        driver.effort = spent = replace(spent, fault=None)
        driver.run()
        if spent.interrupted:
            raise KeyboardInterrupt
        if (status == BAD_REWARD).any():
            raise TrainingError(f"{arena.label}: {spent.fault}") from spent.error
        diverged |= status == DIVERGED
        if isinstance(arena.world, LiveWorld):  # One stopped midway has lost its environment.
            cut_off |= (status == RUNNING) & (batch.ledger["steps"] > 0)
        status[diverged | cut_off] = FINISHED

    groups = [Runs(arena.world, part) for part in split(batch, job.groups)]
    rows = figures_of(arena, groups, diverged | cut_off, job.final)
    if job.final:
        rows["training_seconds"] = spent.busy_seconds / len(rows)
        rows["cpu_seconds"] = spent.cpu_seconds / len(rows)
    if cut_off.any():
        shares = zip(job.by_group(rows["seed"]), job.by_group(cut_off), strict=True)
        again = [Group(agent, seeds[own].tolist()) for (agent, seeds), (_, own) in shares]
        rows[cut_off] = run_job(replace(job, groups=[x for x in again if x.seeds]), threads)
    return rows
