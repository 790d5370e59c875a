"""The states that a user asks advice about: a label, a tuple, a dictionary, an array or a frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qtrail.core.errors import QtrailError


def columns_of(
    given: Any, names: list[str], headers: list[str], generalises: bool
) -> tuple[list[Any], bool]:
    """Each variable's values, and whether they are of many states.

    A table looks up any other observation as it is, and for that there are no columns.
    """
    if isinstance(given, list) and given and isinstance(given[0], Mapping):
        given = {name: [row.get(name) for row in given] for name in given[0]}
    if isinstance(given, Mapping) or hasattr(type(given), "columns") or _is_row(given, names):
        held = list(given.columns if hasattr(type(given), "columns") else given.keys())
        for each in (names, headers):
            if set(each) <= set(held):
                columns = [given[name] for name in each]
                is_many = np.ndim(columns[0]) > 0 and not isinstance(columns[0], tuple)
                return (columns if is_many else [[x] for x in columns]), is_many
        if generalises or not isinstance(given, Mapping):
            raise QtrailError(f"A state needs {form_of(names)}, and this has {held}.")
        return [], False  # It may be the observation of a world.
    if getattr(given, "ndim", 0) == 2 and given.shape[1] == len(names):
        return list(given.T), True
    if len(names) == 1 and hasattr(given, "to_numpy"):
        return [given], True
    if not generalises:
        return [], False
    parts = list(given) if isinstance(given, tuple | list) or np.ndim(given) else [given]
    if len(parts) != len(names):
        raise QtrailError(f"A state is {form_of(names)}, not {given!r}.")
    return [[part] for part in parts], False


def form_of(names: list[str]) -> str:
    return f"({', '.join(names)})"


def _is_row(given: Any, names: list[str]) -> bool:
    """Whether this is one row of a pandas frame."""
    return hasattr(given, "to_numpy") and hasattr(given, "keys") and names[0] in given.keys()  # noqa: SIM118


def as_state(row: tuple[Any, ...]) -> Any:
    """A row as a state. A frame holds whole numbers as floats when it has a gap."""
    parts = tuple(int(x) if isinstance(x, float) and x.is_integer() else x for x in row)
    return parts if len(parts) > 1 else parts[0]
