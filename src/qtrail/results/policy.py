"""A policy, in the user's own observations and actions."""

from collections.abc import Mapping
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from qtrail.core.agent import QFunction
from qtrail.core.arrays import Array, Floats, Ints
from qtrail.core.errors import QtrailError
from qtrail.core.settings import GAMMA, check_count
from qtrail.core.world import World
from qtrail.io.checkpoint.archive import expect, shaped
from qtrail.io.checkpoint.worlds import describe_world, restore_world
from qtrail.results.objective import Objective, shortfall
from qtrail.results.shown import Shown
from qtrail.views import result_tables
from qtrail.views.board import sure_actions
from qtrail.views.findings import policy_finding
from qtrail.views.tables import ResultTable
from qtrail.worlds.outside import checked_mask

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from rich.console import RenderableType

    from qtrail.views.plots.figures import Chart

_MOST_MOVES_TOLD = 4
_MOST_PLAN_STEPS, _MOST_PLAN_STATES = 400, 400  # In a chart.


def greedy_policy(q: Floats) -> Ints:
    """The first best action along the last axis of rewards, or -1 where none is legal."""
    return np.where(np.isneginf(q).all(axis=-1), -1, q.argmax(axis=-1))


def uniform_chances(world: World) -> Floats:
    """The action probabilities of the policy that takes any legal action."""
    legal = np.ones((world.states.size, world.actions.size)) if world.legal is None else world.legal
    chances: Floats = legal / np.maximum(legal.sum(axis=1, keepdims=True), 1)
    return chances


