"""The model that the planning agents count from experience, and the Q values that follow from it.

Each agent sets the links' `chance` and the pairs' `payoff` in its own way. Then
Q(s, a) = payoff + gamma * the sum over links of chance * V(s').
"""

from dataclasses import dataclass

import numpy as np

from qtrail.agents import links as linking
from qtrail.agents.agenda import AGENDA
from qtrail.core.agent import DIVERGED, LEARNED, NEEDS_ROOM, Agent, Legal, Task
from qtrail.core.arrays import Array, Record, Table, Tables, record, run_record
from qtrail.core.compile import rule, whole

LINK = record(**linking.LINK_FIELDS, chance=np.float64, scatter=np.float64)
PAIR = record(**linking.PAIR_FIELDS, payoff=np.float64, last_tried=np.int64)
STATE = record(**linking.STATE_FIELDS, known=np.bool_, value=np.float64)
MIND = run_record(
    **linking.POOL_FIELDS,
    steps=np.int64,
    n_known=np.int64,
    gamma=np.float64,
    hope=np.float64,  # What an untried action is taken to be worth.
    limit=np.float64,
    tolerance=np.float64,
    revised=np.int64,  # Known states whose beliefs are up to date, while all are being revised.
    to_revise=np.int64,
    credit=np.int64,
    hope_rises=np.bool_,
    # Settings, each used by the agents that have one of its name.
    alpha=np.float64,
    planning=np.int64,
    memory=np.float64,
    kappa=np.float64,
    known_after=np.float64,
    prior=np.float64,
)
# Where bonuses or hopes are added up, some discount must keep the sum finite.
MOST_HOPEFUL_GAMMA = 0.998
_LARGEST_REWARD = 1e100  # Its square must stay finite.
_TOLERANCE = 0.01  # Of one step's discount. Smaller relative changes are not passed on.


@rule
def meet(agent: Tables, run: int, state: int, legal: Legal) -> None:
    """Take in a state on first standing in it."""
    mind, place = agent.mind[run], agent.states[run, state]
    if not place["known"]:
        place["known"], place["value"] = True, mind["hope"]
        agent.known[run, mind["n_known"]] = state
        mind["n_known"] += 1
        for action in range(len(legal)):
            agent.legal[run, state, action] = legal[action]
            agent.q[run, state, action] = agent.pairs[run, state, action]["payoff"] = mind["hope"]


@rule
def remember(
    agent: Tables,
    run: int,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    next_legal: Legal,
    terminated: bool,
) -> int:
    """Count a step, and return the status that `learn` should."""
    mind, links, pair = agent.mind[run], agent.links[run], agent.pairs[run, state, action]
    if not abs(reward) <= mind["limit"]:
        return DIVERGED
    if not terminated:
        meet(agent, run, next_state, next_legal)
    if 0 < mind["memory"] < pair["tries"] + 1:
        _fade(links, pair, (mind["memory"] - 1) / pair["tries"])
    index = whole(linking.find_link(links, pair, next_state, terminated))
    if index == 0:
        pairs, states = agent.pairs[run], agent.states[run]
        index = linking.add_link(links, mind, pairs, states, state, action, next_state, terminated)
    link = links[index]
    surprise = reward - link["reward"]
    linking.count_outcome(link, pair, reward)
    link["scatter"] += surprise * (reward - link["reward"])  # The sum of squared deviations.
    mind["steps"] += 1
    pair["last_tried"] = mind["steps"]
    return LEARNED if mind["links_used"] + 1 < len(links) else NEEDS_ROOM


@rule
def _fade(links: Array, pair: Record, share: float) -> None:
    pair["tries"] *= share
    index = pair["first_out"]
    while index:
        links[index]["count"] *= share
        index = links[index]["next_out"]


@rule
def believe_counts(links: Array, pair: Record) -> None:
    """Take a tried pair's outcomes to be as likely as they have been frequent."""
    pair["payoff"], index = 0.0, pair["first_out"]
    while index:
        link = links[index]
        link["chance"] = link["count"] / pair["tries"]
        pair["payoff"] += link["chance"] * link["reward"]
        index = link["next_out"]


@rule
def expected_return(agent: Tables, run: int, pair: Record) -> float:
    future, index = 0.0, pair["first_out"]
    while index:
        link = agent.links[run, index]
        if not link["terminated"]:
            future += link["chance"] * agent.states[run, link["next_state"]]["value"]
        index = link["next_out"]
    return pair["payoff"] + agent.mind[run]["gamma"] * future  # type: ignore[no-any-return]


@dataclass(frozen=True, kw_only=True)
class Planner(Agent):
    """The base of agents that learn a model and plan with it."""

    lanes = 1
    steps_per_pair = 1000

    def layout(self, task: Task) -> dict[str, Table]:
        pairs = (task.n_states, task.n_actions)
        return {
            "q": Table(pairs),
            "mind": Table((), MIND),
            "links": Table((linking.FIRST_CAPACITY,), LINK),
            "pairs": Table(pairs, PAIR),
            "states": Table((task.n_states,), STATE),
            "legal": Table(pairs, np.bool_),
            "known": Table((task.n_states,), np.uint32),
            "agenda": Table((task.n_states + 1,), AGENDA),
        }

    def start(self, tables: Tables, task: Task) -> None:
        mind = tables.mind
        for spec in self.specs():
            if spec.name in (MIND.names or ()):
                mind[spec.name] = getattr(self, spec.name) or 0
        mind["gamma"], mind["limit"] = task.gamma, min(task.value_limit, _LARGEST_REWARD)
        mind["tolerance"] = _TOLERANCE * (1 - min(task.gamma, MOST_HOPEFUL_GAMMA))

    def grow(self, tables: Tables) -> Tables:
        return tables._replace(links=linking.doubled(tables.links))
