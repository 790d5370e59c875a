"""Recording each transition. It wraps a world's rules, so a loop without it pays nothing."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from qtrail.core.arrays import Array, Bools, Ints, Record, Tables, record
from qtrail.core.compile import rule
from qtrail.core.spaces import Space
from qtrail.core.world import Outcome, WorldRules

TRANSITION = record(
    state=np.int64,
    action=np.int64,
    reward=np.float64,
    next_state=np.int64,
    terminated=np.bool_,
    truncated=np.bool_,
)
TAPE_LENGTH = 2**15

# Takes one run's next transitions, and the space that numbers their states.
Log: TypeAlias = Callable[[Array, Space], None]


class Recorded(NamedTuple):
    world: Tables
    legal: Bools
    ledger: Array
    tape: Array
    used: Ints


@cache
def recorded(rules: WorldRules) -> WorldRules:
    world_reset, world_step = rules.reset, rules.step

    @rule
    def reset(recorder: Recorded, run: int, rng: Record) -> int:
        return world_reset(recorder.world, run, rng)

    @rule
    def step(recorder: Recorded, run: int, state: int, action: int, rng: Record) -> Outcome:
        outcome = world_step(recorder.world, run, state, action, rng)
        next_state, reward, terminated, truncated, _ = outcome
        if abs(reward) < math.inf:
            entry, clock = recorder.tape[recorder.used[0]], recorder.ledger[run]
            timed_out = clock["steps"] + 1 - clock["episode_start"] >= clock["episode_cap"]
            entry["state"], entry["action"] = state, action
            entry["reward"], entry["next_state"] = reward, next_state
            entry["terminated"] = terminated
            entry["truncated"] = (truncated or timed_out) and not terminated
            recorder.used[0] += 1
        return outcome

    return rules._replace(reset=reset, step=step)
