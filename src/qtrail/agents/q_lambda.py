"""Watkins's Q(lambda) with replacing traces (Watkins, 1989)."""

from dataclasses import dataclass

from qtrail.agents.choice import best_value
from qtrail.agents.episode import EpisodeTables, end_episode, follow
from qtrail.agents.exploration import act
from qtrail.agents.traces import Tracing, spread_error
from qtrail.core.agent import AgentRules, Legal
from qtrail.core.arrays import Record
from qtrail.core.compile import rule


@rule
def learn(
    agent: EpisodeTables,
    run: int,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    next_legal: Legal,
    terminated: bool,
    rng: Record,
) -> int:
    """Q-learning's error, shared among the pairs since the last action that was not greedy."""
    memo, next_values = agent.memo[run], agent.q[run, next_state]
    follow(memo, state, next_state)
    if agent.q[run, state, action] < memo["future"]:
        memo["length"] = 0
    future = 0.0 if terminated else best_value(next_values, next_legal)
    target = reward + agent.parameters[run]["gamma"] * future
    status = spread_error(agent, run, state, action, target)
    memo["future"] = best_value(next_values, next_legal)  # What a greedy next action is worth.
    return status


@dataclass(frozen=True, kw_only=True)
class QLambda(Tracing):
    """Q-learning that passes each surprise back, as far as its last exploring step."""

    name = "q-lambda"
    rules = AgentRules(act, learn, end_episode)
