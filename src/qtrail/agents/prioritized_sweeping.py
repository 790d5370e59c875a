"""Prioritized sweeping (Moore and Atkeson, 1993)."""

from dataclasses import dataclass

from qtrail.agents.dithering import DitheringPlanner, DitheringTables, act
from qtrail.agents.exploration import end_episode
from qtrail.agents.learned_model import believe_counts, remember
from qtrail.agents.sweeping import back_up, sweep
from qtrail.core.agent import DIVERGED, AgentRules, Legal
from qtrail.core.arrays import Record
from qtrail.core.compile import rule
from qtrail.core.settings import setting


@rule
def learn(
    agent: DitheringTables,
    run: int,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    next_legal: Legal,
    terminated: bool,
    rng: Record,
) -> int:
    """Update the pair just taken, then pass the largest changes back through the model."""
    status = remember(agent, run, state, action, reward, next_state, next_legal, terminated)
    if status != DIVERGED:
        believe_counts(agent.links[run], agent.pairs[run, state, action])
        back_up(agent, run, state, action)
        sweep(agent, run, agent.mind[run]["planning"])
    return status


@dataclass(frozen=True, kw_only=True)
class PrioritizedSweeping(DitheringPlanner):
    """Plans backward from each surprise, the largest first."""

    name = "prioritized-sweeping"
    rules = AgentRules(act, learn, end_episode)

    planning: int = setting(10, "States whose change is passed on after each step.", 1, 10**6)
