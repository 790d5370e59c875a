"""An agent's account of one decision, in state and action numbers."""

from typing import NamedTuple


class Expectation(NamedTuple):
    """One thing that an action may do."""

    next_state: int
    chance: float
    reward: float
    ending: float  # The chance that the episode then ends.
    seen: int  # 0 if it is expected only from what the action did elsewhere.
    permanence: float


class Option(NamedTuple):
    action: int
    value: float
    tries: int
    sureness: float  # From 0, no idea what it does, to 1, no doubt left.
    shared: float  # The share of the belief that comes from other states.
    outcomes: list[Expectation]


class Reasons(NamedTuple):
    options: list[Option]  # The best first. Empty if the agent has never been in the state.
    route: list[tuple[int, int]]  # Each planned action, and the state it should lead to.
    route_ends: bool  # If not, it goes round, or leads out of what is known.
