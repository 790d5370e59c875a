"""A reproduction's table, and the list of them."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from qtrail.views.terminal import heading, number, ruled_table, stack

_RECOMPUTED = "* Only recomputed: worked out separately from the task's definition."


def reproduction_view(summary: Mapping[str, Any]) -> RenderableType:
    table = ruled_table("", tight=False)
    findings = summary["findings"]
    has_intervals = any(finding["interval"] for finding in findings)
    for column in ("Published", "Ours", "95% interval" * has_intervals):
        table.add_column(column, justify="right", no_wrap=True)
    for finding in findings:
        digits, published, interval = finding["digits"], finding["published"], finding["interval"]
        mark = "*" if finding["recomputed"] else " "
        table.add_row(
            Text(finding["label"]),
            Text("– " if published is None else number(published, digits) + mark),
            Text(number(finding["ours"], digits)),
            Text(" to ".join(number(end, digits) for end in interval or ()), "dim"),
        )
    notes = [_RECOMPUTED] * any(finding["recomputed"] for finding in findings) + summary["notes"]
    title = heading(f"{summary['title']} Seeds: {summary['seeds']:,}.")
    return stack(title, table, Text("\n".join(notes), "dim"))


def listing_view(entries: Sequence[Mapping[str, str]]) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", no_wrap=True)
    for entry in entries:
        table.add_row(Text(entry["name"]), Text(entry["title"]))
    return stack(table, Text("Run one with: qtrail reproduce NAME --plot figure.png", "dim"))
