"""The tables of a policy, of runs and of a comparison, for terminal, page and CSV alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

from qtrail.core.arrays import Array, Floats, Ints
from qtrail.core.world import World
from qtrail.views.board import played, reachable
from qtrail.views.findings import learning_measure, ranked
from qtrail.views.formats import (
    FIGURES,
    exact,
    is_defined,
    limit_text,
    number,
    percent,
    settings_text,
    title_of,
)
from qtrail.views.tables import Cell, Column, ResultTable, label

Summary = Mapping[str, Any]

_MOST_STATES, _MOST_ACTIONS, _MOST_RUNS = 500, 20, 200
_IN_THE_TITLE = ("world", "name")
SHARED = (*_IN_THE_TITLE, "gamma", "seeds", "optimum", "best_success_rate")
_TO_THE_TARGET = ("episodes_to_target", "seconds_to_target")


def _columns(rows: Sequence[Summary], left_out: Sequence[str], context: Summary) -> list[Column]:
    """A column for each figure that some row has."""
    keys = (key for key in FIGURES if any(is_defined(row.get(key)) for row in rows))
    if not any(row.get("endless_seeds") for row in rows):
        left_out = [*left_out, "endless_seeds"]
    if not any(row.get("episodes") for row in rows):
        left_out = [*left_out, "episodes"]
    if context.get("seeds") == 1:
        left_out = [*left_out, "optimal_share"]
    return [_column(key, context) for key in keys if key not in left_out]


def _column(key: str, context: Summary) -> Column:
    return Column(key, title_of(key, context), FIGURES[key].form)


def figures_table(summary: Summary) -> ResultTable:
    """A result's summary, as one row."""
    row, columns = dict(summary), _columns([summary], _IN_THE_TITLE, summary)
    limits, prices = (summary.get(key) or {} for key in ("limits", "prices"))
    for name, amount in (summary.get("measures") or {}).items():
        row[key := f"measure {name}"] = amount
        if name in limits:
            price = f", price {number(prices[name])}" if name in prices else ""
            row[f"{key}_note"] = f"({limit_text(limits[name])}{price})"
        columns.append(Column(key, f"{name} a step" if summary.get("average") else name))
    return ResultTable("figures", "Figures", columns, [row])


def facts(summary: Summary) -> list[tuple[str, Cell]]:
    table = figures_table(summary)
    titles = (column.title for column in table.columns)
    return list(zip(titles, table.cells(table.rows[0]), strict=True))


def standings_table(summary: Summary) -> ResultTable:
    """A comparison in a few columns, the best first."""
    rows = [dict(each) for each in ranked([*summary["agents"], *summary["ablations"]], summary)]
    earned = learning_measure(summary["agents"])
    if not summary["agents"] and summary["optimum"] is None:
        earned = learning_measure(summary["policies"])
    for row in rows:
        row.pop("reward_per_step_note", None)
        row["label_note"] = ", ".join(
            f"{x} {number(y)}" for x, y in row.get("measures", {}).items()
        )
        if row.get("endless_seeds"):
            row["label_note"] = f"{row['endless_seeds']:,} of {row['seeds']:,} seeds never end"
    columns = [label("label", "Agent" if not summary["policies"] else "Agent or policy")]
    if summary["optimum"] is not None:
        worth = "Cost" if summary["costs"] else "Reward" if summary["average"] else "Value"
        each = " a step" if summary["average"] else ""
        columns += [Column("value", f"{worth}{each}", exact), Column("gap", "Gap")]
    if earned is not None:
        title = title_of(earned, summary) + (" while learning" if summary["agents"] else "")
        columns.append(Column(earned, title, FIGURES[earned].form))
    caption = ""
    if summary["optimum"] is not None:
        basis = "from the log's model" if summary["estimated"] else "exact"
        caption = f"{worth} and gap are {basis}, and for each agent's final policy. "
    if earned is not None and summary["policies"] and summary["agents"]:
        caption += "A fixed policy learns nothing, so its last column is a plain simulation."
    return ResultTable("standings", "Standings", columns, rows, caption.strip())


