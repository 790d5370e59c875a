"""One run of training as a policy, and its reasons for a decision in the user's own names."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qtrail.core.agent import Agent, Option, Reasons
from qtrail.core.arrays import Floats, Ints
from qtrail.core.world import World
from qtrail.results.policy import Policy, uniform_chances
from qtrail.results.shown import Shown

if TYPE_CHECKING:
    from rich.console import RenderableType

    from qtrail.results.runs import Runs


@dataclass(frozen=True)
class Explanation(Shown):
    """Why an agent acts as it does at one observation. `Trained.explain` makes one.

    Examples
    --------
    >>> model = qt.train("frozen-lake", "brain", episodes=10)[0]
    >>> model.explain(14).summary()["options"][0]["action"]
    'right'
    """

    world: World
    state: str  # Its name.
    reasons: Reasons

    def summary(self) -> dict[str, Any]:
        """The actions, best first, with what each is expected to do; and the planned route."""
        state, action = self.world.states.name, self.world.actions.name
        return {
            "state": self.state,
            "costs": self.world.costs,
            "options": [self._option(option) for option in self.reasons.options],
            "route": [
                {"action": action(taken), "next_state": state(reached)}
                for taken, reached in self.reasons.route
            ],
            "route_ends": self.reasons.route_ends,
            "effects": [
                effect._asdict() | {"action": action(effect.action)}
                for effect in self.reasons.effects
            ],
        }

    def _option(self, option: Option) -> dict[str, Any]:
        as_counted = self.world.as_counted
        outcomes = [
            outcome._asdict()
            | {"next_state": self._name(outcome.next_state), "reward": as_counted(outcome.reward)}
            for outcome in option.outcomes
        ]
        action = self.world.actions.name(option.action)
        return option._asdict() | {
            "action": action,
            "value": as_counted(option.value),
            "outcomes": outcomes,
        }

    def _name(self, state: int) -> str:
        # Where states are numbered as they are met, an imagined one may have no number yet.
        return self.world.states.name(state) if state < self.world.states.used else "somewhere new"

    def __rich__(self) -> "RenderableType":
        from qtrail.views.terminal.policy import explanation_view

        return explanation_view(self.summary())


class Trained(Policy):
    """One run's final policy. It keeps the run's whole state, so training can go on from it.

    Attributes
    ----------
    agent : Agent
    run : Runs
        The run itself, with its totals and curves.

    Examples
    --------
    >>> model = qt.train("frozen-lake", steps=5000)[0]
    >>> model.act(14), model.gap
    (2, 0.0)
    """

    def __init__(self, run: "Runs") -> None:
        world = run.world.as_seen_by(run.batch.world_state)
        self.run = run
        if run.batch.has_table:
            chances = None if run.agent.greedy else uniform_chances(world)
            q = run.reward_q[0, : world.states.size]
            super().__init__(world, run.gamma, q, chances=chances)
        else:
            self.world, self.gamma, self.chances, self.evidence = world, run.gamma, None, {}
            self.function = run.agent.function(run.batch.tables, run.batch.task, 0)

    # Only a policy with no table lacks these two as attributes. The run then says why.
    @cached_property
    def reward_q(self) -> Floats:  # type: ignore[override]
        return self.run.reward_q

    @cached_property
    def policy(self) -> Ints:  # type: ignore[override]
        return self.run.policy

    @cached_property
    def _dice(self) -> np.random.Generator:
        """The random agent is a control in experiments, which must repeat."""
        return np.random.default_rng(0)

    def q_at(self, observation: Any) -> Floats:
        if self.function is None:
            return super().q_at(observation)
        values: Floats = self.function(self.world.reader.read(observation))[0]
        return self.world.as_counted(values)

    def value_at(self, observation: Any) -> float:
        if self.function is None:
            return super().value_at(observation)
        values = self.q_at(observation)
        return float(values.min() if self.world.costs else values.max())

    def table(self) -> dict[str, Any]:
        if self.function is None:
            return super().table()
        actions = [self.world.actions.name(index) for index in range(self.world.actions.size)]
        return {"actions": actions, "function": str(self.function)}

    def tables_view(self) -> "RenderableType":
        from rich.text import Text

        if self.function is None:
            return super().tables_view()
        return Text(f"Its policy is {self.function}. qtrail evaluate tries it out.", "dim")

    @property
    def agent(self) -> Agent:
        return self.run.agent

    def explain(self, observation: Any) -> Explanation:
        """What the agent expects of each action there, how sure it is, and the route it plans.

        Parameters
        ----------
        observation
            In the world's own form.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> model = qt.train("frozen-lake", "brain", episodes=20)[0]
        >>> model.explain(14).summary()["options"][0]["action"]
        'right'
        """
        batch, states = self.run.batch, self.world.states
        where: Any
        if self.agent.approximates:
            where = self.world.reader.read(observation)
            name = f"({', '.join(f'{x:.4g}' for x in where.ravel().tolist())})"
        else:
            name = states.name(where := states.index(observation))
        return Explanation(self.world, name, self.agent.explain(batch.tables, batch.task, where))

    @property
    def judged_in(self) -> World:
        return self.world.in_force(self.run.batch.world_state)

    def summary(self) -> dict[str, Any]:
        return self.run.summary() | {"training_seconds": None, "compile_seconds": None}
