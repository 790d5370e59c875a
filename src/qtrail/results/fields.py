"""One layout of the gem field as a world of its own, with a policy's values in every cell."""

from functools import cached_property
from typing import Self

import numpy as np

from qtrail.core.arrays import Array, Floats
from qtrail.core.board import Scene
from qtrail.core.rng import STREAM
from qtrail.results.playback import staged
from qtrail.results.policy import Policy
from qtrail.training.rollout import Episode
from qtrail.worlds.gem_field import _ROCK, FieldWorld


class Layout:
    def __init__(self, field: FieldWorld, scene: Scene) -> None:
        self._field, self.scene = field, scene
        self.world = staged(field, Episode([], False, None), scene).world
        self._surveyed: tuple[Policy, Floats] | None = None

    @classmethod
    def sample(cls, field: FieldWorld) -> Self:
        per_run = _one_run(field)
        with np.errstate(over="ignore"):  # The generator wraps around.
            field.rules.reset(field.tables(per_run), 0, np.zeros(1, STREAM)[0])
        return cls(field, field.scene(per_run))

    def has_map_of(self, scene: Scene) -> bool:
        return np.array_equal(self.scene.board.tiles(0), scene.board.tiles(0))

    @cached_property
    def _observations(self) -> Array:
        """What the robot would see from each cell, by the world's own rule."""
        field, tiles = self._field, self.scene.board.tiles(0)
        per_run = _one_run(field)
        per_run["ground"][0, tiles.ravel() == "#"] = _ROCK
        places, tables = per_run["places"][0], field.tables(per_run)
        places["gem_row"], places["gem_column"] = np.argwhere(tiles == "*")[0]
        rows = np.zeros((tiles.size, field.reader.width), np.float32)
        for cell, row in enumerate(rows):
            places["row"], places["column"] = divmod(cell, field.size)
            field.observe(tables, 0, row)
        return rows

    @cached_property
    def _glances(self) -> list[int]:
        return [self._field.states.index(row) for row in self._observations]

    def q(self, policy: Policy) -> Floats:
        """(cells, actions). Reaching the gem ends the episode, so no action is legal there."""
        if self._surveyed is None or self._surveyed[0] is not policy:
            function = policy.function
            q = policy.q[self._glances] if function is None else function(self._observations)
            q[self.scene.board.tiles(0).ravel() == "*"] = -np.inf
            self._surveyed = policy, q
        return self._surveyed[1]


def _one_run(field: FieldWorld) -> dict[str, Array]:
    return {name: table.allocate(1) for name, table in field.layout().items()}
