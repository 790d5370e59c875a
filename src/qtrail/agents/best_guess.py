"""The Q-table of a counted model, solved exactly and without any bonus for exploring."""

import numpy as np

from qtrail.core.agent import Task
from qtrail.core.arrays import Floats, Ints, Tables
from qtrail.core.model import Model
from qtrail.solvers.optimal import solve_optimal

# At gamma 1, a shade less prefers the short way among equals and keeps every value finite.
_MOST_GAMMA = 1 - 1e-7
_LONGEST_HORIZON = 1000


def solved(learned: Model, gamma: float) -> Floats:
    return solve_optimal(learned, min(gamma, _MOST_GAMMA)).q


def for_ever(reward: float, gamma: float) -> float:
    """The return of one reward at every step, kept finite at gamma 1."""
    return reward / max(1 - gamma, 1 / _LONGEST_HORIZON)


def best_guess(tables: Tables, task: Task) -> Floats:
    """(runs, states, actions). A state that a run has never stood in is all zeros."""
    q = np.zeros(tables.q.shape)
    for run, mind in enumerate(tables.mind):
        if mind["links_used"]:
            known = tables.known[run, : mind["n_known"]]
            model = _counted_model(tables, run, known, task.gamma)
            q[run, known] = solved(model, task.gamma)
    return q


def _counted_model(tables: Tables, run: int, known: Ints, gamma: float) -> Model:
    """The known states, renumbered. An untried action is the worst reward, repeated for ever."""
    links = tables.links[run, 1 : tables.mind[run]["links_used"] + 1]
    number = np.zeros(tables.q.shape[1], np.int64)
    number[known] = np.arange(len(known))
    tries = tables.pairs["tries"][run, known]
    state, action = number[links["state"]], links["action"]
    idle_state, idle_action = np.nonzero(tables.legal[run, known] & (tries == 0))
    idle = np.ones(len(idle_state))
    worst = for_ever(links["reward"].min(initial=0), gamma)
    return Model.from_outcomes(
        *tries.shape,
        state=np.r_[state, idle_state],
        action=np.r_[action, idle_action],
        next_state=np.r_[number[links["next_state"]], idle_state],
        probability=np.r_[links["count"] / tries[state, action], idle],
        reward=np.r_[links["reward"], worst * idle],
        terminated=np.r_[links["terminated"], idle],
    )
