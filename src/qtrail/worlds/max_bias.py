"""The maximisation bias of Sutton and Barto's example 6.7."""

from dataclasses import dataclass

import numpy as np

from qtrail.core.arrays import Record
from qtrail.core.compile import rule
from qtrail.core.distributions import WIDEST_NORMAL, normal
from qtrail.core.model import Model
from qtrail.core.settings import setting
from qtrail.core.spaces import Space
from qtrail.core.world import Outcome, World, WorldRules, WorldSettings
from qtrail.worlds.table import Sampler, TableWorld, reset, step

A, B = 0, 1
LEFT, RIGHT = 0, 1
MEAN = -0.1


@rule
def noisy_step(world: Sampler, run: int, state: int, action: int, rng: Record) -> Outcome:
    next_state, reward, terminated, truncated, success = step(world, run, state, action, rng)
    if state == B:
        reward = MEAN + normal(rng)
    return next_state, reward, terminated, truncated, success


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _NoisyWorld(TableWorld):
    @property
    def rules(self) -> WorldRules:
        return WorldRules(reset, noisy_step)


@dataclass(frozen=True, kw_only=True)
class MaxBias(WorldSettings):
    """Choose between nothing and a row of noisy gambles that all lose on average."""

    name = "max-bias"

    gambles: int = setting(10, "Actions in state B.", 2, 10_000)

    def build(self) -> World:
        # The model's three outcomes a gamble have the normal's mean and variance. They also span
        # every draw, so that a lucky one is never taken for a value beyond any possible return.
        tail = 1 / (2 * WIDEST_NORMAL**2)
        spread = (1 - 2 * tail, 0), (tail, WIDEST_NORMAL), (tail, -WIDEST_NORMAL)
        outcomes = [(A, LEFT, 1.0, 0.0), (A, RIGHT, 1.0, 0.0)] + [
            (B, gamble, chance, MEAN + noise)
            for gamble in range(self.gambles)
            for chance, noise in spread
        ]
        state, action, probability, reward = map(np.array, zip(*outcomes, strict=True))
        goes_right = (state == A) & (action == RIGHT)
        model = Model.from_outcomes(
            2,
            self.gambles,
            state=state,
            action=action,
            next_state=np.where(goes_right, A, B),
            probability=probability,
            reward=reward,
            terminated=goes_right | (state == B),
            success=goes_right,
        )
        others = [f"gamble {number}" for number in range(2, self.gambles)]
        return _NoisyWorld(
            name=self.name,
            options=self.changed(),
            states=Space(2, ["A", "B"]),
            actions=Space(self.gambles, ["left", "right", *others]),
            model=model,
            gamma=1.0,
            description="From A, right ends the episode with nothing, which is success. Left "
            "leads to B, where every action ends it with a normal reward of mean -0.1, variance 1.",
        )
