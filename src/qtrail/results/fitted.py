"""Advice from a log: a policy, with what the log says that it is worth."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from qtrail.core.arrays import Array, Floats, Ints
from qtrail.core.errors import QtrailError
from qtrail.core.spaces import Space, Variables
from qtrail.core.world import World
from qtrail.io.checkpoint.archive import expect, shaped
from qtrail.offline import changes
from qtrail.offline.advice import Advice
from qtrail.offline.advisor import Advisor
from qtrail.offline.chains import MOST_STATES_FOR_ERRORS
from qtrail.offline.counts import Counts
from qtrail.offline.features import FEWEST_TO_COPY, encode
from qtrail.offline.rollout import drawn, luck_of
from qtrail.offline.rules import Rule
from qtrail.results.estimated import Estimated, counted_pieces, figures_of, fingerprint
from qtrail.results.given_states import as_state, columns_of, form_of
from qtrail.results.policy import Policy, uniform_chances
from qtrail.results.rule import MAX_BRANCHES, TOLERANCE
from qtrail.views import advice as views
from qtrail.views.tables import ResultTable
from qtrail.worlds.outside import OutsideWorld, checked_mask

if TYPE_CHECKING:
    from rich.console import RenderableType

    from qtrail.views.html.report import Section

_THIN = 10  # Visits.
_EXAMPLE_STATES = 1000
_SELDOM_REPEATED = 0.5  # Distinct states a row.
_RULE = 0.01, 12  # The tolerance and the lines of the rule that is reported and saved.


class Fitted(Estimated, Policy):
    """What `qt.fit` returns: a policy that takes only actions that the log has tried.

    It has the `verdict`, `estimate`, `baseline`, `lift` and `departures` of any policy that a log
    has judged. They are held out: no step was scored by advice that was learned from it. `value`
    is None unless it was given the `world` that the log came from, and that has a model.

    Attributes
    ----------
    generalises : bool
        Whether it advises on states that the log does not have. If so, `q`, `v` and `policy` hold
        some of the log's states as examples.
    rollout : float
        The share of steps that take the best guess, which `policy` holds. Below 1, the others draw
        an action as the log did, and `chances_at` gives the result.
    counts, visits, uncertainty
        For a table: how often each action was taken in each state, how often the advised one was,
        and the standard error of each state's value.
    lines : list of str
        For a rule: its text.

    Examples
    --------
    >>> advice = qt.fit("examples/deliveries-log.csv", gamma=0.9)
    >>> advice.act("depot"), advice.verdict
    ('side streets', 'cannot tell')
    """

    subject = "the advice"
    counts: Ints | None = None
    _learned: Advice | None = None  # With its log. A loaded fit has none.
    _advisor: Advisor | None = None
    _draws_by_state = False  # A state then always gets one action, and the states supply the luck.
    _rule: Rule | None = None  # If this policy is one.
    _saved_rule: "Fitted | None" = None
    _headers: list[str]

    @classmethod
    def of(cls, advice: Advice, cautious: bool, world: World | None = None) -> Self:
        """`world` is where the log came from, if the log is in its terms."""
        study, log = advice.study, advice.study.log
        is_table = isinstance(study.model, Counts)
        if is_table:
            states, (policy, v, q) = log.states, _table_of(advice)
            some: Ints = np.arange(len(policy))
        else:
            some = log.state[study.sample.some(_EXAMPLE_STATES)]
            some = np.unique(some if len(some) else log.state)[:_EXAMPLE_STATES]
            states = Variables({name: column[some] for name, column in study.variables.items()})
            policy = study.model.actions(advice.learned, some)
            q = advice.learned.q(study.model.inputs[some])
            v = q[np.arange(len(q)), policy]
        chances = advised = np.arange(q.shape[1]) == policy[:, None]
        if advice.rollout < 1:
            chances = study.model.chances(advice.learned, some, advice.rollout)
            chances *= policy[:, None] >= 0
        is_in_world = world is not None and states is world.states
        if world is not None and is_in_world:
            # A trial has to go on somehow where the log has no advice.
            chances = np.where(policy[:, None] >= 0, chances, uniform_chances(world))
        else:
            world = _outline(advice, states, np.isfinite(q) | (chances > 0))
        fitted = cls(world, study.sample.gamma, q, policy, None if chances is advised else chances)
        fitted.reward_v, fitted._learned, fitted._headers = v, advice, list(log.headers)
        fitted.figures = figures_of(study, advice.finding) | {
            "cautious": cautious,
            "rollout": advice.rollout,
            "world": world.name if is_in_world else None,
            "keeps_today": advice.mode == "usual" or not study.model.is_varied,
            "fingerprint": fingerprint(study),
        }
        if is_table:
            fitted._add_evidence(study.model)
        else:
            fitted._advisor = advice.learned
            fitted._draws_by_state = len(study.model.inputs) > _SELDOM_REPEATED * len(log.state)
            if len(log.state) < FEWEST_TO_COPY and fitted.verdict != "better":
                fitted.figures["notes"].append(
                    f"Today's rule is copied from only {len(log.state)} rows, and the copy may be "
                    "a few percent worse. Keep to the rule itself until the log is longer."
                )
        return fitted

    def _add_evidence(self, model: Counts) -> None:
        counts, log, notes = model.counts, model.sample.log, self.figures["notes"]
        self.counts = counts
        self.evidence["visits"] = visits = counts[np.arange(len(counts)), self.policy]
        errors = model.standard_errors(self.policy, self.reward_v)
        self.evidence["uncertainty"] = np.where(np.isnan(self.reward_v), np.nan, errors)
        notes += model.seen.note_on_unexplored(model.plain.total)
        advised = visits[self.policy >= 0]
        if (thin := np.count_nonzero(advised < _THIN)) and not model.is_deterministic:
            notes.append(
                f"In {thin:,} of {len(advised):,} states the advice rests on fewer than {_THIN} "
                "visits."
            )
        if len(advised) > MOST_STATES_FOR_ERRORS:
            notes.append("With this many states, each state's uncertainty is an upper bound.")
        if model.sample.is_tiny:  # The estimate is then simply that of the table.
            first = self.reward_v[log.starts]
            if np.isfinite(first).all():
                estimate = float(first.mean()) * (-1 if log.costs else 1)
                self.figures |= {"estimate": estimate, "lift": estimate - self.baseline}
                self.figures |= {f"{x}_interval": [-np.inf, np.inf] for x in ("estimate", "lift")}
        if self.world.model is not None:
            notes.append("The exact value counts a random action wherever the log has no advice.")

    @property
    def generalises(self) -> bool:
        return self._advisor is not None

    @property
    def visits(self) -> Array | None:
        return self.evidence.get("visits")

    @property
    def uncertainty(self) -> Floats | None:
        return self.evidence.get("uncertainty")

    @property
    def cautious(self) -> bool:
        return bool(self.figures["cautious"])

    @property
    def rollout(self) -> float:
        return float(self.figures["rollout"])

    @property
    def lines(self) -> list[str]:
        return [] if self._rule is None else self._rule.lines(self.world.actions.name)

    @property
    def departures(self) -> list[dict[str, Any]]:
        if "departures" not in self.figures:  # It takes another pass over the log, so it waits.
            assert self._learned is not None
            advice = self._learned
            pieces = changes.changes(advice.study, advice.actions, advice.trial)
            self.figures["departures"] = counted_pieces(pieces, self.figures["costs"])
        return list(self.figures["departures"])

    def act(self, observation: Any, *, mask: Any = None) -> Any:
        """The advised action.

        Parameters
        ----------
        observation
            A label; or a state's variables, as a tuple in the columns' order or as a dictionary.
            A data frame, a dictionary of columns or a two-dimensional array is many states.
        mask
            A 0 or 1 for each action. If it forbids the advice, the best allowed action is taken.

        Returns
        -------
        action, or an array of them
            In an array, a state with no advice gets None. On its own, it raises an error.
        """
        columns, is_many = self._columns(observation)
        if is_many:
            if mask is not None:
                raise QtrailError("A mask is for one state at a time.")
            actions = np.empty(self.q.shape[1] + 1, object)
            actions[:-1] = [self.world.actions.value(at) for at in range(self.q.shape[1])]
            return actions[self.choices(dict(zip(self._names, columns, strict=True)))]
        if self.generalises:
            action = self.choices(dict(zip(self._names, columns, strict=True)))[0]
        elif mask is None:
            return super().act(self._state(observation, columns))
        else:
            action = self._drawn(self._place(observation, columns))[0]
        if mask is not None and not (action >= 0 and checked_mask(mask, self.q.shape[1])[action]):
            action = self._best(self.world.as_counted(self.q_at(observation)), mask)
        return self.world.actions.value(action)

    def choices(self, variables: Mapping[str, Any]) -> Ints:
        """The number of the action for each row of these columns, or -1 where it has no advice."""
        if self._advisor is None:
            return self._drawn(self._places(variables))
        if self._rule is not None:
            return self._rule.actions(self._checked(variables))
        inputs = self._inputs(variables)
        if self.rollout == 1:
            return self._advisor.actions(inputs)
        luck = luck_of(inputs) if self._draws_by_state else self._dice.random(len(inputs))
        return drawn(self._advisor.chances(inputs, self.rollout), luck)

    def chances_at(self, observation: Any) -> Floats:
        """Each action's chance in a state, or a row of them for each state of a frame.

        Log the chance of the action taken as its `propensity`. A state with no advice gets zeros.

        Examples
        --------
        >>> qt.fit("examples/deliveries-log.csv", gamma=0.9).chances_at("depot").max()
        np.float64(1.0)
        """
        columns, is_many = self._columns(observation)
        variables = dict(zip(self._names, columns, strict=bool(columns)))
        if self._advisor is None and is_many:
            chances = self._chances_in(self._places(variables))
        elif self._advisor is None:
            chances = self._chances_in(self._place(observation, columns))
        elif self._rule is not None:
            chances = np.eye(self.q.shape[1])[self.choices(variables)]
        else:
            chances = self._advisor.chances(self._inputs(variables), self.rollout)
        return np.asarray(chances if is_many else chances[0])

    def _place(self, observation: Any, columns: list[Any]) -> Ints:
        return np.array([self.world.states.index(self._state(observation, columns))])

    def _places(self, variables: Mapping[str, Any]) -> Ints:
        """Each row's state in the table, or -1."""
        rows = list(zip(*(np.asarray(x, object).tolist() for x in variables.values()), strict=True))
        found = dict.fromkeys(rows, -1)
        for row in found:
            with suppress(QtrailError):
                found[row] = self.world.states.index(as_state(row))
        return np.array([found[row] for row in rows], int)

    def _best_in(self, states: Ints) -> Ints:
        return np.where(states < 0, -1, self.policy[states])

    def _chances_in(self, states: Ints) -> Floats:
        best = self._best_in(states)[:, None]
        if self.chances is None:
            return np.where(np.arange(self.q.shape[1]) == best, 1.0, 0.0)
        return np.where(best < 0, 0.0, self.chances[states])

    def _drawn(self, states: Ints) -> Ints:
        if self.rollout == 1:
            return self._best_in(states)
        return drawn(self._chances_in(states), self._dice.random(len(states)))

    def q_at(self, observation: Any) -> Floats:
        columns, _ = self._columns(observation)
        if self._advisor is None:
            return super().q_at(self._state(observation, columns))
        q = self._advisor.q(self._inputs(dict(zip(self._names, columns, strict=True))))
        values: Floats = self.world.as_counted(q[0])
        return values

    def value_at(self, observation: Any) -> float:
        if self._advisor is None:
            return super().value_at(self._state(observation, self._columns(observation)[0]))
        variables = dict(zip(self._names, self._columns(observation)[0], strict=True))
        best = (
            self.choices(variables)
            if self._rule
            else self._advisor.actions(self._inputs(variables))
        )
        return float(self.q_at(observation)[best[0]])

    @cached_property
    def _names(self) -> list[str]:
        states = self.world.states
        return list(states.columns) if isinstance(states, Variables) else self._headers

    def _checked(self, variables: Mapping[str, Any]) -> dict[str, Array]:
        assert self._advisor is not None
        if missing := [name for name in self._names if name not in variables]:
            raise QtrailError(
                f"The state has no {', '.join(missing)}. It needs {form_of(self._names)}."
            )
        return {x.name: x.checked(variables[x.name]) for x in self._advisor.features.variables}

    def _inputs(self, variables: Mapping[str, Any]) -> Array:
        assert self._advisor is not None
        return encode(self._advisor.features.variables, self._checked(variables))

    def _columns(self, given: Any) -> tuple[list[Any], bool]:
        return columns_of(given, self._names, self._headers, self.generalises)

    def _state(self, observation: Any, columns: list[Any]) -> Any:
        return as_state(tuple(each[0] for each in columns)) if columns else observation

    def rule(self, tolerance: float = _RULE[0], max_branches: int = _RULE[1]) -> "Fitted":
        """The advice as a few if-then lines, with a held-out lift of their own.

        It needs the extra "trees". A saved fit keeps the rule of the default settings.

        Parameters
        ----------
        tolerance
            The share of the estimate that the rule may lose, by the fit's own model. If the advice
            is better than today, the rule also keeps nine tenths of that lift.
        max_branches
            The most lines that it may have.

        Returns
        -------
        Fitted
            A policy that prints as its `lines`.

        Examples
        --------
        >>> qt.fit("examples/deliveries-log.csv", gamma=0.9).rule().act("jam")
        'wait'
        """
        asked = TOLERANCE.check(tolerance), MAX_BRANCHES.check(max_branches)
        if self._rule is not None:
            return self
        if asked == _RULE and self._saved_rule is not None:
            return self._saved_rule
        if self._learned is None:
            raise QtrailError("Finding this rule needs the log, which is not saved. Fit it again.")
        rule = self._as_rule(self._learned, *asked)
        self._saved_rule = rule if asked == _RULE else self._saved_rule
        return rule

    def _as_rule(self, advice: Advice, tolerance: float, max_branches: int) -> "Fitted":
        study, (rule, trial) = advice.study, advice.rule(tolerance, max_branches)
        variables = self.world.states.variables() if self.generalises else study.variables
        policy = np.where(self.policy >= 0, rule.actions(variables), -1)
        legal = self.world.legal
        world, chances = _allowing(self.world, policy), None
        if self.chances is not None and self.figures["world"] is not None:
            allowed = policy < 0 if legal is None else ~legal[np.arange(len(policy)), policy]
            policy = np.where(allowed, self.policy, policy)
            chances = np.where(policy[:, None] >= 0, np.eye(self.q.shape[1])[policy], self.chances)
        found = type(self)(world, self.gamma, self.reward_q, policy, chances)
        found._advisor, found._rule, found._headers = self._advisor, rule, self._headers
        chosen = self.reward_q[np.arange(len(policy)), policy]
        found.reward_v = np.where(
            policy == self.policy, self.reward_v, np.where(np.isfinite(chosen), chosen, np.nan)
        )
        pieces = counted_pieces(changes.lines(study, rule, trial), study.log.costs)
        found.figures = self.figures | figures_of(study, study.finding(trial))
        found.figures |= {"departures": pieces, "rule": found.lines, "keeps_today": False}
        found.figures["rollout"], found.subject = 1.0, "the rule"
        if self.rollout < 1:
            found.figures["notes"].append(views.rule_in_full(self.rollout))
        return found

    def _rule_if_possible(self) -> "Fitted | None":
        try:
            return None if self._rule else self.rule()
        except QtrailError:  # The extra is missing, or was when the fit was saved.
            return None

    def describe(self) -> dict[str, Any]:
        rule = self._rule_if_possible()
        return super().describe() | {
            "figures": self.figures | {"departures": self.departures},
            "headers": self._headers,
            "counts": self.counts,
            "advisor": self._advisor and self._advisor.describe(),
            "draws_by_state": self._draws_by_state,
            "rule": self._rule and self._rule.describe(),
            "own_rule": rule and rule.describe(),
        }

    @classmethod
    def restore(cls, saved: Mapping[str, Any]) -> Self:
        fitted = super().restore(saved)
        fitted.figures, fitted._headers = dict(saved["figures"]), list(map(str, saved["headers"]))
        if saved["counts"] is not None:
            fitted.counts = shaped(saved["counts"], fitted.q.shape, "i", "table of counts")
        if saved["rule"] is not None:
            fitted._rule, fitted.subject = Rule.restore(saved["rule"]), "the rule"
        if saved["advisor"] is not None:
            fitted._advisor = Advisor.restore(saved["advisor"])
            fitted._draws_by_state = bool(saved["draws_by_state"])
            chances = fitted.chances_at(fitted.world.states.variables())
            expect(chances.shape == fitted.q.shape, "it has an unknown action")
        if saved["own_rule"] is not None:
            fitted._saved_rule = cls.restore(saved["own_rule"])
        expect(0 <= fitted.rollout <= 1, "its rollout is not a share")
        fitted.summary()  # It reads every figure.
        return fitted

    def summary(self) -> dict[str, Any]:
        summary = super().summary()
        del summary["fingerprint"]
        return summary | {"value": self.value, "optimum": self.optimum}

    def table(self) -> dict[str, Any]:
        states = [self.world.states.value(index) for index in range(len(self.q))]
        return {"states": states} | super().table() | self.evidence

    def shown_tables(self) -> list[ResultTable]:
        table = self._table_of(np.flatnonzero(self.policy >= 0))
        caption = "Values are estimates from the log, and are not held out."
        if self.generalises:
            caption += " These are examples of its states."
        elif self.evidence:
            caption += " Visits are those of the advised action. Uncertainty is one standard error."
        columns = [x._replace(title="Advice") if x.key == "best" else x for x in table.columns]
        return [replace(table, name="advice", title="Advice", columns=columns, caption=caption)]

    def _sections(self) -> list["Section"]:
        from qtrail.views.html.report import Section

        sections = super()._sections()
        if rule := self._rule_if_possible():
            table = views.pieces_table(rule.departures)
            table = replace(table, caption=f"{rule.summary()['finding']} {table.caption}")
            sections.insert(0, Section("As a rule", tables=[table]))
        charts = [] if self.generalises else self.charts()
        return [*sections, Section("State by state", charts, self.shown_tables(), self.generalises)]

    def __rich__(self) -> "RenderableType":
        from qtrail.views.terminal import text

        tables = self._pieces()
        if not self.generalises and self._rule is None:
            tables += self.shown_tables()
        left_out = [f"q{at}" for at in range(self.q.shape[1])]
        shown = (text.table_view(table, left_out) for table in tables)
        return text.stack(text.figures(self.summary()), *shown)


