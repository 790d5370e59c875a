"""What table-based temporal-difference learners share: settings, schedules and the update."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qtrail.agents.choice import epsilon_greedy
from qtrail.core.agent import DIVERGED, LEARNED, Agent, Legal, Task
from qtrail.core.arrays import Array, Floats, Record, Table, record, run_record
from qtrail.core.compile import rule
from qtrail.core.errors import QtrailError
from qtrail.core.settings import setting

SCHEDULE = record(level=np.float64, decay=np.float64, half_life=np.float64, floor=np.float64)
PARAMETERS = run_record(alpha=SCHEDULE, epsilon=SCHEDULE, gamma=np.float64, limit=np.float64)


class QTables(NamedTuple):
    q: Floats
    parameters: Array
    pair_visits: Floats  # Counted only while a schedule needs them.
    state_visits: Floats


@rule
def next_rate(schedule: Record, visits: Floats, index: int) -> float:
    """A schedule's rate for one more visit: level / (1 + visits / half_life), down to its floor."""
    rate: float = schedule["level"]
    if schedule["half_life"] > 0:
        rate = rate * schedule["half_life"] / (schedule["half_life"] + visits[index])
        rate = max(rate, schedule["floor"])
        visits[index] += 1
    return rate


@rule
def act(agent: QTables, run: int, state: int, legal: Legal, rng: Record) -> int:
    epsilon = next_rate(agent.parameters[run]["epsilon"], agent.state_visits[run], state)
    return epsilon_greedy(agent.q[run, state], legal, epsilon, rng)


@rule
def move_toward(agent: QTables, run: int, state: int, action: int, target: float) -> int:
    """Q(s, a) += alpha * (target - Q(s, a))"""
    parameters = agent.parameters[run]
    if not abs(target) <= parameters["limit"]:
        return DIVERGED
    alpha = next_rate(parameters["alpha"], agent.pair_visits[run, state], action)
    agent.q[run, state, action] += alpha * (target - agent.q[run, state, action])
    return LEARNED


@rule
def _decay(schedule: Record) -> None:
    schedule["level"] = max(schedule["level"] - schedule["decay"], schedule["floor"])


@rule
def end_episode(agent: QTables, run: int) -> None:
    _decay(agent.parameters[run]["alpha"])
    _decay(agent.parameters[run]["epsilon"])


class Schedule(NamedTuple):
    level: float
    decay: float
    half_life: float
    floor: float


# Counting visits, not episodes, lets one default suit worlds of every size and any budget.
DEFAULT_SCHEDULES = {
    "alpha": Schedule(level=1.0, decay=0.0, half_life=50.0, floor=0.001),
    "epsilon": Schedule(level=1.0, decay=0.0, half_life=100.0, floor=0.1),
}


@dataclass(frozen=True, kw_only=True)
class TemporalDifference(Agent):
    """The base of agents that keep a Q-table and explore epsilon-greedily."""

    tables_type = QTables

    alpha: float | None = setting(
        None, "Step size. Unset, it falls from 1 as a pair is visited.", 0, 1, open_low=True
    )
    alpha_decay: float = setting(0.0, "Taken off alpha after each episode.", 0, 1)
    alpha_half_life: float | None = setting(
        None, "Visits to a state and action after which alpha is half.", 0, 1e15, open_low=True
    )
    alpha_min: float | None = setting(None, "The floor of alpha's schedule.", 0, 1)
    epsilon: float | None = setting(
        None, "Chance of a random action. Unset, it falls from 1 as a state is visited.", 0, 1
    )
    epsilon_decay: float = setting(0.0, "Taken off epsilon after each episode.", 0, 1)
    epsilon_half_life: float | None = setting(
        None, "Visits to a state after which epsilon is half.", 0, 1e15, open_low=True
    )
    epsilon_min: float | None = setting(None, "The floor of epsilon's schedule.", 0, 1)
    initial_q: float = setting(0.0, "Starting Q value. A high one drives exploration.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for rate in DEFAULT_SCHEDULES:
            level, _, _, floor = self.schedule(rate)
            if floor > level:
                raise QtrailError(f"{rate}_min ({floor:g}) must not be above {rate} ({level:g}).")

    def schedule(self, rate: str) -> Schedule:
        """The schedule of "alpha" or "epsilon". Defaults apply only to what the user left open."""
        level, decay, half_life, floor = (
            getattr(self, rate + part) for part in ("", "_decay", "_half_life", "_min")
        )
        if level is not None:
            return Schedule(level, decay, half_life or 0.0, floor or 0.0)
        default = DEFAULT_SCHEDULES[rate]
        half_life = half_life or (0.0 if decay else default.half_life)
        return Schedule(default.level, decay, half_life, default.floor if floor is None else floor)

    def layout(self, task: Task) -> dict[str, Table]:
        pairs = (task.n_states, task.n_actions)
        return {
            "q": Table(pairs, fill=self.initial_q),
            "parameters": Table((), PARAMETERS),
            "pair_visits": Table(pairs),
            "state_visits": Table((task.n_states,)),
        }

    def start(self, tables: QTables, task: Task) -> None:
        for rate in DEFAULT_SCHEDULES:
            tables.parameters[rate] = self.schedule(rate)
        tables.parameters["gamma"] = task.gamma
        tables.parameters["limit"] = task.value_limit + abs(self.initial_q)

    def q_values(self, tables: QTables, task: Task) -> Floats:
        return tables.q
