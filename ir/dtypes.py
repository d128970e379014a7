"""Element types, as plain data."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, Literal

import numpy as np

Number = int | float


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. There is one instance per name, so compare with `is`.

    `numpy_name` is its name in NumPy or ml_dtypes. A cast to a type that `saturates` gives its largest finite
    value where another float would give an infinity.
    """

    name: str
    kind: Literal["bool", "int", "uint", "float"]
    numpy_name: str
    bits: int
    saturates: bool = False

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        scalar: type[np.generic] = getattr(self._library, self.numpy_name)
        dtype = np.dtype(scalar)
        assert dtype.itemsize == self.bytes, f"{self.numpy_name} does not have {self.bits} bits"
        return dtype

    @cached_property
    def _library(self) -> ModuleType:
        # ml_dtypes takes half a second to load, and many cases need none of its types.
        return np if hasattr(np, self.numpy_name) else import_module("ml_dtypes")

    @cached_property
    def bytes(self) -> int:
        """The whole bytes that one element takes in an array."""
        return -(-self.bits // 8)

    @cached_property
    def is_packed(self) -> bool:
        """Whether neighbours share a byte in a compiler's memory."""
        return self.bits < 8

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "float"

    @cached_property
    def is_fp8(self) -> bool:
        return self.is_float and self.bits == 8

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @cached_property
    def max(self) -> Number:
        """The largest finite value."""
        if self.is_float:
            return float(self._library.finfo(self.numpy).max)
        return int(self._library.iinfo(self.numpy).max) if self.is_integer else 1

    @cached_property
    def min(self) -> Number:
        """The most negative finite value."""
        if self.is_float:
            return -self.max
        return int(self._library.iinfo(self.numpy).min) if self.is_integer else 0

    @cached_property
    def precision(self) -> int:
        """The significant bits of a float type, the implicit one included."""
        return int(self._library.finfo(self.numpy).nmant) + 1

    @cached_property
    def smallest_normal(self) -> float:
        return float(self._library.finfo(self.numpy).smallest_normal)


BOOL = DType("bool", "bool", "bool", 8)
I8 = DType("i8", "int", "int8", 8)
U8 = DType("u8", "uint", "uint8", 8)
I16 = DType("i16", "int", "int16", 16)
U16 = DType("u16", "uint", "uint16", 16)
I32 = DType("i32", "int", "int32", 32)
U32 = DType("u32", "uint", "uint32", 32)
I64 = DType("i64", "int", "int64", 64)
U64 = DType("u64", "uint", "uint64", 64)
F16 = DType("f16", "float", "float16", 16)
BF16 = DType("bf16", "float", "bfloat16", 16)
F32 = DType("f32", "float", "float32", 32)
E4M3 = DType("e4m3", "float", "float8_e4m3fn", 8, saturates=True)
E5M2 = DType("e5m2", "float", "float8_e5m2", 8, saturates=True)
F64 = DType("f64", "float", "float64", 64)
I4 = DType("i4", "int", "int4", 4)
U4 = DType("u4", "uint", "uint4", 4)
E2M1 = DType("e2m1", "float", "float4_e2m1fn", 4, saturates=True)

# Those of format 1. A target gets the others only if it asks for them.
BASIC_TYPES = (BOOL, I8, U8, I16, I32, I64, F16, BF16, F32, E4M3, E5M2)
PACKED_TYPES = (I4, U4, E2M1)
SOURCE_TYPES = (*BASIC_TYPES, U16, U32, U64, F64, *PACKED_TYPES)
DTYPES = {dtype.name: dtype for dtype in SOURCE_TYPES}
