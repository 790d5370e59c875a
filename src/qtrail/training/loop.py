"""The one loop that joins any agent to any world. It can stop after any step and go on later."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from qtrail.core.agent import DIVERGED, NEEDS_ROOM, AgentRules
from qtrail.core.arrays import Array, Bools, Tables
from qtrail.core.compile import kernel, rule
from qtrail.core.world import WorldRules
from qtrail.training.ledger import BAD_REWARD, FINISHED, RUNNING, close_episode

# Up to this many actions, each count gets its own compiled loop with the choice unrolled.
MOST_UNROLLED_ACTIONS = 10

Advance = Callable[[Tables, Tables, Array, Array, Bools, int, int, int, int], None]


@cache
def build_loop(agent_rules: AgentRules, world_rules: WorldRules, unrolled: int) -> Advance:
    """The loop for one agent and one kind of world.

    `unrolled` is the number of actions if all are always legal, or 0 to read `world.legal`.
    """
    act, learn, end_episode = agent_rules
    reset, step = world_rules
    every_action = (True,) * unrolled
    masked = unrolled == 0

    @rule
    def take_step(agent: Tables, world: Tables, ledger: Array, curves: Array, index: int) -> None:
        run = ledger[index]
        if run["steps"] == run["episode_start"]:
            if run["cut_short"]:
                run["cut_short"] = False
                end_episode(agent, index)
            run["state"] = reset(world, index, run["world_rng"])
            run["next_check"] = min(run["steps"] + run["episode_cap"], run["step_budget"])
        state = run["state"]
        legal = world.legal[state] if masked else every_action
        action = act(agent, index, state, legal, run["agent_rng"])
        next_state, reward, terminated, truncated, success = step(
            world, index, state, action, run["world_rng"]
        )
        if not abs(reward) < math.inf:
            run["status"] = BAD_REWARD
            return
        next_legal = world.legal[next_state] if masked else every_action
        status = learn(
            agent,
            index,
            state,
            action,
            reward,
            next_state,
            next_legal,
            terminated,
            run["agent_rng"],
        )
        if status == DIVERGED:
            run["status"] = DIVERGED
            return

        run["state"] = next_state
        run["episode_return"] += reward
        if reward != 0:
            run["reward_seen"] = True
        if success:
            run["succeeded"] = True
        run["steps"] += 1
        if terminated or truncated or run["steps"] >= run["next_check"]:
            if terminated or truncated or run["steps"] - run["episode_start"] >= run["episode_cap"]:
                close_episode(run, curves[index], terminated)
                end_episode(agent, index)
            spent = run["steps"] >= run["step_budget"] or run["episodes"] >= run["episode_budget"]
            if spent:
                run["status"] = FINISHED
        if status == NEEDS_ROOM:
            run["status"] = NEEDS_ROOM

    @kernel
    def advance(
        agent: Tables,
        world: Tables,
        ledger: Array,
        curves: Array,
        stop: Bools,
        first: int,
        last: int,
        lanes: int,
        rounds: int,
    ) -> None:
        """Give runs first to last - 1 up to `rounds` steps each, or fewer once `stop` is set."""
        for group in range(first, last, lanes):
            group_end = min(group + lanes, last)
            for _ in range(rounds):
                busy = False
                for lane in range(group, group_end):
                    index = np.uint32(lane)  # Unsigned, so indexing skips its test for negatives.
                    if ledger[index]["status"] == RUNNING:
                        take_step(agent, world, ledger, curves, index)  # type: ignore[arg-type]
                        busy = True
                if stop[0]:
                    return
                if not busy:
                    break

    return advance