def _table_of(advice: Advice) -> tuple[Ints, Floats, Floats]:
    """The policy and its values. A state's value is NaN if the log does not show it."""
    model, table = advice.study.model, advice.learned
    states = np.arange(len(table.policy))
    policy, v, q = model.actions(table, states), table.v, table.q
    if advice.mode == "cautious" and model.sample.is_tiny:  # Too few rows to shrink by.
        v, q = model.plain_values(policy)
    is_ending = np.zeros(len(states), bool)
    is_ending[model.seen.next_state[model.seen.ended]] = True
    is_ending[model.seen.next_state[model.seen.unexplored(model.plain.total)]] = False
    v = np.where(np.isfinite(q[states, policy]) & (policy >= 0), v, np.nan)
    return policy, np.where(is_ending & (policy < 0), 0.0, v), q


def _outline(advice: Advice, states: Space, legal: Array) -> World:
    """The log's states and actions with no model, so that nothing takes its figures for exact."""
    log = advice.study.log
    return OutsideWorld(
        name=log.name,
        states=states,
        actions=log.actions,
        gamma=advice.study.sample.gamma,
        known_legal=legal,
        costs=log.costs,
        no_model_reason="the values are estimates from a log",
    )


def _allowing(world: World, policy: Ints) -> World:
    """A rule may take an action in a state where the log never did."""
    if not isinstance(world, OutsideWorld) or world.known_legal is None:
        return world
    taken = np.arange(world.actions.size) == policy[:, None]
    return replace(world, known_legal=world.known_legal | taken)
