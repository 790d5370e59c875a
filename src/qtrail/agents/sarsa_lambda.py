"""Sarsa(lambda) with replacing traces (Singh and Sutton, 1996)."""

from dataclasses import dataclass

from qtrail.agents.episode import EpisodeTables, act_as_chosen, choose_next, end_episode, follow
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
    """Sarsa's error, shared among the recent pairs."""
    future = 0.0 if terminated else choose_next(agent, run, next_state, next_legal, rng)
    follow(agent.memo[run], state, next_state)
    return spread_error(agent, run, state, action, reward + agent.parameters[run]["gamma"] * future)


@dataclass(frozen=True, kw_only=True)
class SarsaLambda(Tracing):
    """Sarsa that passes each surprise back along the steps that led to it."""

    name = "sarsa-lambda"
    rules = AgentRules(act_as_chosen, learn, end_episode)
