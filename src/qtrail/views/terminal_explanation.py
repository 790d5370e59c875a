"""An agent's reasons in the terminal."""

from collections.abc import Mapping
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from qtrail.views.terminal import heading, number, ruled_table, stack

_COLUMNS = ("Value", "Tries", "Sure", "Leads to", "Chance", "Reward", "Seen", "Permanence")
_LONGEST_ROUTE = 60


def explanation_view(summary: Mapping[str, Any]) -> RenderableType:
    if not summary["options"]:
        return Text(f"It has never had to choose in {summary['state']}.")
    table = ruled_table("Action")
    for title in _COLUMNS:
        table.add_column(title, justify="left" if title == "Leads to" else "right", overflow="fold")
    for option in summary["options"]:
        about = [option["action"], number(option["value"]), f"{option['tries']:,}"]
        about.append(f"{option['sureness']:.0%}")
        for outcome in option["outcomes"] or [None]:
            table.add_row(*map(Text, about + (_outcome(outcome) if outcome else ["unknown"])))
            about = [""] * len(about)
    steps = [f"{step['action']} to {step['next_state']}" for step in summary["route"]]
    if len(steps) > _LONGEST_ROUTE:
        steps[_LONGEST_ROUTE - 1 : -1] = [f"{len(steps) - _LONGEST_ROUTE:,} more steps"]
    ending = ", where the episode ends." if summary["route_ends"] else "."
    return stack(
        heading(f"In {summary['state']} it chooses {summary['options'][0]['action']}."),
        table,
        Text("An outcome never seen is expected from what the action did elsewhere.", "dim"),
        Text.assemble(("Its likeliest route: ", "bold"), ", ".join(steps) + ending)
        if steps
        else None,
    )


def _outcome(outcome: Mapping[str, Any]) -> list[str]:
    return [
        outcome["next_state"] + ", ends" * (outcome["ending"] > 0.5),
        f"{outcome['chance']:.1%}",
        number(outcome["reward"]),
        f"{outcome['seen']:,}",
        f"{outcome['permanence']:.2f}" if outcome["seen"] else "",
    ]
