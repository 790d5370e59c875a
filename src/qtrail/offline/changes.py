"""Where a policy departs from a log's usual action, for whom, and on what evidence."""

from typing import Any

import numpy as np

from qtrail.core.arrays import Array, Bools, Ints
from qtrail.io.tables.columns import listed
from qtrail.offline.advice import CheckedLog
from qtrail.offline.estimates import Trial
from qtrail.offline.rules import Rule

Piece = dict[str, Any]

_MOST_CHANGES = 10
_ROWS_DESCRIBED = 20_000
_MOST_STATES_NAMED = 4


def changes(study: CheckedLog, chosen: Ints, trial: Trial) -> list[Piece]:
    """A piece for each kind of change, the commonest first, and one for the rest. Or none."""
    log, actions = study.log, study.log.actions
    usual = study.model.usual[log.state]
    kind = np.where(chosen == usual, 0, 1 + usual * actions.size + chosen)
    kinds, counts = np.unique(kind[kind > 0], return_counts=True)
    shown = kinds[np.argsort(-counts, kind="stable")[:_MOST_CHANGES]].tolist()
    group = np.where(kind > 0, np.int16(len(shown)), np.int16(len(shown) + 1))
    some = study.sample.some(_ROWS_DESCRIBED)
    titles = []
    for at, each in enumerate(shown):
        group[kind == each] = at
        before, after = divmod(each - 1, actions.size)
        rows = np.union1d(some, np.flatnonzero(kind == each)[:5])
        who = _who(study, log.state[rows], kind[rows] == each)
        titles.append({"from": actions.name(before), "to": actions.name(after), "who": who})
    titles.append({"from": "various", "to": "various", "who": "rarer changes"})
    titles.append({"from": "usual action", "to": "no change", "who": "everyone else"})
    return _pieces(study, titles, group, chosen, trial) if shown else []


def lines(study: CheckedLog, rule: Rule, trial: Trial) -> list[Piece]:
    """A piece for each line of a rule."""
    numbered = tuple(each._replace(action=at) for at, each in enumerate(rule.branches))
    group = Rule(numbered, len(numbered)).actions(study.variables).astype(np.int16)[study.log.state]
    chosen = np.array([*(each.action for each in rule.branches), rule.otherwise], np.int32)[group]
    titles = [{"line": line} for line in rule.lines(study.log.actions.name)]
    return _pieces(study, titles, group, chosen, trial, keep_empty=True)


def _pieces(
    study: CheckedLog,
    titles: list[Piece],
    group: Ints,
    chosen: Ints,
    trial: Trial,
    keep_empty: bool = False,
) -> list[Piece]:
    log, size = study.log, len(titles)
    steps = np.bincount(group, minlength=size)
    tried = np.bincount(group[chosen == log.action], minlength=size)
    new = np.bincount(group[chosen != study.model.usual[log.state]], minlength=size)
    pieces = []
    for at, share in enumerate(trial.shares_of_lift(group, size)):
        figures = {"share": steps[at] / len(group), "tried": int(tried[at])}
        figures["changed"] = new[at] / max(steps[at], 1)
        if steps[at] or keep_empty:
            pieces.append(titles[at] | figures | {"lift": None if study.doubt else list(share)})
    return pieces


def _who(study: CheckedLog, states: Ints, inside: Bools) -> str:
    """The states by name if they are few, or else by the two variables that most set them apart."""
    own, counts = np.unique(states[inside], return_counts=True)
    is_text = len(study.variables) == 1 and next(iter(study.variables.values())).dtype.kind == "U"
    if is_text or (study.log.merged and len(own) <= _MOST_STATES_NAMED):
        commonest = own[np.argsort(-counts, kind="stable")]
        return listed(map(study.log.states.name, commonest), _MOST_STATES_NAMED)
    traits = sorted(
        _trait(name, column[states], inside) for name, column in study.variables.items()
    )
    return "mostly " + " and ".join([traits[0][1], *(x for share, x in traits[1:2] if share < 0.7)])


def _trait(name: str, column: Array, inside: Bools) -> tuple[float, str]:
    """What most of these rows have in common, after the share of all rows that have it."""
    if column.dtype.kind == "U":
        labels, counts = np.unique(column[inside], return_counts=True)
        order = np.argsort(-counts, kind="stable")
        common = labels[order[: np.searchsorted(np.cumsum(counts[order]), 0.8 * counts.sum()) + 1]]
        return float(np.isin(column, common).mean()), f"{name} {listed(common.tolist(), 3)}"
    known = column[inside & (column == column)].astype(np.float64)
    if len(known) < inside.sum() / 2:
        return float((column != column).mean()), f"{name} missing"
    low, high = np.quantile(known, [0.05, 0.95], method="nearest")
    ends = dict.fromkeys(f"{x:.0f}" if abs(x) >= 100 else f"{x:.3g}" for x in (low, high))
    return float(((column >= low) & (column <= high)).mean()), f"{name} {' to '.join(ends)}"
