"""Worlds whose dynamics are outside qtrail, so that only their spaces are known."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qtrail.core.arrays import Array, Bools, Table, Tables
from qtrail.core.encoders import FirstSeen
from qtrail.core.errors import QtrailError
from qtrail.core.world import World, WorldRules


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OutsideWorld(World):
    """Enough of a world to act in, but not to step: a user's own loop, or a saved outline."""

    masked: bool = False  # Each observation comes with the actions that it allows.
    known_legal: Bools | None = None
    has_success: bool = False
    stands_for: str | None = None  # The signature of the compiled world that was saved as this.

    @property
    def rules(self) -> WorldRules:
        raise self._absent()

    def tables(self, per_run: dict[str, Array]) -> Tables:
        raise self._absent()

    def _absent(self) -> QtrailError:
        return QtrailError(
            f"This policy knows the observations and actions of {self.name}, but does not hold "
            "the code that steps it. Give the world too."
        )

    @property
    def legal(self) -> Bools | None:
        return self.known_legal

    @property
    def defines_success(self) -> bool:
        return self.has_success

    def layout(self) -> dict[str, Table]:
        layout = {}
        if isinstance(self.states, FirstSeen):
            layout["seen"] = Table((self.states.size,), np.uint64)
        if self.masked:
            layout["legal"] = Table((self.states.size, self.actions.size), np.bool_, True)
        return layout

    def legal_by_run(self, per_run: dict[str, Array]) -> Bools | None:
        return per_run["legal"] if self.masked else self.legal

    def as_seen_by(self, per_run: dict[str, Array]) -> Self:
        world = self
        if isinstance(self.states, FirstSeen):
            world = replace(world, states=FirstSeen(self.states.of, per_run["seen"][0]))
        return replace(world, known_legal=per_run["legal"][0]) if self.masked else world

    def same_as(self, other: World) -> bool:
        return self is other or self.stands_for == other.signature
