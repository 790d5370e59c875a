"""What a log says of a policy: an estimate, the log's own value, and the lift between them."""

import hashlib
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from qtrail.core.arrays import Array, Floats, Ints
from qtrail.core.errors import QtrailError
from qtrail.core.spaces import Space, Variables
from qtrail.io.tables.columns import listed
from qtrail.offline import changes
from qtrail.offline.advice import CheckedLog, Conclusion
from qtrail.results.own_policy import behaviour_of
from qtrail.results.policy import Policy
from qtrail.results.shown import Shown
from qtrail.views import advice as views
from qtrail.views.formats import about
from qtrail.views.result_tables import facts, figures_table
from qtrail.views.tables import ResultTable
from qtrail.worlds.outside import OutsideWorld

if TYPE_CHECKING:
    from rich.console import RenderableType

    from qtrail.views.html.report import Page, Section


class Estimated(Shown):
    """Figures from a log, each over the log's own starting states and with a 95% interval.

    With a column of costs they are costs, so a negative lift is a saving.

    Attributes
    ----------
    verdict : str
        "better", "worse", "no evidence" or "cannot tell".
    estimate, estimate_interval
        The policy's expected discounted return.
    baseline, baseline_interval
        The same for what the log did.
    lift, lift_interval
        The estimate less the baseline. Its interval is paired, and so is often the narrowest.
    departures : list of dict
        Where the policy departs from the log's usual action, for whom, and on what evidence.
    """

    subject = "the policy"
    figures: dict[str, Any]  # Plain data, as the user counts.

    @property
    def verdict(self) -> str:
        return str(self.figures["verdict"])

    @property
    def estimate(self) -> float:
        return float(self.figures["estimate"])

    @property
    def baseline(self) -> float:
        return float(self.figures["baseline"])

    @property
    def lift(self) -> float:
        return float(self.figures["lift"])

    @property
    def estimate_interval(self) -> tuple[float, ...]:
        return tuple(self.figures["estimate_interval"])

    @property
    def baseline_interval(self) -> tuple[float, ...]:
        return tuple(self.figures["baseline_interval"])

    @property
    def lift_interval(self) -> tuple[float, ...]:
        return tuple(self.figures["lift_interval"])

    @property
    def notes(self) -> list[str]:
        return list(self.figures["notes"])

    @property
    def departures(self) -> list[dict[str, Any]]:
        return list(self.figures["departures"])

    def summary(self) -> dict[str, Any]:
        """The figures that the terminal shows, as plain data."""
        finding = views.finding_text(self.figures, self.subject)
        summary: dict[str, Any] = (
            {"finding": finding} | self.figures | {"departures": self.departures}
        )
        for name in ("estimate", "baseline", "lift"):
            if not np.isfinite(summary[f"{name}_interval"]).all():
                summary[f"{name}_interval"] = None
        notes = self.notes
        if summary["lift_interval"] is None:
            notes.append(f"The change has no interval, because {summary['doubt']}.")
        if not self.departures:
            whose = "The best guess" if self.figures.get("rollout", 1) < 1 else self.subject
            notes.append(f"{whose.capitalize()} takes the log's usual action everywhere.")
        return summary | {"notes": notes}

    def shown_tables(self) -> list[ResultTable]:
        return self._pieces() or [figures_table(self.summary())]

    def _pieces(self) -> list[ResultTable]:
        return [views.pieces_table(self.departures)] if self.departures else []

    def page(self) -> "Page":
        """Its report."""
        from qtrail.views.html.report import Page

        summary = self.summary()
        title = about(self.subject.capitalize(), summary["log"], "from")
        subtitle = "Every figure is an estimate from the log, over its starting states."
        lead = {"finding": summary["finding"], "rule": summary.get("rule", ())}
        return Page(title, subtitle, self._sections(), facts(summary), summary["notes"], **lead)

    def _sections(self) -> list["Section"]:
        from qtrail.views.html.report import Section
        from qtrail.views.plots.figures import Chart, rows_size

        draw = partial(views.plot_estimates, self.figures, self.subject)
        caption = (
            "With 95% intervals. They share their luck, so may overlap when the change is clear."
        )
        chart = Chart("estimates", caption, draw, rows_size(2))
        return [Section("Evidence", [chart], self._pieces())]

    def __rich__(self) -> "RenderableType":
        from qtrail.views.terminal import text

        return text.stack(text.figures(self.summary()), *map(text.table_view, self._pieces()))


def figures_of(study: CheckedLog, finding: Conclusion) -> dict[str, Any]:
    log, (estimate, baseline, lift, coverage) = study.log, finding.judgement
    figures = {"verdict": finding.verdict, "doubt": finding.doubt}
    for name, interval in {"estimate": estimate, "baseline": baseline, "lift": lift}.items():
        figures |= counted(name, interval, log.costs)
    episodes = np.count_nonzero(log.begins) if len(log.starts) > 1 or log.follows.any() else None
    return figures | {
        "coverage": coverage,
        "log": log.name,
        "costs": log.costs,
        "gamma": study.sample.gamma,
        "steps": study.sample.size,
        "episodes": episodes,
        "notes": study.notes,
    }


def counted(name: str, interval: Any, costs: bool) -> dict[str, Any]:
    """A reward and its interval, as the user counts."""
    if interval is None:
        return {name: None}
    mean, *ends = (0.0 - each if costs else each for each in interval)
    return {name: mean, f"{name}_interval": sorted(ends)}


