"""The Brain's beliefs as a Q-table: solved exactly, with caution in the place of hope."""

import numpy as np

from qtrail.agents.brain.memory import BrainTables
from qtrail.core.arrays import Floats
from qtrail.core.model import Model
from qtrail.solvers.optimal import solve_optimal

# At gamma 1, a shade less prefers the short way among equals and keeps every value finite.
_MOST_GAMMA = 1 - 1e-7
_LONGEST_HORIZON = 1000


def decode(brain: BrainTables, gamma: float) -> Floats:
    """(states, actions). A state that the Brain has never stood in is all zeros."""
    q = np.zeros(brain.pairs.shape)
    known = brain.known[: brain.mind[0]["n_known"]]
    if len(known):
        solved = solve_optimal(_believed_model(brain, gamma), min(gamma, _MOST_GAMMA)).q
        q[known] = solved[:-1]
    return q


def _believed_model(brain: BrainTables, gamma: float) -> Model:
    """The known states, renumbered, and one more that stands for all that is unknown."""
    known = brain.known[: brain.mind[0]["n_known"]].astype(np.int64)
    unknown = len(known)
    number = np.full(len(brain.states), unknown)
    number[known] = np.arange(unknown)
    links = brain.links[1 : brain.mind[0]["links_used"] + 1]
    links = links[links["chance"] > 0]
    state, action, target = number[links["state"]], links["action"], number[links["next_state"]]

    # What is unknown or at risk is taken to go as badly as a typical step, repeated for ever.
    pairs = brain.pairs[known]
    horizon = min(1 / max(1 - gamma, 1e-9), _LONGEST_HORIZON)
    worst = min(-brain.mind[0]["step_cost"] * horizon, links["reward"].min(initial=0))
    chance = links["chance"] * (1 - pairs["risk"][state, action])
    rest = np.ones(pairs.shape)
    np.subtract.at(rest, (state, action), chance)
    risky_state, risky_action = np.nonzero(pairs["legal"] & (rest > 1e-9))
    risky = np.ones(len(risky_state))
    return Model.from_outcomes(
        unknown + 1,
        pairs.shape[1],
        state=np.r_[state, state, risky_state],
        action=np.r_[action, action, risky_action],
        next_state=np.r_[target, target, np.full(len(risky), unknown)],
        probability=np.r_[
            chance * links["ending"],
            chance * (1 - links["ending"]),
            rest[risky_state, risky_action],
        ],
        reward=np.r_[
            links["reward"], links["reward"] + gamma * worst * (target == unknown), worst * risky
        ],
        terminated=np.r_[np.ones(len(links)), np.zeros(len(links)), risky],
    )
