"""Reading a log as it comes: with ids and times or with next states, with labels or numbers."""

from dataclasses import replace
from typing import Any

import numpy as np

from qtrail.core.arrays import Array, Bools, Floats, Ints
from qtrail.core.encoders import FirstSeen
from qtrail.core.errors import QtrailError
from qtrail.core.spaces import Space, Variables
from qtrail.core.world import World
from qtrail.io.tables import episodes
from qtrail.io.tables.columns import listed
from qtrail.io.tables.episodes import Log, chunks
from qtrail.io.tables.labels import as_label, read_labels
from qtrail.io.tables.numbers import is_empty, is_number, parse_number
from qtrail.io.tables.options import TableOptions
from qtrail.io.tables.sources import Source, open_table
from qtrail.io.tables.tally import Tally, tally

_MOST_LABELS = 300  # Distinct numbers among a column's first cells, for it to be read as labels.
_MISSING = ("na", "n/a", "nan", "null", "none", "?")
_THIN = 10  # Visits to a state.
_RARE = 0.1  # An action is rare if it was taken this much less often than its state's usual one.


def open_log(source: Any, options: TableOptions, as_labels: bool = False) -> Log:
    """The log in a file, a frame, columns or records. With `as_labels`, numbers are labels too."""
    with open_table(source, options) as table:
        return read_log(table, options, as_labels)


def is_log(source: Any, options: TableOptions) -> bool:
    """Whether this is a table with no probabilities."""
    try:
        with open_table(source, options) as table:
            return not table.found.has("probability")
    except QtrailError:
        if options.columns:
            raise
        return False


def read_log(table: Source, options: TableOptions, as_labels: bool = False) -> Log:
    found = table.found
    says_next = found.has("next_state")
    says_ends = found.has("terminated") or found.has("done")
    if not (says_next or says_ends or any(map(found.has, ("episode", "time", "truncated")))):
        found.require("next_state")
    if says_next and "time" not in options.chosen and not _has_numbered_steps(table):
        table = table.without("time")  # It is not needed, so its form should not matter.
    real = [] if as_labels else _real_keys(table)
    rows = tally(table, numeric=[*real, *table.found.keys("time")])
    table.database.close()  # Its copy of a long log takes as much memory as ours.
    place, log = _places(rows), _unordered(rows, options, real, as_labels)
    episode, time = _episode_numbers(rows), _times(rows)
    del rows

    if episode is None and says_next and log.count is None:
        is_left = np.append(np.bincount(log.state, minlength=log.states.size) > 0, False)
        dead_end = ~is_left[log.next_state] & log.merged
        episode, time, has_ids = (
            episodes.streams_of(log, _Likeness(log).same, dead_end),
            None,
            False,
        )
    else:
        has_ids = episode is not None
    if episode is None and time is not None and len(np.unique(time)) < len(time):
        episode = np.cumsum(np.diff(time, prepend=np.inf) <= 0)  # A count of steps starts again.
    if (order := episodes.sort_order(episode, time)) is not None:
        log = log.take(order)
        episode = None if episode is None else episode[order]
        time = None if time is None else time[order]
    first = np.zeros(len(log.state), bool)
    first[0] = True
    if episode is not None:
        first[1:] = episode[1:] != episode[:-1]
    del episode, order
    log, time = _linked(log, first, time, has_ids, says_next, place)

    if found.has("done") and not (found.has("terminated") or found.has("truncated")):
        ended = episodes.endings_among(log, log.ended, options.done, place)
        log = replace(log, ended=ended, cut=log.cut | (log.ended & ~ended))
    elif not says_ends and not says_next and not found.has("truncated"):
        last = np.append(log.begins[1:], True)
        ended = episodes.endings_among(log, last, options.done or "terminated", place)
        log = replace(log, ended=ended)
        if options.done is None:
            log = log.noting(
                "No column marks endings, so each episode ends at its last row. If the log was "
                "only cut off there, that can overstate the lift: give the option done=truncated, "
                "or done=mixed if the shorter episodes did end."
            )
    elif not says_ends and log.merged:
        log = _with_dead_ends(log)
    return _finished(log, options, time)


