"""How a fixed policy does: simulated, and exactly where the world has a model."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qtrail.core.agent import QFunction
from qtrail.core.arrays import Array, Floats, Ints
from qtrail.core.errors import QtrailError
from qtrail.core.matching import places_by_label, require_same_map, require_same_spaces
from qtrail.core.settings import SEED, Spec, check_count
from qtrail.core.world import World
from qtrail.results.objective import Objective, shortfall
from qtrail.results.own_policy import behaviour_of, decided_by
from qtrail.results.policy import Policy, uniform_chances
from qtrail.results.runs import only_run
from qtrail.results.shown import Shown
from qtrail.results.solution import quick_best_success
from qtrail.results.trained import Trained
from qtrail.solvers.finite import finite_values, solve_finite
from qtrail.stats.intervals import margin_of_error, share_interval
from qtrail.training.batch import Batch
from qtrail.training.curves import learning_curve
from qtrail.training.effort import Progress
from qtrail.training.evaluation import Episode, Rollout
from qtrail.views.findings import evaluation_finding
from qtrail.views.result_tables import choice_text, differences_table, state_text, state_title

if TYPE_CHECKING:
    from rich.console import RenderableType

AVERAGE = Spec("average", bool)
_CONTINUING_STEPS = 10_000  # An episode's, in a world that never ends.
_MOST_SIMULATED_OUTCOMES = 10**7
_MOST_DIFFERENCES, _MOST_PRINTED = 1000, 12


@dataclass(frozen=True)
class Evaluation(Shown):
    """What `qt.evaluate` returns. In a world that counts costs, each return or value is a cost.

    Attributes
    ----------
    value, optimum, gap : float or None
        Exact, where the world has a model: discounted from the start or, with `average`, a step.
    differences : list of dict
        The states in which the policy does worse than the optimum, the dearest first: its
        `action`, the `best` one, the `loss_per_visit`, the `visits`, and their product, `loss`.
    mean_return, success_rate, mean_steps, reward_per_step : float or None
        Simulated, and undiscounted. The last is given where it is what matters.
    capped : int
        The episodes that were cut off at `step_limit`.

    Examples
    --------
    >>> qt.evaluate(qt.solve("minefield")).mean_return
    94.0
    """

    world: str
    costs: bool
    estimated: bool  # The model was estimated from a log, so nothing here is exact.
    average: bool
    gamma: float | None
    horizon: int | None
    continuing: bool  # No episode can end, so only the reward a step means anything.
    step_limit: int
    best_success_rate: float | None
    episodes: int = 0
    mean_return: float = math.nan
    reward_per_step: float | None = None
    success_rate: float | None = None
    mean_steps: float = 0.0
    capped: int = 0
    value: float | None = None
    optimum: float | None = None
    gap: float | None = None
    measures: dict[str, float] = field(default_factory=dict)
    differences: list[dict[str, Any]] = field(default_factory=list)
    differing_states: int = 0
    state_title: str = "State"
    mean_return_interval: list[float] | None = None
    success_rate_interval: list[float] | None = None
    rule: tuple[str, ...] = ()  # The policy's lines, if it is a rule.
    notes: tuple[str, ...] = ()
    policy: Policy | None = field(default=None, compare=False, repr=False)  # For its charts.

    def summary(self) -> dict[str, Any]:
        """The figures that the terminal shows, as plain data."""
        summary = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        summary |= {"notes": list(self.notes), "reward_per_step_note": "(simulated)"}
        if self.continuing:
            summary |= {"steps": round(self.mean_steps * self.episodes) or None}
            summary |= dict.fromkeys(("episodes", "mean_steps", "mean_return"))
        elif self.capped:
            summary["notes"].insert(
                0,
                f"{self.capped:,} of {self.episodes:,} episodes had not ended when they were cut "
                f"off, after at most {self.step_limit:,} steps.",
            )
        return summary | {"finding": evaluation_finding(summary)}

    def __rich__(self) -> "RenderableType":
        from qtrail.views.terminal.text import figures, stack, table_view

        table = differences_table("it", summary := self.summary())
        differences = table_view(table.for_reading(_MOST_PRINTED)) if table.rows else None
        return stack(figures(summary), differences)


class Evaluator:
    """A policy that has been checked against the world it is to be tried in.

    `policy` is a `Policy`, or anything that `behaviour_of` takes. Unless `gamma` or `average` is
    given, a `Policy` is judged as it was made.
    """

    def __init__(
        self,
        policy: Any,
        world: World | None,
        gamma: float | None = None,
        average: bool | None = None,
    ) -> None:
        policy = only_run(policy)
        self.plan: Ints | None = None
        self.horizon: int | None = None
        self.notes: list[str] = []
        self._lines = tuple(getattr(policy, "lines", None) or ())
        if average is not None and AVERAGE.check(average) and gamma is not None:
            raise QtrailError("A long-run average has no discount. Give average or gamma.")
        if isinstance(policy, Policy):
            policy.require_single()
            self.plan, self.horizon = policy.plan, policy.horizon
            if policy.limits:
                self.notes.append("The optimum here has no limits to keep, and this policy had.")
            average = policy.average and gamma is None if average is None else average
            world = policy.world if world is None else world.adapted_to(policy.world)
            if world.name != policy.world.name:
                self.notes.append(f"This policy was made for {policy.world.name}.")
            if world.in_force() is not world and world.same_as(policy.world):
                world = policy.judged_in
            gamma = policy.gamma if gamma is None and not policy.average else gamma
            policy = self._behaviour_in(world, policy)
        if world is None:
            raise QtrailError("Say which world to try this policy in.")
        if callable(policy) and not isinstance(policy, QFunction) and world.is_live:
            world, policy = decided_by(policy, world), np.arange(world.actions.size)
        self.world, self.gamma = world.in_force(), world.discount(gamma)
        self.average = bool(average)
        is_function = isinstance(policy, QFunction)
        self.behaviour: Array | QFunction = (
            policy if is_function else behaviour_of(policy, self.world)
        )
        for actions in () if self.plan is None else self.plan:
            behaviour_of(actions, world)

    def _behaviour_in(self, world: World, policy: Policy) -> Any:
        """The policy in this world's numbers. One from a log knows only some, and by label."""
        own, states, actions = policy.world, None, None
        if policy.generalises:
            return policy.act
        if policy.function is not None:
            require_same_spaces(own, world, has_table=False)
            return policy.function
        if own is not world and own.model is None and not isinstance(policy, Trained):
            states = places_by_label(own.states, world.states)
            actions = places_by_label(own.actions, world.actions)
        if states is None or actions is None:
            require_same_spaces(own, world)
            require_same_map(policy.judged_in, world, "pass its .policy array to try it there")
            return policy.behaviour
        chances, advised = uniform_chances(world), policy.policy >= 0
        if unadvised := int(chances.any(axis=1).sum() - advised.sum()):
            self.notes.append(
                f"It has no advice for {unadvised:,} states, and acts at random there."
            )
        chances[states[advised]] = 0
        if policy.chances is None:
            chances[states[advised], actions[policy.policy[advised]]] = 1
        else:
            chances[np.ix_(states[advised], actions)] = policy.chances[advised]
        return chances

    @property
    def objective(self) -> Objective:
        return Objective(self.world.require_model(), self.gamma, self.average)

    def exact_value(self, horizon: int | None = None) -> float:
        """As a reward, even in a world that counts costs."""
        model = self.world.require_model()
        if isinstance(self.behaviour, QFunction):
            raise QtrailError("An exact value needs a policy that a table can hold.")
        horizon = self.horizon if horizon is None else check_count("horizon", horizon)
        if horizon is None:
            return self.objective.value(self.behaviour)
        if self.average:
            raise QtrailError("A long-run average has no horizon. Give one or the other.")
        return model.from_start(
            finite_values(model, self.behaviour, self.gamma, horizon, self.plan)
        )

    def exact_figures(self) -> dict[str, Any]:
        """The policy's value against the optimum, and where that gap comes from."""
        world, behaviour = self.world, self.behaviour
        if world.model is None or isinstance(behaviour, QFunction):
            return {}
        objective, value = self.objective, self.exact_value()
        if self.horizon is None:
            optimum = objective.optimum
        else:
            optimum = world.model.from_start(
                solve_finite(world.model, self.gamma, self.horizon)[0].v
            )
        gap = float(shortfall(np.array(value), optimum))
        figures: dict[str, Any] = {
            "value": world.as_counted(value),
            "optimum": world.as_counted(optimum),
            "gap": gap,
        }
        if self.horizon is None:
            figures["measures"] = objective.measures(behaviour)
        if gap == 0 or self.horizon is not None:
            return figures
        found = objective.differences(behaviour)
        rows = [
            {
                "state": world.states.name(state),
                "where": state_text(world, state),
                "action": choice_text(world, behaviour, state),
                "best": world.actions.name(best),
                "loss": per_visit * visits,
                "loss_per_visit": per_visit,
                "visits": visits,
            }
            for state, best, per_visit, visits in zip(
                *(column[:_MOST_DIFFERENCES].tolist() for column in found), strict=True
            )
        ]
        if np.isfinite(gap) and found.loss_per_visit @ found.visits < gap * (1 - 1e-3):
            self.notes.append(
                "Some of the gap is in no one step: the policy can settle for ever among states "
                "that the optimum leaves."
            )
        return figures | {"differences": rows, "differing_states": len(found.states)}

    def _as_policy(self) -> Policy | None:
        """The behaviour with its exact action values, to be drawn."""
        behaviour = self.behaviour
        if self.world.model is None or isinstance(behaviour, QFunction) or self.plan is not None:
            return None
        return _Followed(self.world, self.objective, behaviour)

    def _cap(self, max_steps: int | None) -> int:
        asked = None if max_steps is None else check_count("max_steps", max_steps)
        limits = [limit for limit in (asked, self.horizon, self.world.step_limit) if limit]
        usual = _CONTINUING_STEPS if self.world.is_continuing else self.world.episode_cap
        return min(limits, default=usual)

    def _rollout(self, seed: int, cap: int) -> Rollout:
        return Rollout(self.world, self.behaviour, SEED.check(seed), cap, self.plan, self.horizon)

    def episode(self, seed: int, max_steps: int | None) -> Episode:
        return self._rollout(seed, self._cap(max_steps)).episode()

    def evaluate(
        self, episodes: float, seed: int, max_steps: int | None, progress: Progress | None
    ) -> Evaluation:
        world, episodes = self.world, check_count("episodes", episodes)
        if self.average:
            world.require_model()
        exact = self.exact_figures()
        cap = self._cap(max_steps)
        is_endless = world.is_continuing and max_steps is None and self.horizon is None
        result = Evaluation(
            world=world.name,
            costs=world.costs,
            estimated=world.is_estimate,
            average=self.average,
            gamma=None if self.average else self.gamma,
            horizon=self.horizon,
            continuing=is_endless,
            best_success_rate=quick_best_success(world, cap),
            step_limit=cap,
            rule=self._lines,
            notes=(*self.notes, *world.notes),
            state_title=state_title(world),
            policy=self._as_policy(),
            **exact,
        )
        # Simulating a huge model takes gigabytes, and with no episodes it would add nothing.
        if is_endless and exact and world.require_model().n_outcomes > _MOST_SIMULATED_OUTCOMES:
            return result
        rollout = self._rollout(seed, cap)
        totals = rollout.totals(episodes, progress)
        earned = world.as_counted(float(totals["total_return"]))
        return replace(
            result,
            episodes=episodes,
            mean_return=earned / episodes,
            reward_per_step=earned / int(totals["steps"]) if is_endless or self.average else None,
            success_rate=float(totals["successes"] / episodes) if world.defines_success else None,
            mean_steps=float(totals["steps"] / episodes),
            capped=int(totals["timeouts"]),
            **({} if exact else _intervals(world, rollout.batch)),
        )


