"""Turn one number, a variant, into all the small choices that a layout is made of."""

import hashlib
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")
_BYTES = 256


class Variant:
    """The same number always gives the same choices. Variant 0 takes the first of everything."""

    def __init__(self, number: int, purpose: str = "") -> None:
        digest = hashlib.shake_128(f"{number} {purpose}".encode()).digest(_BYTES)
        self._digits = int.from_bytes(digest, "big") if number else 0

    def pick(self, choices: Sequence[T]) -> T:
        self._digits, digit = divmod(self._digits, len(choices))
        return choices[digit]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.pick(range(len(left)))) for _ in items]

    def order(self, rank: int) -> list[int]:
        """Give the axes from the fastest to the slowest."""
        return self.shuffled(range(rank)[::-1])
