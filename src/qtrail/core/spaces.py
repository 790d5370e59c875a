"""How users' observations and actions map to the numbers 0, 1, 2, ... that rules work with."""

import math
import operator
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from qtrail.core.errors import QtrailError, unknown_name

_MOST_SUGGESTIONS = 10_000


class Space:
    """The numbers below `size`, each of which may also have a name."""

    def __init__(self, size: int, names: Sequence[str] = ()) -> None:
        self.size = size
        self.names = tuple(names)

    def index(self, value: Any) -> int:
        """The number of a user's observation or action."""
        if isinstance(value, str) and self.names:
            if value not in self.names:
                raise unknown_name("name", value, self.names)
            return self.names.index(value)
        try:
            index = operator.index(value)
        except TypeError:
            index = -1
        if not 0 <= index < self.size:
            raise QtrailError(f"Expected a whole number from 0 to {self.size - 1}, not {value!r}.")
        return index

    def value(self, index: int) -> Any:
        """The user's own form of a number."""
        return int(index)

    def name(self, index: int) -> str:
        return self.names[index] if self.names else str(self.value(index))

    def label(self, index: int) -> str:
        """The user's own form of a number, as text."""
        value = self.value(index)
        return self.name(index) if isinstance(value, np.ndarray | tuple | dict) else str(value)

    def by_text(self) -> dict[str, int]:
        """Each number under its name and its label, as a log or a table may show it."""
        return {text(at): at for text in (self.name, self.label) for at in range(self.size)}

    def admit(self, value: Any) -> int:
        """`index` while learning, when a space may still give numbers to new values."""
        return self.index(value)

    @property
    def used(self) -> int:
        """How many numbers stand for something so far."""
        return self.size

    def describe(self) -> dict[str, Any]:
        """Plain data and arrays from which the space can be made again."""
        return {"kind": "range", "size": self.size, "names": self.names}


class Coordinates(Space):
    """Numbers that also answer to coordinates, such as (row, column)."""

    def __init__(self, **axes: int) -> None:
        super().__init__(math.prod(axes.values()))
        self.axes = axes
        self.shape = tuple(axes.values())

    def index(self, value: Any) -> int:
        if not isinstance(value, tuple | list) and np.ndim(value) == 0:
            return super().index(value)
        try:
            return int(np.ravel_multi_index(tuple(value), self.shape))
        except (TypeError, ValueError):
            form = ", ".join(f"{axis} 0 to {size - 1}" for axis, size in self.axes.items())
            raise QtrailError(f"Expected ({form}), not {value!r}.") from None

    def name(self, index: int) -> str:
        return f"{index} ({','.join(str(part) for part in np.unravel_index(index, self.shape))})"

    def describe(self) -> dict[str, Any]:
        return {"kind": "coordinates", "axes": self.axes}


class Labels(Space):
    """Users' own labels, which stay as they were typed."""

    def __init__(self, labels: Sequence[Hashable]) -> None:
        super().__init__(len(labels))
        self.labels = labels

    @cached_property
    def _indices(self) -> dict[Hashable, int]:
        return {label: index for index, label in enumerate(self.labels)}

    def index(self, value: Any) -> int:
        # Labels from a text file are text, but the label 3 should answer to the number too.
        for form in (value, str(value)):
            if isinstance(form, Hashable) and form in self._indices:
                return self._indices[form]
        raise unknown_name("label", value, map(str, self.labels[:_MOST_SUGGESTIONS]))

    def value(self, index: int) -> Any:
        return self.labels[index]

    def describe(self) -> dict[str, Any]:
        return {"kind": "labels", "labels": list(self.labels)}