class Policy(Shown):
    """What to do in each state, and what that is believed to be worth.

    Solving, training and fitting all return one. In a world that counts costs, every figure is a
    cost, and `gap` is still positive.

    Attributes
    ----------
    policy : (states,) array
        Each state's action, by its number, or -1 where none is legal.
    chances : (states, actions) array or None
        The action probabilities of a policy that acts at random.
    q, v : (states, actions) and (states,) arrays
        The values of actions and of states. An illegal action is infinitely bad. `reward_q` and
        `reward_v` are the same as rewards, so that higher is better in every world.
    value, optimum, gap : float or None
        Exact, and from the start. They are None in a world with no model.

    Examples
    --------
    >>> best = qt.solve("six-rooms")
    >>> best.act(2), best.gap
    (3, 0.0)
    """

    function: QFunction | None = None  # In place of `q`, where no table can hold the policy.
    average = False  # It is judged by its long-run reward a step, not by its discounted return.
    horizon: int | None = None
    plan: Ints | None = None  # With a horizon, plan[k] is the policy with k + 1 steps left.
    limits: Mapping[str, Any] = MappingProxyType({})  # On measures, if it was solved within any.
    prices: Mapping[str, float] = MappingProxyType({})

    def __init__(
        self,
        world: World,
        gamma: float,
        q: Floats,
        policy: Ints | None = None,
        chances: Floats | None = None,
    ) -> None:
        self.world, self.gamma, self.reward_q, self.chances = world, gamma, q, chances
        self.policy = greedy_policy(q) if policy is None else policy
        self.evidence: dict[str, Array] = {}  # Per-state columns, such as a fit's visits.

    @property
    def behaviour(self) -> Array:
        """The actions or the action probabilities, whichever this policy goes by."""
        return self.policy if self.chances is None else self.chances

    @property
    def judged_in(self) -> World:
        """The world or, if it changes mid-run, the form of it that this policy is for."""
        return self.world.in_force()

    @cached_property
    def reward_v(self) -> Floats:
        chosen = self.reward_q[np.arange(len(self.reward_q)), self.policy]
        return np.where(self.policy >= 0, chosen, 0.0)

    @cached_property
    def q(self) -> Floats:
        return self.world.as_counted(self.reward_q)

    @cached_property
    def v(self) -> Floats:
        return self.world.as_counted(self.reward_v)

    @property
    def generalises(self) -> bool:
        """Whether `act` also takes states beyond its table, which then holds only examples."""
        return False

    @cached_property
    def mixture(self) -> list[tuple[float, "Policy"]]:
        """Empty, unless this stands for a draw among several policies, each with its chance."""
        return []

    def require_single(self) -> None:
        if self.mixture:
            raise QtrailError(
                "This solution is a draw among several policies. Use one of those in its .mixture."
            )

    @property
    def objective(self) -> Objective | None:
        """What its exact figures are worked out by, if the world has a model."""
        model = self.judged_in.model
        return None if model is None else Objective(model, self.gamma, self.average)

    @cached_property
    def value(self) -> float | None:
        objective = self.objective
        return None if objective is None else self.world.as_counted(objective.value(self.behaviour))

    @property
    def optimum(self) -> float | None:
        objective = self.objective
        return None if objective is None else self.world.as_counted(objective.optimum)

    @property
    def gap(self) -> float | None:
        if self.value is None or (optimum := self.optimum) is None:
            return None
        as_reward = self.world.as_counted
        return float(shortfall(np.array(as_reward(self.value)), as_reward(optimum)))

    def act(self, observation: Any, *, mask: Any = None) -> Any:
        """The action for an observation. Nothing is learned.

        Parameters
        ----------
        observation
            In the world's own form.
        mask
            A 0 or 1 for each action. The best of those allowed is taken, or one is drawn by its
            chance if the policy acts at random.
        """
        if (
            mask is None
            and isinstance(observation, Mapping)
            and getattr(self.world, "masked", False)
        ):
            mask = observation.get("action_mask")
        if mask is not None and self.chances is not None:
            chances = self.chances[self.world.states.index(observation)]
            if (chances := chances * checked_mask(mask, len(chances))).any():
                return self.world.actions.value(self._draw(chances / chances.sum()))
        if mask is not None or self.function is not None:
            rewards = self.world.as_counted(self.q_at(observation))
            return self.world.actions.value(self._best(rewards, mask))
        state = self.world.states.index(observation)
        if self.chances is not None and self.policy[state] >= 0:
            return self._action(state, self._draw(self.chances[state]))
        return self._action(state, self.policy[state])

    def value_at(self, observation: Any) -> float:
        """The Q-table's value of an observation."""
        return float(self.v[self.world.states.index(observation)])

    def q_at(self, observation: Any) -> Floats:
        """Each action's value at an observation. One known to be illegal is infinitely bad."""
        return np.array(self.q[self.world.states.index(observation)])

    def _best(self, rewards: Floats, mask: Any) -> int:
        if mask is None:
            return int(rewards.argmax())
        allowed = np.flatnonzero(checked_mask(mask, len(rewards)))
        return int(allowed[rewards[allowed].argmax()])

    def _draw(self, chances: Floats) -> int:
        return int(self._dice.choice(len(chances), p=chances))

    def _action(self, state: int, action: int) -> Any:
        if action < 0:
            raise QtrailError(f"There is no action to take in {self.world.states.name(state)}.")
        return self.world.actions.value(action)

    @cached_property
    def _dice(self) -> np.random.Generator:
        # With a fixed seed, a policy that is loaded for each request would make one draw for ever.
        return np.random.default_rng()

    def rule(self, tolerance: float = 0.01, max_branches: int = 12) -> "Policy":
        """The shortest if-then rule over the state's variables that does nearly as well.

        It needs the extra "trees".

        Parameters
        ----------
        tolerance
            The share of this policy's value that the rule may lose.
        max_branches
            The most lines that it may have. If none so short is within the tolerance, the best
            one is returned, and says so.

        Returns
        -------
        RulePolicy
            A policy that prints as its lines. Its `loss` against this one is exact.

        Examples
        --------
        >>> rule = qt.solve("corridor").rule()
        >>> rule.loss
        0.0
        """
        from qtrail.results.rule import rule_for

        return rule_for(self, tolerance, max_branches)

    def changes(self, state: int) -> list[tuple[int, int]]:
        """A state's advice over the horizon, as each (first step, action) of it."""
        if self.plan is None or self.horizon is None:
            return [(0, int(self.policy[state]))]
        actions = self.plan[::-1, state]
        later = np.flatnonzero(np.diff(actions)) + 1
        skipped = self.horizon - len(actions)  # The plan's last row serves for the first steps.
        return [(0, int(actions[0])), *((int(at) + skipped, int(actions[at])) for at in later)]

    @property
    def depends_on_step(self) -> bool:
        return self.plan is not None and bool((self.plan != self.plan[0]).any())

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file for `qt.load`. A failure leaves any earlier file as it was."""
        from qtrail.results.saving import save

        save(self, Path(path))

    def describe(self) -> dict[str, Any]:
        """Plain data and arrays from which `restore` makes it again. Values are rewards."""
        parts = ("gamma", "policy", "chances", "evidence", "average", "horizon", "plan")
        own = {"world": describe_world(self.world), "q": self.reward_q, "v": self.reward_v}
        return own | {name: getattr(self, name) for name in parts}

    @classmethod
    def restore(cls, saved: Mapping[str, Any]) -> Self:
        """What `describe` described, checked, and without being solved or fitted again."""
        world = restore_world(saved["world"])
        states, actions = shape = world.states.size, world.actions.size
        policy, chances, plan = object.__new__(cls), saved["chances"], saved.get("plan")
        Policy.__init__(
            policy,
            world,
            GAMMA.check(saved["gamma"]),
            shaped(saved["q"], shape, "f", "Q-table"),
            shaped(saved["policy"], (states,), "i", "policy"),
            None if chances is None else shaped(chances, shape, "f", "table of chances"),
        )
        policy.reward_v = shaped(saved["v"], (states,), "f", "column of values")
        policy.average = bool(saved.get("average"))
        if plan is not None:
            policy.plan = shaped(plan, (len(plan), states), "i", "plan")
            policy.horizon = check_count("horizon", saved["horizon"])
        for chosen in (policy.policy, *([] if plan is None else [plan])):
            expect(-1 <= chosen.min() <= chosen.max() < actions, "it has an unknown action")
        policy.restore_evidence(saved)
        return policy

    def restore_evidence(self, saved: Mapping[str, Any]) -> None:
        for name, column in saved["evidence"].items():
            expect(len(column) == len(self.policy), f"its column {name!r} has the wrong length")
            self.evidence[name] = np.asarray(column)

    def summary(self) -> dict[str, Any]:
        """The figures that the terminal shows, as plain data."""
        summary = {
            "world": self.world.name,
            "costs": self.world.costs,
            "estimated": self.world.is_estimate,
            "average": self.average,
            "gamma": None if self.average else self.gamma,
            "value": self.value,
            "optimum": self.optimum,
            "gap": self.gap,
            "measures": {} if self.objective is None else self.objective.measures(self.behaviour),
            "notes": self.world.notes,
        }
        return summary | {"finding": policy_finding(summary, self.first_moves())}

    def first_moves(self) -> str:
        """A sentence on what to do: everywhere in a tiny world, and otherwise at the start."""
        world = self.judged_in
        states = result_tables.states_with_a_choice(world, self.reward_q)
        if self.depends_on_step or not 0 < len(states) <= _MOST_MOVES_TOLD:
            if world.model is None or len(states := np.flatnonzero(world.model.start)) > 1:
                return "Its advice depends on the step." if self.depends_on_step else ""
            action = result_tables.choice_text(world, self.behaviour, states[0])
            later = " Later advice depends on the step." if self.depends_on_step else ""
            where = result_tables.state_text(world, states[0])
            return f"It starts with {result_tables.action_text(action)}, at {where}.{later}"
        moves = [
            f"{self._advice(state)} at {result_tables.state_text(world, state)}" for state in states
        ]
        return f"It takes {result_tables.action_text('; '.join(moves))}."

    def _advice(self, state: int) -> str:
        if self.plan is not None and self.policy[state] >= 0:
            return result_tables.schedule_text(self.world, self.changes(state))
        return result_tables.choice_text(self.judged_in, self.behaviour, state)

    def table(self) -> dict[str, Any]:
        """The Q-table and the policy, as plain data."""
        actions = [self.world.actions.name(index) for index in range(self.q.shape[1])]
        table = {"actions": actions, "q": self.q, "v": self.v, "policy": self.policy}
        if self.depends_on_step:
            table["plan"] = [self.changes(state) for state in range(len(self.policy))]
        return table

    def shown_tables(self) -> list[ResultTable]:
        """The tables of its report. The first is what `--csv` writes."""
        if self.function is not None:
            return []
        return [self._table_of(result_tables.states_with_a_choice(self.judged_in, self.reward_q))]

    def _table_of(self, states: Ints) -> ResultTable:
        return result_tables.policy_table(
            self.judged_in,
            states,
            self._advice,
            sure_actions(self.behaviour),
            {"value": self.v, **self.evidence},
            self.q,
            {"average": self.average, "horizon": self.horizon},
        )

    def charts(self) -> list["Chart"]:
        """The figures of its report."""
        from qtrail.views.plots.figures import Chart
        from qtrail.views.plots.maps import map_size

        if self.function is not None:
            return []
        size = partial(map_size, self.judged_in, self.behaviour)
        when = " at the first step" if self.depends_on_step else ""
        worth = "will cost" if self.world.costs else "is worth"
        against = ", against the long-run average" if self.average else ""
        charts = [
            Chart("map", f"The action in each state{when}.", self._plot_first_step, size()),
            Chart("values", f"What each state {worth}{when}{against}.", self.plot_values, size(1)),
        ]
        if self.depends_on_step:
            caption = "The action at each step, in the states where it changes."
            charts.insert(0, Chart("plan", caption, self._plot_plan, (size()[0], 3.8)))
        return charts

    def plot_values(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each state's value, on the map or else on the axes of the state's variables."""
        from qtrail.views.plots.maps import plot_values

        return plot_values(self.judged_in, self.v, self.policy, ax, self.average)

    def plot_policy(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each state's action: on the map, on the variables' axes, or by step for a plan."""
        return self._plot_plan(ax) if self.depends_on_step else self._plot_first_step(ax)

    def _plot_first_step(self, ax: "Axes | None") -> "Axes":
        from qtrail.views.plots.maps import plot_policy

        subject = "First step's policy" if self.depends_on_step else "Policy"
        return plot_policy(self.judged_in, self.behaviour, ax, subject)

    def _plot_plan(self, ax: "Axes | None") -> "Axes":
        from qtrail.views.formats import about
        from qtrail.views.plots.states import plot_plan

        assert self.plan is not None
        assert self.horizon is not None
        states = np.flatnonzero((self.plan != self.plan[0]).any(axis=0))
        states = states[:: -(-len(states) // _MOST_PLAN_STATES)]
        steps = np.arange(0, self.horizon, -(-self.horizon // _MOST_PLAN_STEPS))
        rows = np.minimum(self.horizon - steps, len(self.plan)) - 1
        title = about("Plan", self.world.name)
        return plot_plan(self.world, states, self.plan[:, states][rows], steps, title, ax)

    def __rich__(self) -> "RenderableType":
        from qtrail.views.terminal import text as terminal

        return terminal.stack(terminal.figures(self.summary()), self.tables_view())

    def tables_view(self) -> "RenderableType":
        from qtrail.views.terminal.policy import policy_view

        title = "Policy at the first step" if self.depends_on_step else "Policy"
        return policy_view(self.judged_in, self.reward_q, self.behaviour, self._table_of, title)

    def __repr__(self) -> str:
        criterion = "long-run average" if self.average else f"gamma {self.gamma:g}"
        return f"<{type(self).__name__} for {self.world.name}, {criterion}>"