def _places(rows: Tally) -> Any:
    numbers, place = rows.row, rows.source.place
    return lambda at: place(int(numbers[at]))


def _has_numbered_steps(table: Source) -> bool:
    keys = table.found.keys("time")
    cells = [cell for key in keys for cell in table.sample[table.found.places[key]]]
    return table.found.has("episode") and all(is_number(cell) for cell in cells)


def _real_keys(table: Source) -> list[str]:
    """The state's columns of numbers, if any of them has too many values to be labels."""
    keys, numeric, many = table.found.keys("state"), [], False
    later = table.found.keys("next_state") or keys
    for key, next_key in zip(keys, later, strict=True):
        cells = [cell for cell in table.first_values(key) if not _is_missing(cell)]
        if cells and all(is_number(cell) and not isinstance(cell, bool) for cell in cells):
            numeric += [key, next_key]
            # A lone column of whole numbers may well be codes.
            could_be_codes = len(keys) == 1 and all(
                str(as_label(x)).lstrip("-").isdigit() for x in cells
            )
            many |= len(set(cells)) > _MOST_LABELS and not could_be_codes
    return numeric if many else []


def _is_missing(cell: Any) -> bool:
    return is_empty(cell) or (isinstance(cell, str) and cell.strip().lower() in _MISSING)


def _unordered(rows: Tally, options: TableOptions, real: list[str], as_labels: bool) -> Log:
    """The rows as they stand in the source. A done row counts as ended for now."""
    found, size = rows.source.found, len(rows.row)
    cut = rows.truths("truncated")
    ended = rows.truths("terminated") if found.has("terminated") else rows.truths("done") & ~cut
    roles = [role for role in ("state", "next_state") if found.has(role)]
    if not options.exact_labels:
        _refuse_stray_text(rows, real)
    merged = not real and (as_labels or not _has_missing(rows))
    if merged:
        unsaid = [rows.coded[key].each(is_empty) for key in found.keys("next_state")]
        stops = np.logical_or.reduce([ended, *unsaid]) if unsaid else False
        states, numbers = read_labels(rows, roles, options.exact_labels, stops)
    else:
        states, numbers = _each_row_apart(rows, roles, real)
    state, *later = (each.astype(np.int32) for each in numbers)
    del numbers
    actions, (action,) = read_labels(rows, ["action"], options.exact_labels)
    log = Log(
        name=rows.source.name,
        states=states,
        actions=actions,
        state=state,
        action=action.astype(np.int32),
        reward=rows.rewards(),
        next_state=later[0] if later else np.full(size, -1, np.int32),
        ended=ended,
        cut=cut,
        row=np.arange(size, dtype=np.int32),
        begins=cut,  # These three wait until the rows are in order.
        follows=cut,
        starts=state[:1],
        propensity=_propensities(rows) if found.has("propensity") else None,
        count=rows.count if found.has("count") else None,
        costs=found.costs,
        merged=merged,
        headers=tuple(map(found.name, found.keys("state"))),
        notes=(found.without("probability").remark,),
    )
    if found.has("probability"):
        _refuse_table(rows, log)
    return log


def _refuse_stray_text(rows: Tally, real: list[str]) -> None:
    """One cell such as #DIV/0! would otherwise turn a variable's numbers into labels."""
    keys = rows.source.found.keys("state")
    for key in (key for key in keys if key not in real):
        values, codes = rows.coded[key]
        cells = {at: cell for at, cell in enumerate(values) if not _is_missing(cell)}
        stray = [at for at, cell in cells.items() if not is_number(cell)]
        is_few = 0 < 5 * len(stray) <= len(cells) and (len(keys) > 1 or len(cells) > 20)
        has_fractions = is_few and any(
            not str(x).lstrip("-").isdigit() for x in cells.values() if is_number(x)
        )
        if has_fractions and (wrong := np.isin(codes, stray)).any():
            raise QtrailError(
                f"{rows.place(wrong.argmax())}: {rows.source.found.word(key)} is "
                f"{values[codes[wrong.argmax()]]!r}, where other rows have numbers. Correct it, "
                "leave it empty or, if they are all labels, give the option exact_labels=true."
            )


