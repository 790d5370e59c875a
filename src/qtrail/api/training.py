"""qt.train"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from qtrail.api.agents import agent as as_agent
from qtrail.api.worlds import world as as_world
from qtrail.core.errors import QtrailError, TrainingError, warn
from qtrail.core.world import World
from qtrail.results.runs import Runs, Trained
from qtrail.training import plan
from qtrail.training.batch import Batch
from qtrail.training.driver import Driver
from qtrail.views.progress import progress_bar


def train(
    world: Any,
    agent: Any = "q-learning",
    *,
    gamma: float | None = None,
    steps: float | None = None,
    episodes: float | None = None,
    seeds: int | Iterable[int] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Runs:
    """Train one run for each seed, until `steps` or `episodes` are spent.

    Given earlier runs or one of them as `agent`, it goes on from a copy of them. After Ctrl-C it
    returns what has been learned so far, with a warning and `interrupted` set.
    """
    world = as_world(world)
    steps, episodes = plan.check_budget(steps, episodes)
    threads = plan.check_threads(threads)
    if isinstance(agent, Runs | Trained):
        batch = _resume(agent if isinstance(agent, Runs) else agent.run, world, gamma, seeds, seed)
    else:
        chosen = plan.check_seeds(1 if seeds is None else seeds, 0 if seed is None else seed)
        batch = Batch.start(world, as_agent(agent), plan.check_gamma(world, gamma), chosen)
    batch.allow(steps if steps or episodes else plan.default_steps(world, batch.agent), episodes)
    with progress_bar(batch.agent.name, progress) as report:
        runs = Runs(world, batch, Driver(batch, world, threads, report).run())
    if runs.effort.fault:
        raise TrainingError(runs.effort.fault, runs)
    if runs.interrupted:
        warn(f"Interrupted after {runs.steps.mean():,.0f} steps a run. The result is partial.")
    elif not batch.ledger["reward_seen"].any() and (note := runs.no_reward_note()):
        warn(note)
    return runs


def _resume(runs: Runs, world: World, gamma: float | None, seeds: Any, seed: Any) -> Batch:
    if seed is not None or not (seeds is None or np.array_equal(seeds, len(runs))):
        raise QtrailError("Resumed runs keep their own seeds. Leave out seeds and seed.")
    if gamma is not None and world.discount(gamma) != runs.gamma:
        raise QtrailError(f"These runs learned at gamma {runs.gamma:g}, and must go on with it.")
    plan.check_gamma(world, runs.gamma)
    batch = runs.batch.select(np.arange(len(runs)))
    if not world.same_as(runs.world):
        batch.move_to(world)
    return batch
