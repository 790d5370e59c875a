"""What a log says of a policy, in words, tables and a chart."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from qtrail.views.formats import number, percent
from qtrail.views.tables import Column, ResultTable, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Summary = Mapping[str, Any]


def finding_text(summary: Summary, subject: str) -> str:
    """The verdict, and how far the policy is rolled out. `subject` is such as "the advice"."""
    verdict, rollout = _verdict_text(summary, subject), summary.get("rollout", 1)
    if rollout == 1:
        return verdict
    if rollout == 0:
        return f"{verdict} To limit the risk, {subject} draws its actions as the log did."
    return (
        f"{verdict} To limit the risk, {subject} takes its best guess in {100 * rollout:g}% of "
        "steps, and otherwise draws an action as the log did."
    )


def rule_in_full(rollout: float) -> str:
    return (
        "The rule's figures are for following it in every step. The advice that it sums up takes "
        f"its best guess in only {100 * rollout:g}% of them."
    )


def _verdict_text(summary: Summary, subject: str) -> str:
    verdict, lift, costs = summary["verdict"], summary["lift"], summary["costs"]
    if verdict == "cannot tell":
        keeps = " The advice keeps today's rule." if summary.get("keeps_today") else ""
        return f"Cannot tell: {summary['doubt']}.{keeps}"
    low, high = map(number, summary["lift_interval"])
    size = abs(lift / summary["baseline"]) if summary["baseline"] else math.inf
    share = f" ({percent(size)})" if 0 < size < 10 else ""
    change = f"{number(abs(lift))}{share} {'more' if lift >= 0 else 'less'}"
    claim = (
        f"{subject} {'costs' if costs else 'is worth'} an estimated {change} than what the log did "
        f"(95% interval of the change: {low} to {high})."
    )
    if verdict == "no evidence":
        return f"No evidence of a gain: {claim}"
    always = " It only keeps to the log's usual actions." if summary.get("keeps_today") else ""
    return f"{verdict.capitalize()} than today: {claim}{always}"


def pieces_table(pieces: Sequence[Summary]) -> ResultTable:
    """The changes from today, or the lines of a rule, with the evidence for each."""
    is_rule = "line" in pieces[0]
    if is_rule:
        columns = [label("line", "Line"), Column("changed", "Differs from today", percent)]
    else:
        columns = [label("from", "Today"), label("to", "Advice"), label("who", "For whom")]
    columns += [Column("share", "Of all steps", percent), Column("tried", "Times tried")]
    caption = "Times tried counts the logged steps that took this action in such a state."
    if any(each.get("lift") is not None for each in pieces):
        columns.append(Column("lift", "Part of the change"))
        caption += (
            " The parts are held-out estimates, with 95% intervals. Where today's action stays, a "
            "part comes from no longer taking the log's other actions."
        )
    names = ("rule", "The rule") if is_rule else ("changes", "What changes from today")
    return ResultTable(*names, columns, pieces, caption)


def plot_estimates(summary: Summary, subject: str, ax: "Axes") -> None:
    from qtrail.views.plots.figures import colour, finish

    for row, key in enumerate(("baseline", "estimate")):
        ax.plot(summary[key], row, "o", color=colour(row))
        if all(map(math.isfinite, ends := summary[f"{key}_interval"])):
            ax.hlines(row, ends[0], ends[1], colour(row), lw=3)
    ax.set_yticks([0, 1], ["What the log did", subject.capitalize()])
    ax.set(ylim=(1.6, -0.6), xlabel=f"Estimated {'cost' if summary['costs'] else 'value'}")
    finish(ax)