def comparison_table(summary: Summary) -> ResultTable:
    """Every figure. A file gets each published result as a row of its own."""
    learners = [_with_notes(each) for each in (*summary["agents"], *summary["ablations"])]
    rows = learners + [each | {"agent": each["label"]} for each in summary["policies"]]
    quoted = (each for each in summary["agents"] if "published" in each)
    rows += [each["published"] | {"agent": f"{each['label']}, as published"} for each in quoted]
    context = {**summary, **(learners[0] if learners else {})}
    columns = [label("agent", "Agent"), *_columns(rows, SHARED, context)]
    columns += [label("settings", "Settings", settings_text)] if learners else []
    caption = " ".join(_legend(summary)) if learners else ""
    return ResultTable("metrics", "Metrics", columns, rows, caption, across=True, shown=learners)


def _with_notes(figures: Summary) -> dict[str, Any]:
    row = {**figures, "agent": figures["label"]}
    for key, value in figures.get("published", {}).items():
        row[f"{key}_note"] = f"published {FIGURES[key].form(value)}"
    if figures["target_share"] is not None and figures["target_share"] < 1:
        row["at_least"] = _TO_THE_TARGET
    return row


def _legend(summary: Summary) -> Iterator[str]:
    yield "Means over seeds, with 95% intervals. Times are one run's, without compilation."
    if any(agent.get("endless_seeds") for agent in (*summary["agents"], *summary["ablations"])):
        yield "Exact values and gaps are of the seeds whose policy ends."
    if summary["device"] != "cpu":
        yield "On a GPU, a run's time is the whole batch's divided by the seeds."
    if any(agent["target_share"] is not None for agent in summary["agents"]):
        yield (
            f"The target is {summary['target']:.0%} success over the latest "
            f"{summary['target_window']} episodes; ≥ means that some seeds never got there, and "
            "count with their whole budget."
        )
        yield "Learning speed is success fraction / minutes. Performance is success % / episodes."
    yield summary["energy_assumption"]


def differences_table(name: str, summary: Summary) -> ResultTable:
    """Where a policy leaves the optimal action, and what that costs."""
    average = summary.get("average")
    columns = [
        label("state", summary["state_title"]),
        label("action", "It takes"),
        label("best", "Best"),
        Column("loss", "Loses a step" if average else "Loses in all"),
        Column("loss_per_visit", "Loses a visit"),
        Column("visits", "Share of steps", percent) if average else Column("visits", "Visits"),
    ]
    caption = "A visit loses what the action gives up, if all later actions are optimal."
    if not average:
        caption += " Visits are expected from the start, and discounted."
    rows = summary["differences"]
    if len(rows) < summary["differing_states"]:
        caption += f" These are the dearest {len(rows):,} of {summary['differing_states']:,}."
    title = f"Where {name} differs from the optimum"
    return ResultTable(f"{name} differences", title, columns, rows, caption)


def runs_table(figures: Mapping[str, Array | None], context: Summary) -> ResultTable:
    """A row a seed, from `seed` and the arrays that `FIGURES` knows."""
    known = {key: values.tolist() for key, values in figures.items() if values is not None}
    rows = [dict(zip(known, row, strict=True)) for row in zip(*known.values(), strict=True)]
    columns = [Column("seed", "Seed", str)]
    columns += [_column(key, context) for key in FIGURES if key in known]
    return ResultTable("runs", "Every run", columns, rows, shown=rows[:_MOST_RUNS])


def states_with_a_choice(world: World, reward_q: Floats) -> Ints:
    """The states worth a row: those that can occur and in which an action is taken."""
    listed = reachable(world)[: len(reward_q)] & (reward_q > -np.inf).any(axis=1)
    if (board := world.board) is not None:
        for layer, cells in enumerate(board.states):
            listed[cells[~played(board, layer)]] = False
    elif world.model is None and (told_apart := reward_q.max(axis=1) > reward_q.min(axis=1)).any():
        listed &= told_apart  # Most of a live world's states are never visited.
    return np.flatnonzero(listed)


