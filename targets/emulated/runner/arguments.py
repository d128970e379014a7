"""The kinds of value that a kernel can be given."""

import math
import struct
from dataclasses import dataclass

# By the number of a `CUtensorMapDataType`. The packed types of 4 and 6 bits follow these.
_ELEMENT_BYTES = (1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4)
_SWIZZLE_BYTES = {1: 32, 2: 64, 3: 128}


@dataclass(frozen=True)
class Scalar:
    """`size` bytes that are passed by value. Eight of them may be a pointer."""

    bits: int
    size: int


@dataclass(frozen=True)
class Scratch:
    """A pointer to uninitialised memory that only this launch uses."""

    size: int


@dataclass(frozen=True)
class Unsupported:
    """A value that the emulator has no counterpart for."""

    what: str


@dataclass(frozen=True)
class TensorMap:
    """The arguments of `cuTensorMapEncodeTiled`. It refuses what `cuda.h` says that the driver refuses."""

    address: int
    dtype: int
    sizes: list[int]
    strides: list[int]
    box: list[int]
    element_strides: list[int]
    interleave: int = 0
    swizzle: int = 0
    fill: int = 0

    def __post_init__(self) -> None:
        rules = {
            "its rank must be 1 to 5": 1 <= len(self.sizes) <= 5,
            "its address must be a multiple of 16": self.address % 16 == 0,
            "each size must be 1 to 2**32": all(1 <= size <= 2**32 for size in self.sizes),
            "each stride must be a multiple of 16 bytes": all(stride % 16 == 0 for stride in self.strides),
            "each stride must be 0 to 2**40 bytes": all(0 <= stride < 2**40 for stride in self.strides),
            "each side of its box must be 1 to 256": all(1 <= side <= 256 for side in self.box),
        }
        if self.box and not self.interleave and self.dtype < len(_ELEMENT_BYTES):
            row = self.box[0] * _ELEMENT_BYTES[self.dtype]
            rules["a row of its box must be a multiple of 16 bytes"] = row % 16 == 0
            rules["a row of its box must fit its swizzle"] = row <= _SWIZZLE_BYTES.get(self.swizzle, row)
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise RuntimeError(f"CUDA would refuse this tensor map, since {broken[0]}: {self}")


Argument = Scalar | Scratch | TensorMap | Unsupported


def integer(value: int, size: int) -> Scalar:
    return Scalar(int(value) % 256**size, size)


def pointer(address: int) -> Scalar:
    return integer(address, 8)


def floating(value: float, size: int) -> Scalar:
    """Round to an IEEE type, which overflows to infinity."""
    code = {2: "<e", 4: "<f", 8: "<d"}[size]
    try:
        packed = struct.pack(code, value)
    except OverflowError:
        packed = struct.pack(code, math.copysign(math.inf, value))
    return Scalar(int.from_bytes(packed, "little"), size)


def bfloat16(value: float) -> Scalar:
    """Truncate, as Triton's launcher does."""
    return Scalar(floating(value, 4).bits >> 16, 2)
