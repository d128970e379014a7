"""What an instruction computes, and how poison passes through it.

A register is an array of unsigned integers, one per lane, or of booleans for a predicate. Its poison has
the same type, with a bit set wherever the value's bit is undefined. Neither is ever changed in place.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[Any]
Compute = Callable[..., Any]
# From the sources' values and their poison, the result's poison.
Taint = Callable[[Sequence[Bits], Sequence[Bits]], Bits]

UNSIGNED: dict[int, np.dtype[Any]] = {1: np.dtype(bool)} | {
    w: np.dtype(f"u{w // 8}") for w in (8, 16, 32, 64)
}
SIGNED: dict[int, np.dtype[Any]] = {w: np.dtype(f"i{w // 8}") for w in (8, 16, 32, 64)}


class Operation(NamedTuple):
    """A function of bits. `result` and `sources` are widths.

    With no `taint`, any poison spoils the whole result. `undefined` picks the lanes whose result is
    poison though their sources are not. A `signed` result is sign-extended into a wider register.
    """

    compute: Compute
    result: int
    sources: tuple[int, ...]
    taint: Taint | None = None
    undefined: Compute | None = None
    signed: bool = False

    def poison(self, values: Sequence[Bits], poisons: Sequence[Bits]) -> Bits:
        return self.taint(values, poisons) if self.taint else spread(any_set(poisons), self.result)


# A pattern for a whole opcode, and the function that makes its operation from the pattern's groups.
Forms = dict[str, Callable[..., Operation]]


def width_of(name: str) -> int:
    """32 for `s32`, and 1 for `pred`."""
    return 1 if name == "pred" else int(name[1:])


def integer_type(name: str) -> np.dtype[Any]:
    return (SIGNED if name[0] == "s" else UNSIGNED)[width_of(name)]


def any_set(arrays: Sequence[Bits]) -> Bits:
    result: Bits = reduce(or_, [array.astype(bool) for array in arrays])
    return result


def spread(flags: Bits, width: int) -> Bits:
    """All ones in the lanes that are flagged."""
    return flags if width == 1 else -flags.astype(UNSIGNED[width])


def viewed(function: Compute, dtype: np.dtype[Any]) -> Compute:
    """Apply a function of `dtype` values to bits."""
    bits = UNSIGNED[8 * dtype.itemsize]
    if dtype == bits:
        return function
    return lambda *sources: function(*[source.view(dtype) for source in sources]).view(bits)


def moving(compute: Compute, result: int, sources: tuple[int, ...], data: int) -> Operation:
    """An operation that only moves the bits of its first `data` sources, where the others say."""

    def taint(values: Sequence[Bits], poisons: Sequence[Bits]) -> Bits:
        moved: Bits = compute(*poisons[:data], *values[data:])
        return moved | spread(any_set(poisons[data:]), result) if poisons[data:] else moved

    return Operation(compute, result, sources, taint)


def resize(source: int, result: int, *, signed: bool) -> Operation:
    """Truncate or extend."""
    before, after = (SIGNED if signed else UNSIGNED)[source], UNSIGNED[result]
    return moving(lambda a: a.view(before).astype(after), result, (source,), 1)


def paired(half: Operation) -> Operation:
    """The `x2` form, which works on each half of its registers apart."""
    narrow, wide = UNSIGNED[half.result], UNSIGNED[2 * half.result]

    def halves(arrays: Sequence[Bits]) -> list[Bits]:
        return [array.view(narrow) for array in arrays]

    return Operation(
        lambda *sources: half.compute(*halves(sources)).view(wide),
        2 * half.result,
        (2 * half.result,) * len(half.sources),
        lambda values, poisons: half.poison(halves(values), halves(poisons)).view(wide),
    )