def choice_text(world: World, behaviour: Array, state: int) -> str:
    """What a policy does in a state: an action, several with their chances, or "any"."""
    if behaviour.ndim == 1:
        return world.actions.name(behaviour[state]) if behaviour[state] >= 0 else ""
    taken = np.flatnonzero(chances := behaviour[state]).tolist()
    if len(taken) == 1:
        return world.actions.name(taken[0])
    allowed = world.actions.size if world.legal is None else world.legal[state].sum()
    if len(taken) == allowed and len(set(chances[taken])) <= 1:
        return "any"
    taken.sort(key=lambda at: -chances[at])
    return " or ".join(f"{world.actions.name(at)} ({percent(chances[at])})" for at in taken)


def schedule_text(world: World, changes: Sequence[tuple[int, int]]) -> str:
    """Advice that depends on the step, from each (first step, action) of it."""
    (_, first), *later = changes
    parts = [f"{world.actions.name(action)} from step {step:,}" for step, action in later]
    return ", then ".join([world.actions.name(first), *parts])


def policy_table(
    world: World,
    states: Ints,
    advice: Callable[[int], str],
    chosen: Ints,
    figures: Mapping[str, Array],
    q: Floats,
    context: Summary,
) -> ResultTable:
    """Each state's advice, then `figures` such as its value, then each action's value.

    `chosen` is the action to stress in each state. Values are as the user counts them.
    """
    actions = range(q.shape[1] if q.shape[1] <= _MOST_ACTIONS else 0)
    illegal = world.as_counted(-np.inf)

    def row(state: int) -> dict[str, Any]:
        cells = {f"q{at}": q[state, at].item() for at in actions if q[state, at] != illegal}
        cells |= {name: column[state].item() for name, column in figures.items()}
        names = {"state": world.states.name(state), "best": advice(state)}
        return cells | names | {"strong": [f"q{chosen[state]}"]}

    worth = "cost" if world.costs else "value"
    titles = {"value": f"Relative {worth}" if context.get("average") else worth.capitalize()}
    columns = [label("state", state_title(world)), label("best", "Action")]
    columns += [
        Column(name, titles.get(name, name.capitalize()), heading=worth * (name == "value"))
        for name in figures
    ]
    columns += [
        Column(f"q{at}", world.actions.name(at), heading=f"q {world.actions.name(at)}")
        for at in actions
    ]
    caption = ""
    if context.get("horizon"):
        caption = f"Steps count from 0. Each {worth} is that at step 0. "
    elif world.costs and actions:
        caption = "Under each action is its cost, so lower is better. "
    if not actions:
        caption += f"qtrail export also writes each action's {worth}."
    rows = _LazyRows(row, states)
    title = "Q-table" if actions else "Policy"
    return ResultTable("q-table", title, columns, rows, caption.strip(), shown=rows[:_MOST_STATES])


def state_title(world: World) -> str:
    """The names of the variables that a state's name lists, if it lists any."""
    names = list(getattr(world.states, "columns", ()))
    return f"({', '.join(names)})" if len(names) > 1 else "".join(names) or "State"


def state_text(world: World, state: int) -> str:
    """A state within a sentence, such as "stock 5" or "state 3 (0,3)"."""
    columns = getattr(world.states, "columns", {})
    if columns and list(columns) != ["state"]:
        return ", ".join(f"{name} {column[state]}" for name, column in columns.items())
    name = world.states.name(state)
    return name if name[:1].isalpha() else f"state {name}"


def action_text(text: str) -> str:
    """An action that is a number is called an action, so that it is not read as an amount."""
    return f"action {text}" if text[:1].isdigit() or text[:1] == "-" else text


class _LazyRows(Sequence[Summary]):
    """Rows that are made when they are read, since a page shows few of a large world's."""

    def __init__(self, row: Callable[[int], Summary], states: Ints) -> None:
        self._row, self._states = row, states

    def __len__(self) -> int:
        return len(self._states)

    @overload
    def __getitem__(self, index: int) -> Summary: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Summary]: ...
    def __getitem__(self, index: int | slice) -> Summary | Sequence[Summary]:
        if isinstance(index, slice):
            return _LazyRows(self._row, self._states[index])
        return self._row(int(self._states[index]))
