"""A decision problem with a good rule and a poor one, which runs many episodes at once.

A state is a dictionary of columns with an element for each episode. A rule gives an action for
each, or a row of chances.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

State = dict[str, Any]
Rule = Callable[[State], Any]


@dataclass(frozen=True)
class Simulator:
    name: str
    actions: tuple[str, ...]
    gamma: float
    logged_steps: int  # The log cuts each episode off here.
    start: Callable[[int, Any], State]
    step: Callable[[State, Any, Any], tuple[State, Any, Any]]  # Next state, reward, ended.
    good: Rule
    poor: Rule

    def with_equal_actions(self) -> "Simulator":
        """Whatever is chosen, the good rule's action is what happens."""
        return replace(self, step=lambda state, _, rng: self.step(state, self.good(state), rng))

    def log(self, rule: Rule, randomness: float, episodes: int, seed: int) -> dict[str, Any]:
        """Columns as a database would give them: an id and a time, and no next state."""
        rng = np.random.default_rng(seed)
        state, alive, steps = self.start(episodes, rng), np.ones(episodes, bool), []
        for time in range(self.logged_steps):
            action = self._mixed(rule(state), randomness, rng)
            following, reward, ended = self.step(state, action, rng)
            row = {"episode": np.arange(episodes), "time": np.full(episodes, time)} | state
            row |= {"action": np.array(self.actions)[action], "reward": reward, "terminated": ended}
            steps.append({name: column[alive] for name, column in row.items()})
            state, alive = following, alive & ~ended
        return {name: np.concatenate([each[name] for each in steps]) for name in steps[0]}

    @property
    def variables(self) -> list[str]:
        return list(self.start(1, np.random.default_rng(0)))

    def returns(self, rule: Rule, randomness: float, episodes: int) -> Any:
        """Discounted returns. Every rule meets the same luck, so that differences are precise."""
        rng, dice = np.random.default_rng(12345), np.random.default_rng(54321)
        state, alive, total = self.start(episodes, rng), np.ones(episodes, bool), np.zeros(episodes)
        action, weight = np.zeros(episodes, int), 1.0
        while weight * alive.mean() > 0.0005:
            chosen = rule({name: column[alive] for name, column in state.items()})
            chances = np.eye(len(self.actions))[chosen] if chosen.ndim == 1 else chosen
            ladder = ((1 - randomness) * chances + randomness / len(self.actions)).cumsum(axis=1)
            action[alive] = (ladder[:, :-1] <= dice.random(episodes)[alive, None]).sum(axis=1)
            state, reward, ended = self.step(state, action, rng)
            total += weight * alive * reward
            alive, weight = alive & ~ended, weight * self.gamma
        return total

    @cache  # noqa: B019 (simulators live as long as the process)
    def logged_value(self, rule: Rule, randomness: float) -> float:
        return float(self.returns(rule, randomness, 100_000).mean())

    def _mixed(self, action: Any, randomness: float, rng: Any) -> Any:
        other = rng.integers(len(self.actions), size=len(action))
        return np.where(rng.random(len(action)) < randomness, other, action)


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))