def _intervals(world: World, batch: Batch) -> dict[str, Any]:
    """How well a simulation knows its figures, for where nothing exact can be said."""
    episodes = int(batch.episodes[0])
    found: dict[str, Any] = {}
    if world.defines_success:
        found["success_rate_interval"] = share_interval(int(batch.successes[0]), episodes)
    # Training keeps totals, not each return, so the spread comes from equal blocks of episodes.
    blocks = learning_curve(batch, "return", "episodes")
    whole = blocks.y[0, np.diff(blocks.x, prepend=0) == blocks.x[0]]
    if len(whole) > 1:
        mean = world.as_counted(float(batch.total_return[0]) / episodes)
        margin = float(margin_of_error(whole)) * np.sqrt(len(whole) * blocks.x[0] / episodes)
        found["mean_return_interval"] = [mean - margin, mean + margin] if margin else None
    return found


class _Followed(Policy):
    """A behaviour whose action values are worked out only if they are asked for."""

    def __init__(self, world: World, objective: Objective, behaviour: Array) -> None:
        self.world, self.gamma, self.average = world, objective.gamma, objective.average
        self.chances, self.evidence = behaviour if behaviour.ndim > 1 else None, {}
        likeliest = np.where(behaviour.any(axis=-1), behaviour.argmax(axis=-1), -1)
        self.policy = behaviour if self.chances is None else likeliest

    @cached_property
    def reward_q(self) -> Floats:  # type: ignore[override]
        return Objective(self.world.require_model(), self.gamma, self.average).q(self.behaviour)

    @cached_property
    def reward_v(self) -> Floats:
        if self.chances is None:
            return super().reward_v
        values: Floats = (np.where(self.chances > 0, self.reward_q, 0) * self.chances).sum(axis=1)
        return values
