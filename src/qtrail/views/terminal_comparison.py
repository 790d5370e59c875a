"""A comparison as one terminal table: a column an agent."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from qtrail.views.terminal import ROWS, Row, cell, energy, note, number, percent, stack

_SHARED = ("world", "name", "gamma", "seeds", "optimum", "best_success_rate")
_AT_LEAST = ("episodes_to_target", "seconds_to_target")
_ESTIMATED = ("power_watts", "energy_joules")
_MEASURED_ROWS = {
    "energy_above_idle_joules": Row("  above idle", energy),
    "idle_watts": Row("Idle power", ROWS["power_watts"].form),
}
_MOST_COLUMNS = 3


def comparison_view(summary: Mapping[str, Any]) -> RenderableType:
    agents = [*summary["agents"], *summary["ablations"]]
    tables = [
        _table(agents[at : at + _MOST_COLUMNS]) for at in range(0, len(agents), _MOST_COLUMNS)
    ]
    notes = map(note, dict.fromkeys(text for agent in agents for text in agent["notes"]))
    return stack(_title(summary), *tables, _legend(summary), *notes)


def _title(summary: Mapping[str, Any]) -> Text:
    facts = [f"gamma {summary['gamma']:g}", f"seeds {summary['seeds']:,}"]
    if summary["optimum"] is not None:
        facts.append(f"optimum {number(summary['optimum'], 6)}")
    if summary["best_success_rate"] is not None:
        facts.append(f"best possible success {percent(summary['best_success_rate'])}")
    return Text.assemble((summary["world"], "bold"), ": " + ", ".join(facts))


def _table(agents: list[Mapping[str, Any]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(no_wrap=True)
    for agent in agents:
        table.add_column(Text(agent["label"]), justify="right", overflow="fold")
    for key, row in ROWS.items():
        if key in _SHARED or all(agent.get(key) is None for agent in agents):
            continue
        label = row.label + " (est.)" * (
            key in _ESTIMATED and agents[0]["energy_source"] == "estimate"
        )
        table.add_row(Text(label, "bold"), *(_cell(agent, key) for agent in agents))
        published = [agent.get("published", {}) for agent in agents]
        if any(key in figures for figures in published):
            table.add_row(
                "  published", *(cell(figures, key) for figures in published), style="cyan"
            )
    for key, row in _MEASURED_ROWS.items():
        if any(agent[key] is not None for agent in agents):
            shown = ("–" if agent[key] is None else row.form(agent[key]) for agent in agents)
            table.add_row(Text(row.label, "bold"), *shown)
    return table


def _cell(agent: Mapping[str, Any], key: str) -> Text:
    is_bound = key in _AT_LEAST and agent[key] is not None and agent["target_share"] < 1
    return Text("≥ " * is_bound) + cell(agent, key, "\n")


def _legend(summary: Mapping[str, Any]) -> RenderableType:
    lines = ["Means over seeds, with 95% intervals. Times are one run's, without compilation."]
    if summary["device"] != "cpu":
        lines.append("On a GPU, a run's time is the whole batch's divided by the seeds.")
    if summary["agents"][0]["success_rate"] is not None:
        lines += [
            f"The target is {summary['target']:.0%} success over the latest "
            f"{summary['target_window']} episodes; ≥ means that some seeds never got there.",
            "Learning speed is success fraction / minutes. Performance is success % / episodes.",
        ]
    lines.append(summary["energy_assumption"])
    return Group(*(Text(line, "dim") for line in lines))
