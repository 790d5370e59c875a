"""States for a space that is too large to number beforehand."""

import hashlib
from functools import cached_property
from typing import Any

from qtrail.core.arrays import Array
from qtrail.core.encoders import Encoder
from qtrail.core.errors import QtrailError


class FirstSeen(Encoder):
    """Values of a huge space, numbered in the order that one run met them.

    `seen` holds a 64-bit digest of each, then zeros. The last number stands for all the others.
    """

    def __init__(self, of: Encoder, seen: Array) -> None:
        super().__init__(len(seen))
        self.of, self.seen = of, seen

    @property
    def form(self) -> object:
        return self.of.form

    @cached_property
    def _indices(self) -> dict[int, int]:
        return {digest: index for index, digest in enumerate(self.seen[self.seen > 0].tolist())}

    @property
    def used(self) -> int:
        return len(self._indices)

    def _digest(self, value: Any) -> int:
        return int.from_bytes(hashlib.blake2b(self.of.key(value), digest_size=8).digest()) or 1

    def index(self, value: Any) -> int:
        return self._indices.get(self._digest(value), self.size - 1)

    def admit(self, value: Any) -> int:
        digest = self._digest(value)
        if digest not in self._indices:
            if self.used == self.size - 1:
                raise QtrailError(
                    f"More than {self.used:,} different observations have been seen. Raise the "
                    "world's max_states, or give it fewer bins or a smaller observation."
                )
            self.seen[self.used] = digest
            self._indices[digest] = self.used
        return self._indices[digest]

    def value(self, index: int) -> str:
        return f"#{self.seen[index]:016x}" if self.seen[index] else "unseen"

    def describe(self) -> dict[str, Any]:
        return {"kind": "first-seen", "of": self.of.describe(), "seen": self.seen}
