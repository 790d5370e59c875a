"""The Brain's settings, and what it does at each step."""

from dataclasses import dataclass

import numpy as np

from qtrail.agents.agenda import AGENDA
from qtrail.agents.brain import memory
from qtrail.agents.brain.beliefs import believe
from qtrail.agents.brain.connections import connect, note_arrival
from qtrail.agents.brain.decoding import decode
from qtrail.agents.brain.memory import BrainTables, one_brain
from qtrail.agents.brain.planning import MOST_CREDIT, back_up, think
from qtrail.agents.brain.review import links_needed, refresh, review, review_soon
from qtrail.agents.choice import epsilon_greedy
from qtrail.agents.links import FIRST_CAPACITY, doubled
from qtrail.core.agent import DIVERGED, LEARNED, NEEDS_ROOM, Agent, AgentRules, Legal, Task
from qtrail.core.arrays import Floats, Record, Table
from qtrail.core.compile import rule, whole
from qtrail.core.settings import setting

# Exploring needs nearer goals to be worth more, even where the task does not discount.
_MOST_PLANNING_GAMMA = 0.998
_SEARCH_GAMMA = 0.99  # Until the first reward there is nothing for the task to discount.
_LARGEST_REWARD = 1e100  # Its square, over a whole horizon, must stay finite.


@rule
def _meet(brain: BrainTables, state: int, legal: Legal) -> None:
    """Take in a state on first standing in it."""
    mind, place = brain.mind[0], brain.states[state]
    if not place["known"]:
        place["known"], place["value"], place["announced"] = True, mind["hope"], mind["hope"]
        brain.known[mind["n_known"]] = state
        mind["n_known"] += 1
        for action in range(len(legal)):
            brain.pairs[state, action]["legal"] = legal[action]
        believe(brain, state)
        back_up(brain, state)


@rule
def act(tables: BrainTables, run: int, state: int, legal: Legal, rng: Record) -> int:
    brain, here = one_brain(tables, run), whole(state)
    if brain.mind[0]["beliefs_stale"]:
        refresh(brain)
    _meet(brain, here, legal)
    think(brain)
    back_up(brain, here)
    return epsilon_greedy(brain.q, legal, 0.0, rng)


@rule
def learn(
    tables: BrainTables,
    run: int,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    next_legal: Legal,
    terminated: bool,
    rng: Record,
) -> int:
    if abs(reward) > _LARGEST_REWARD:
        return DIVERGED
    brain, here, there = one_brain(tables, run), whole(state), whole(next_state)
    mind, pair = brain.mind[0], brain.pairs[state, action]
    mind["steps"] += 1
    brain.states[state]["visits"] += 1
    news = connect(brain, here, whole(action), reward, there, terminated)
    mind["rewarded"] |= reward != 0
    if there != here:
        place, depth = brain.states[there], brain.states[here]["depth"] + 1
        place["depth"] = min(place["depth"], depth) if place["known"] else depth
        note_arrival(brain, there, reward, terminated)
    if not terminated:
        _meet(brain, there, next_legal)
    # One more of many equal tries changes little, so beliefs then wait for a few.
    if news or pair["recheck"] or whole(pair["tries"]) % (1 + whole(pair["tries"]) // 16) == 0:
        believe(brain, here)
        back_up(brain, here)

    if (
        news
        and terminated
        and reward <= 0
        and (pair["tries"] == 1 or brain.states[there]["arrivals"] == 1)
    ):
        mind["lost_episodes"] += 1
    if news and (terminated or reward > 0 or mind["last_change"] == mind["steps"]):
        review_soon(brain)
    if mind["steps"] >= mind["next_review"]:
        review(brain)
    mind["links_wanted"] = links_needed(brain)
    return LEARNED if mind["links_wanted"] < len(brain.links) else NEEDS_ROOM


@rule
def end_episode(tables: BrainTables, run: int) -> None:
    tables.mind[run, 0]["episodes"] += 1


@dataclass(frozen=True, kw_only=True)
class Brain(Agent):
    """Remembers every event as a connection, learns what actions do, and plans with both."""

    name = "brain"
    rules = AgentRules(act, learn, end_episode)
    tables_type = BrainTables
    lanes = 1
    steps_per_pair = 100

    increment: float = setting(0.1, "Permanence gained by a connection that was right.", 0, 1)
    decrement: float = setting(
        0.05, "Permanence lost by one that was wrong, times the surprise.", 0, 1
    )
    generalise: bool = setting(True, "Expect an action to do in new states what it did in others.")
    thinking: int = setting(
        20, "States planned for at each step, on average at most.", 1, MOST_CREDIT
    )

    def layout(self, task: Task) -> dict[str, Table]:
        states, actions = task.n_states, task.n_actions
        return {
            "mind": Table((1,), memory.MIND),
            "links": Table((max(FIRST_CAPACITY, actions + 2),), memory.LINK),
            "pairs": Table((states, actions), memory.PAIR),
            "states": Table((states,), memory.STATE),
            "known": Table((states,), np.int64),
            "effects": Table((memory.MOST_EFFECTS,), memory.EFFECT),
            "laws": Table((actions,), memory.LAW),
            "agenda": Table((states + 1,), AGENDA),
            "q": Table((actions,)),
            "tally": Table((2 * states,), np.int32),
        }

    def start(self, tables: BrainTables, task: Task) -> None:
        mind = tables.mind
        for spec in self.specs():
            mind[spec.name] = getattr(self, spec.name)
        mind["gamma"], mind["task_gamma"] = _SEARCH_GAMMA, min(task.gamma, _MOST_PLANNING_GAMMA)
        mind["hope"], mind["own_way"], mind["credit"] = 1, 1, 0
        tables.laws["chance"][..., memory.OTHER] = 1

    def grow(self, tables: BrainTables) -> BrainTables:
        while tables.links.shape[1] <= tables.mind["links_wanted"].max():
            tables = tables._replace(links=doubled(tables.links))
        return tables

    def q_values(self, tables: BrainTables, task: Task) -> Floats:
        return np.array(
            [decode(one_brain(tables, run), task.gamma) for run in range(len(tables.q))]
        )

    def ablations(self) -> list[Agent]:
        return [self.create(self.changed() | {"generalise": False})] if self.generalise else []