def _has_missing(rows: Tally) -> bool:
    """Whether a variable is sometimes missing. A lone label never may be."""
    columns = [rows.coded[key] for key in rows.source.found.keys("state")]
    for values, codes in columns:
        used = [values[code] for code in np.unique(codes)] if any(map(_is_missing, values)) else []
        known = [cell for cell in used if not _is_missing(cell)]
        is_numeric = bool(known) and all(map(is_number, known))
        if len(columns) > 1 and any(map(_is_missing if is_numeric else is_empty, used)):
            return True
    return False


def _each_row_apart(rows: Tally, roles: list[str], real: list[str]) -> tuple[Space, list[Ints]]:
    """A state for each row and for each next state, which is -1 if all of it is missing."""
    found, size = rows.source.found, len(rows.row)
    columns = {}
    for name, *keys in zip(found.variables("state"), *map(found.keys, roles), strict=True):
        if keys[0] in real:
            columns[name] = np.concatenate([rows.numbers(key, may_be_missing=True) for key in keys])
        else:
            columns[name] = _typed_cells(rows, keys)
    numbers = np.arange(size * len(roles))
    blank = [
        x[size:] == "" if x.dtype.kind == "U" else np.isnan(x[size:]) for x in columns.values()
    ]
    numbers[size:][np.logical_and.reduce(blank)] = -1
    for name, column in columns.items():
        if column.dtype.kind == "f" and not (column % 1).any() and np.abs(column).max() < 2**53:
            columns[name] = column.astype(np.int64)
    return Variables(columns), np.split(numbers, len(roles))


def _typed_cells(rows: Tally, keys: list[str]) -> Array:
    coded = [rows.coded[key] for key in keys]
    used = [each.values[code] for each in coded for code in np.flatnonzero(np.bincount(each.codes))]
    known = [cell for cell in used if not _is_missing(cell)]
    is_numeric = bool(known) and all(is_number(x) and not isinstance(x, bool) for x in known)

    def typed(cell: Any) -> float | str:
        if is_numeric:
            return parse_number(str(cell), rows.mark) if is_number(cell) else np.nan
        return "" if is_empty(cell) else str(as_label(cell))

    return np.concatenate([np.array(list(map(typed, values)))[codes] for values, codes in coded])


def _propensities(rows: Tally) -> Floats:
    chance = rows.numbers("propensity")
    if (wrong := (chance <= 0) | (chance > 1 + 1e-6)).any():
        raise QtrailError(
            f"{rows.place(wrong.argmax())}: propensity is {chance[wrong.argmax()]:g}. It is the "
            "chance that the logged action had, above 0 and at most 1."
        )
    return chance


def _refuse_table(rows: Tally, log: Log) -> None:
    """A log may hold the chance of each action, but counting a table's rows would be wrong."""
    try:
        chance = rows.numbers("probability")
    except QtrailError:
        return
    pair = np.unique(log.state.astype(np.int64) * log.actions.size + log.action, False, True)[1]
    totals = np.bincount(pair, chance * rows.count)[pair]
    if (np.abs(totals - 1) < 0.05).mean() > 0.5 and (chance < 0.95).any():
        raise QtrailError(
            "It is a transition table, with probabilities, and not a log. Solve it instead."
        )


def _episode_numbers(rows: Tally) -> Ints | None:
    """Numbered by their ids, so that the order of the rows changes nothing."""
    number = None
    for key in rows.source.found.keys("episode"):
        values, codes = rows.coded[key]
        texts = np.strings.strip(np.array(["" if cell is None else str(cell) for cell in values]))
        if (empty := np.isin(texts, ["", "nan"])[codes]).any():
            word = rows.source.found.word(key)
            raise QtrailError(f"{rows.place(empty.argmax())}: {word} is empty.")
        texts = np.strings.rjust(texts, int(np.strings.str_len(texts).max()))
        rank: Ints = np.unique(texts, return_inverse=True)[1].astype(np.int32)[codes]
        if number is not None:
            rank = np.unique(number.astype(np.int64) * len(texts) + rank, return_inverse=True)[1]
        number = rank
    return number