def counted_pieces(pieces: list[changes.Piece], costs: bool) -> list[changes.Piece]:
    return [each | counted("lift", each["lift"], costs) for each in pieces]


def fingerprint(study: CheckedLog) -> str:
    """It is the same for the same steps in any order."""
    log = study.log
    rewards = np.sort(log.reward[log.reward != 0]) if len(log.reward) < 10**6 else np.zeros(0)
    counts = np.sort(np.bincount(log.action))
    total = f"{np.abs(log.reward).sum():.9g}".encode()
    return hashlib.sha256(
        rewards.astype(np.float32).tobytes() + counts.tobytes() + total
    ).hexdigest()


class LogEvaluation(Estimated):
    """What a log says of a policy that was not learned from it. Nothing here is exact.

    Examples
    --------
    >>> log = [{"state": "s", "action": "ab"[i % 2], "reward": i % 2, "done": 1} for i in range(99)]
    >>> qt.evaluate(lambda state: "b", log).verdict
    'better'
    """

    value = optimum = gap = None

    def __init__(self, figures: Mapping[str, Any]) -> None:
        self.figures = dict(figures)


def evaluate_on(study: CheckedLog, policy: Any) -> LogEvaluation:
    """`policy` is a `Policy`, or anything that `behaviour_of` takes."""
    log = study.log
    if isinstance(policy, Estimated) and policy.figures.get("fingerprint") == fingerprint(study):
        if policy.figures["gamma"] != study.sample.gamma:
            raise QtrailError("This policy was learned from this log. Fit it again at that gamma.")
        note = "The policy was learned from this log, so these are the fit's held-out figures."
        return LogEvaluation(
            policy.figures | {"departures": policy.departures, "notes": [*policy.notes, note]}
        )
    actions = _Open(log.actions)
    behaviour = _behaviour(policy, study, actions)
    shares: Floats | None = None
    if behaviour.ndim == 2:
        shares, behaviour = behaviour[log.state, log.action], behaviour.argmax(axis=1)
    chosen = np.where(behaviour < log.actions.size, behaviour, -1).astype(np.int32)[log.state]
    trial = study.judge.trial(chosen, shares)
    figures = figures_of(study, study.finding(trial, is_given=True))
    if (chosen < 0).any():
        names = f", such as {listed(map(repr, actions.others), 3)}" if actions.others else ""
        figures["notes"].append(f"The policy has no action, or one that the log never took{names}.")
    pieces = changes.changes(
        study, np.where(chosen < 0, study.model.usual[log.state], chosen), trial
    )
    return LogEvaluation(figures | {"departures": counted_pieces(pieces, log.costs)})


def _behaviour(policy: Any, study: CheckedLog, actions: "_Open") -> Array:
    """An action, or their chances, for each of the log's states."""
    log, variables = study.log, study.variables
    if getattr(policy, "generalises", False):
        numbers = [actions.index(policy.world.actions.value(at)) for at in range(policy.q.shape[1])]
        actions.others.clear()
        if policy.rollout < 1:
            chances: Floats = policy.chances_at(variables) @ np.eye(actions.size)[numbers]
            return chances
        chosen: Ints = np.array(numbers)[policy.choices(variables)]
        return chosen
    has_numbers = any(column.dtype.kind != "U" for column in variables.values())
    states: Space = Variables(variables) if has_numbers else log.states
    is_logged = np.bincount(log.state, minlength=states.size) > 0
    spaces: dict[str, Any] = {"states": states, "actions": log.actions}
    if not isinstance(policy, np.ndarray | list):  # Those go by number, so their size must fit.
        spaces = {"states": _Open(states, variables), "actions": actions}
        is_logged = np.append(is_logged, False)
    legal = np.broadcast_to(is_logged[:, None], (len(is_logged), spaces["actions"].size))
    world = OutsideWorld(name=log.name, known_legal=legal, **spaces)
    return behaviour_of(_as_function(policy) if isinstance(policy, Policy) else policy, world)


_NO_ACTION = "(none)"


def _as_function(policy: Policy) -> Any:
    own = policy.world

    def act(state: Any) -> Any:
        try:
            if policy.chances is None:
                return policy.act(state)
            chances = policy.chances[own.states.index(state)]
            return {own.actions.value(at): x for at, x in enumerate(chances) if x} or _NO_ACTION
        except QtrailError:
            return _NO_ACTION

    return act


class _Open(Space):
    """A log's states or actions, and one more that stands for all that the log does not have."""

    def __init__(self, known: Space, variables: Mapping[str, Array] | None = None) -> None:
        super().__init__(known.size + 1)
        self.known, self._variables = known, variables
        self.others: dict[str, None] = {}

    def index(self, value: Any) -> int:
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        for form in (value, whole):
            try:
                return self.known.index(form)
            except QtrailError:
                continue
        if value != _NO_ACTION and len(self.others) < 10:
            self.others[str(value)] = None
        return self.known.size

    def value(self, index: int) -> Any:
        return self.known.value(index) if index < self.known.size else _NO_ACTION

    def name(self, index: int) -> str:
        return self.known.name(index) if index < self.known.size else _NO_ACTION

    def variables(self) -> dict[str, Array]:
        return dict(self._variables or self.known.variables())
