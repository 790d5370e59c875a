"""An environment that hands over its own picture of each step."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from qtrail.core.arrays import Array


class Filmed(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], keep: Callable[[Array], None]) -> None:
        super().__init__(env)
        self._keep: Callable[[Any], None] = keep

    def reset(self, **details: Any) -> Any:
        outcome = self.env.reset(**details)
        self._keep(self.env.render())
        return outcome

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        self._keep(self.env.render())
        return outcome
