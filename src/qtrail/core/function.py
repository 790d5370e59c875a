"""A Q-function that is no table: it computes each action's value from a row of inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar, TypeAlias

import numpy as np

from qtrail.core.arrays import Array, Floats, Tables
from qtrail.core.compile import kernel

# (the function's tables, a row of inputs, room for each action's value)
Estimate: TypeAlias = Callable[[Tables, Array, Floats], None]


@dataclass(frozen=True, eq=False)
class QFunction(ABC):
    """Fixed once made. It checks its own fields, since they may come from a file."""

    kind: ClassVar[str]
    estimate: ClassVar[Estimate]

    width: int
    n_actions: int

    @abstractmethod
    def tables(self) -> Tables:
        """What `estimate` reads, with working room of its own."""

    def __call__(self, rows: Array) -> Floats:
        """(rows, actions) from (rows, inputs)."""
        rows = np.ascontiguousarray(rows, np.float32).reshape(-1, self.width)
        values = np.empty((len(rows), self.n_actions))
        self._over_rows(self.tables(), rows, values)
        return values

    @property
    def _over_rows(self) -> Callable[[Tables, Array, Floats], None]:
        return _build_over_rows(type(self).estimate)

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind} | {each.name: getattr(self, each.name) for each in fields(self)}


@cache
def _build_over_rows(estimate: Estimate) -> Callable[[Tables, Array, Floats], None]:
    @kernel
    def over_rows(function: Tables, rows: Array, values: Floats) -> None:
        for row in range(len(rows)):
            estimate(function, rows[row], values[row])

    return over_rows
