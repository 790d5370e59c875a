"""Replacing eligibility traces, kept as a short list of the pairs whose traces are alive."""

import math
from dataclasses import dataclass

import numpy as np

from qtrail.agents.episode import Episodic
from qtrail.agents.temporal_difference import step_size
from qtrail.core.agent import DIVERGED, LEARNED, Task
from qtrail.core.arrays import Record, Tables
from qtrail.core.compile import rule
from qtrail.core.settings import setting

FAINTEST = 1e-3  # A fainter trace is dropped.
MOST_TRACES = 10_000  # Where traces hardly fade, the oldest is dropped beyond this many.


@rule
def spread_error(agent: Tables, run: int, state: int, action: int, target: float) -> int:
    """Every pair moves by alpha * its trace * (target - Q(s, a)), and this pair's trace is 1."""
    if not abs(target) <= agent.parameters[run]["limit"]:
        return DIVERGED
    memo, trail, q = agent.memo[run], agent.trail[run], agent.q[run]
    error, fading, kept = target - q[state, action], memo["fading"], 0
    for place in range(memo["length"]):
        old = trail[np.uint32(place)]
        trace = old["trace"] * fading
        if trace >= FAINTEST and (old["state"] != state or old["action"] != action):
            q[old["state"], old["action"]] += old["alpha"] * trace * error
            if place > 0 or memo["length"] < len(trail):
                _keep(trail[np.uint32(kept)], old["state"], old["action"], old["alpha"], trace)
                kept += 1
    alpha = step_size(agent, run, state, action)
    q[state, action] += alpha * error
    _keep(trail[kept], state, action, alpha, 1.0)
    memo["length"] = kept + 1
    return LEARNED


@rule
def _keep(step: Record, state: int, action: int, alpha: float, trace: float) -> None:
    step["state"], step["action"], step["alpha"], step["trace"] = state, action, alpha, trace


@dataclass(frozen=True, kw_only=True)
class Tracing(Episodic):
    """The base of agents that pass each error back along the episode."""

    trace_decay: float = setting(0.7, "Lambda: how much of an error passes a step back.", 0, 1)

    def trail_length(self, task: Task) -> int:
        fading = max(task.gamma * self.trace_decay, FAINTEST)
        alive = math.log(FAINTEST) / math.log(fading) if fading < 1 else math.inf
        return int(min(alive + 2, task.n_states * task.n_actions + 1, MOST_TRACES))

    def start(self, tables: Tables, task: Task) -> None:
        super().start(tables, task)
        tables.memo["fading"] = task.gamma * self.trace_decay