def _times(rows: Tally) -> Floats | None:
    """Several columns, such as a year and a week, give only the order."""
    times = [rows.numbers(key) for key in rows.source.found.keys("time")]
    if len(times) > 1:
        return np.unique(np.column_stack(times), axis=0, return_inverse=True)[1].astype(np.float64)
    return times[0] if times else None


class _Likeness:
    """Compares states by their numbers or, where each row has its own, by their variables."""

    def __init__(self, log: Log, firsts: Ints | None = None) -> None:
        self.columns = [] if log.merged else list(log.states.variables().values())
        self.firsts = log.starts if firsts is None else firsts

    def same(self, one: Ints, other: Ints) -> Bools:
        same = one >= 0 if self.columns else one == other
        for column in self.columns:
            a, b = column[one], column[other]
            same &= (a == b) | ((a != a) & (b != b))
        return same

    def nearness(self, states: Ints) -> float:
        """How like the first states these are."""
        if not self.columns:
            return float(np.isin(states, self.firsts).mean())
        gaps = np.zeros((len(states[:500]), len(self.firsts[:50])))
        for column in self.columns:
            a, b = column[states[:500], None], column[self.firsts[:50]]
            if column.dtype.kind == "U":
                gaps += a != b
            elif np.isfinite(some := column[:5000]).any():
                gaps += np.nan_to_num(np.abs(a - b) / (np.nanstd(some) or 1))
        return -float(gaps.min(axis=1).mean())


def _linked(
    log: Log, first: Bools, time: Floats | None, has_ids: bool, says_next: bool, place: Any
) -> tuple[Log, Floats | None]:
    """Each row's next state and its place in its episode."""
    gap = np.zeros(len(first), bool)
    if time is not None and not says_next:
        if (twice := np.flatnonzero(~first[1:] & (time[1:] == time[:-1]))).size:
            one, other = (place(log.row[at]) for at in (twice[0], twice[0] + 1))
            raise QtrailError(
                f"{one} and {other.lower()} have the same episode and time, so their order is "
                "unknown. Remove one, or name more columns for the episode or the time."
            )
        gap = episodes.gaps_in(time, first)
    if not says_next:
        goes_on = ~(first | gap)[1:] & ~(log.ended | log.cut)[:-1]
        log.next_state[:-1][goes_on] = log.state[1:][goes_on]
    elif not has_ids and (empty := ~(log.known | log.cut)[:-1]).any():
        raise QtrailError(f"{place(log.row[empty.argmax()])}: next_state is empty.")
    likeness = _Likeness(log, log.state[first])
    if log.count is None:
        log, kept = episodes.without_resets(log, first, likeness.same, likeness.nearness)
        if not kept.all():
            first[1:] |= ~kept[:-1]
            log, first, gap = log.take(kept), first[kept], gap[kept]
            time = None if time is None else time[kept]
    if gap.any():
        log = log.noting(f"Found {np.count_nonzero(gap):,} gaps in time. No step crosses one.")
    return episodes.chained(log, first, gap, likeness.same, has_ids, says_next), time


def _with_dead_ends(log: Log) -> Log:
    """With no column for endings, a state with no rows is one, unless it is hardly ever entered."""
    counts = np.zeros((log.states.size, log.actions.size))
    np.add.at(counts, (log.state, log.action), 1 if log.count is None else log.count)
    is_dead = np.append(~counts.any(axis=1), False)
    rows = np.flatnonzero(is_dead[log.next_state] & ~log.cut)
    state, action = log.state[rows], log.action[rows]
    is_common = counts[state, action] > _RARE * counts.max(axis=1)[state]
    if not len(final := np.unique(log.next_state[rows[is_common]])):
        return log
    ended = np.zeros(len(log.state), bool)
    ended[rows] = np.isin(log.next_state[rows], final)
    names = listed(map(log.states.name, final))
    note = f"No column marks endings, so states with no rows end the episode: {names}."
    return replace(log, ended=ended).noting(note)


