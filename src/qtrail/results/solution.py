"""The exact optimum of a world."""

from functools import cached_property
from typing import Any

from qtrail.core.arrays import Ints
from qtrail.core.errors import QtrailError
from qtrail.core.settings import Spec, check_count
from qtrail.core.world import World
from qtrail.results.policy import Policy
from qtrail.solvers.finite import best_success_rate, solve_finite
from qtrail.solvers.optimal import solve_optimal

_MOST_SUMMARY_WORK = 3e8  # Outcomes times steps: about a second.


class Solution(Policy):
    """The optimal policy. With a `horizon`, `v`, `q` and `policy` are those of the first step."""

    def __init__(self, world: World, gamma: float, horizon: int | None = None) -> None:
        model = world.require_model()
        self.horizon = None if horizon is None else check_count("horizon", horizon)
        self.plan: Ints | None = None
        if self.horizon is None:
            optimum = solve_optimal(model, gamma)
        else:
            optimum, self.plan = solve_finite(model, gamma, self.horizon)
        super().__init__(world, gamma, optimum.q, optimum.policy)
        self.v = optimum.v

    @cached_property
    def value(self) -> float:
        return self.world.require_model().from_start(self.v)

    @property
    def optimum(self) -> float:
        return self.value

    def act(self, observation: Any, step: int = 0, *, mask: Any = None) -> Any:
        """The best action. With a horizon it depends on `step`, the steps taken so far."""
        if self.plan is None or self.horizon is None:
            return super().act(observation, mask=mask)
        if mask is not None:
            raise QtrailError(
                "A plan for a horizon has one action for each step, and takes no mask."
            )
        left = self.horizon - Spec("step", int, low=0, high=self.horizon - 1).check(step)
        state = self.world.states.index(observation)
        return self._action(state, self.plan[min(left, len(self.plan)) - 1, state])

    def summary(self) -> dict[str, Any]:
        return {
            "world": self.world.name,
            "gamma": self.gamma,
            "horizon": self.horizon,
            "value": self.value,
            "step_limit": self.world.step_limit,
            "best_success_rate": quick_best_success(self.world, self.horizon),
        }


def best_success(world: World, horizon: int | None = None) -> float:
    """The highest success rate that the world allows within its step limit."""
    if not world.defines_success:
        raise QtrailError(f"{world.name} does not say what success is.")
    return best_success_rate(world.require_model(), horizon or world.episode_cap)


def quick_best_success(world: World, horizon: int | None = None) -> float | None:
    """`best_success` where it exists and is quick to find, for summaries."""
    if world.model is None or not world.defines_success:
        return None
    quick = len(world.model.reward) * (horizon or world.episode_cap) <= _MOST_SUMMARY_WORK
    return best_success(world, horizon) if quick else None
