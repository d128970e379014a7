"""The one source of choices that every generator is written against."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import TypeVar

T = TypeVar("T")


class Choices(ABC):
    """A source that always answers 0 gives the simplest case: the low end, `False`, the first option."""

    @abstractmethod
    def below(self, count: int) -> int:
        """A number from 0 up to, but not including, `count`."""

    def integer(self, low: int, high: int) -> int:
        """Draw a number from `low` to `high`, both included."""
        return low + self.below(high - low + 1) if low != high else low

    def boolean(self, probability: float = 0.5) -> bool:
        return probability >= 1 or self.below(100) >= 100 - round(100 * probability)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def weighted(self, weights: Mapping[T, int]) -> T:
        return self.pick([option for option, weight in weights.items() for _ in range(weight)])

    def shuffled(self, items: Sequence[T]) -> list[T]:
        rest = list(items)
        return [rest.pop(self.integer(0, len(rest) - 1)) for _ in items]


class RandomChoices(Choices):
    """Choices from a seeded PRNG. A seed gives the same ones in every process and Python version."""

    def __init__(self, seed: int | str) -> None:
        self._random = random.Random(seed).random

    def below(self, count: int) -> int:
        return int(self._random() * count)


class ByteChoices(Choices):
    """Choices from a fuzzer's bytes, and zeros once those run out."""

    def __init__(self, data: bytes) -> None:
        self._bytes = BytesIO(data)

    @property
    def used(self) -> int:
        return self._bytes.tell()

    def below(self, count: int) -> int:
        return int.from_bytes(self._bytes.read(((count - 1).bit_length() + 7) // 8)) % count
