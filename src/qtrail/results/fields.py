"""One layout of the gem field as a world of its own, with a policy's values in every cell."""

from functools import cached_property
from typing import Self

import numpy as np

from qtrail.core.arrays import Array, Floats
from qtrail.core.board import Scene
from qtrail.results.playback import staged
from qtrail.results.policy import Policy
from qtrail.training.rollout import Episode
from qtrail.worlds.gem_field import FieldWorld


class Layout:
    def __init__(self, field: FieldWorld, scene: Scene) -> None:
        self._field, self.scene = field, scene
        self.world = staged(field, Episode([], False, None), scene).world
        self._surveyed: tuple[Policy, Floats] | None = None

    @classmethod
    def sample(cls, field: FieldWorld) -> Self:
        return cls(field, field.sample_scene())

    def has_map_of(self, scene: Scene) -> bool:
        return np.array_equal(self.scene.board.tiles(0), scene.board.tiles(0))

    @cached_property
    def _observations(self) -> Array:
        return self._field.observations_in(self.scene)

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