def _finished(log: Log, options: TableOptions, time: Floats | None) -> Log:
    if log.merged:
        # A state that is never left and pays nothing has ended the episode.
        moves = log.known & ((log.next_state != log.state) | (log.reward != 0))
        stays = np.bincount(log.state[log.known & ~moves], minlength=log.states.size) > 1
        stays[log.state[moves]] = False
        ended = log.ended | stays[log.state]
        # So has one where episodes end and none goes on, even if a time limit fell on that step.
        is_final = np.zeros(log.states.size + 1, bool)
        is_final[log.next_state[log.ended]] = True
        is_final[log.state] = is_final[-1] = False
        ended |= is_final[log.next_state]
        if options.goal is not None:
            ended |= log.next_state == log.states.index(options.goal)
        log = replace(log, ended=ended)
    elif options.start is not None or options.goal is not None:
        raise QtrailError("start and goal name a state, and this log's states are not labels.")
    if not log.known.any():
        raise QtrailError("No row has a next state or ends its episode, so there are no steps.")
    if lost := np.count_nonzero(~log.known):
        log = log.noting(
            f"{lost:,} of {len(log.state):,} rows neither end an episode nor have a next state. "
            "They count as time-outs, and not as endings."
        )
    return replace(log, surplus=episodes.surplus_endings(log, time))


def variables_of(log: Log) -> dict[str, Array]:
    """The states' variables. A lone column goes by its name, and as numbers if it holds them."""
    variables = log.states.variables()
    if list(variables) != ["state"] or len(log.headers) != 1:
        return variables
    column = variables["state"]
    if log.states.names:
        column = np.array(log.states.names)
    elif column.dtype.kind == "U":
        try:
            numbers = column.astype(np.float64)
        except ValueError:
            numbers = np.array([np.nan])
        is_code = np.strings.startswith(column, "0") & (numbers >= 1)
        if (np.abs(numbers) < 2**53).all() and not is_code.any():
            column = numbers if (numbers % 1).any() else numbers.astype(np.int64)
    return {log.headers[0]: column}


def seldom_repeats(log: Log) -> bool:
    """Whether the states repeat too seldom to be counted, and have variables to generalise by."""
    if not log.merged:
        return True
    variables = variables_of(log)
    visits = sum(
        np.bincount(log.state[x], minlength=log.states.size) for x in chunks(len(log.state))
    )
    size, visits = len(log.state), np.asarray(visits)
    once, seldom = (visits[visits < limit].sum() / size for limit in (2, _THIN))
    numbers = [column for column in variables.values() if column.dtype.kind in "iuf"]
    if any((column % 1 > 0).any() for column in numbers) and once > 0.5 and log.states.size > 5:
        return True
    if len(variables) > 1:
        return size >= 200 and seldom > 0.1
    # Whole numbers may be codes, whose order means nothing.
    return bool(numbers) and size >= 200 and once > 0.25


def in_terms_of(world: World, log: Log) -> Log:
    """The log with its labels as the numbers of the world that it was recorded in."""
    actions = _numbers(log.actions, world.actions, f"action of {world.name}")
    log = replace(log, actions=world.actions, action=actions[log.action])
    if not log.merged or (world.model is None and len(log.headers) > 1 and seldom_repeats(log)):
        return log
    if isinstance(world.states, FirstSeen):
        raise QtrailError(
            f"{world.name} numbers its states as it meets them, so a log cannot be matched to it. "
            "Fit the log without the world."
        )
    states = np.append(_numbers(log.states, world.states, f"state of {world.name}"), -1)
    state = states[log.state]
    if world.legal is not None and not (legal := world.legal[state, log.action]).all():
        at = legal.argmin()
        raise QtrailError(
            f"{log.name} takes {world.actions.name(log.action[at])!r} in "
            f"{world.states.name(state[at])!r}, which {world.name} does not allow."
        )
    following, starts = states[log.next_state], states[log.starts]
    return replace(log, states=world.states, state=state, next_state=following, starts=starts)


def _numbers(labels: Space, space: Space, kind: str) -> Ints:
    """A label may be the value itself, or the text that a log or a table shows for it."""
    known = space.by_text()
    numbers = []
    for label in map(labels.value, range(labels.size)):
        try:
            numbers.append(known[label] if label in known else space.index(label))
        except QtrailError:
            raise QtrailError(f"The log has {label!r}, which is no {kind}.") from None
    if len(set(numbers)) < len(numbers):
        raise QtrailError(f"The log has two labels for one {kind}. Use one throughout.")
    return np.array(numbers)
