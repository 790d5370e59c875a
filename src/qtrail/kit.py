"""What your own agents' and worlds' functions can call, compiled or not."""

from qtrail.agents.choice import best_value, epsilon_greedy
from qtrail.core.distributions import normal
from qtrail.core.rng import below, uniform

__all__ = ["below", "best_value", "epsilon_greedy", "normal", "uniform"]
