"""Element types, as plain data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import ml_dtypes
import numpy as np

Number = int | float


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. There is one instance per name, so compare with `is`."""

    name: str
    kind: Literal["bool", "int", "uint", "float"]
    numpy: np.dtype[Any]

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()

    @cached_property
    def bytes(self) -> int:
        return self.numpy.itemsize

    @cached_property
    def bits(self) -> int:
        return 8 * self.bytes

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "float"

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @cached_property
    def max(self) -> Number:
        """The largest finite value."""
        if self.is_float:
            return float(ml_dtypes.finfo(self.numpy).max)
        return int(np.iinfo(self.numpy).max) if self.is_integer else 1

    @cached_property
    def min(self) -> Number:
        """The most negative finite value."""
        if self.is_float:
            return -self.max
        return int(np.iinfo(self.numpy).min) if self.is_integer else 0

    @cached_property
    def precision(self) -> int:
        """The significant bits of a float type, the implicit one included."""
        return int(ml_dtypes.finfo(self.numpy).nmant) + 1

    @cached_property
    def smallest_normal(self) -> float:
        return float(ml_dtypes.finfo(self.numpy).smallest_normal)


BOOL = DType("bool", "bool", np.dtype(np.bool_))
I8 = DType("i8", "int", np.dtype(np.int8))
U8 = DType("u8", "uint", np.dtype(np.uint8))
I16 = DType("i16", "int", np.dtype(np.int16))
U16 = DType("u16", "uint", np.dtype(np.uint16))
I32 = DType("i32", "int", np.dtype(np.int32))
U32 = DType("u32", "uint", np.dtype(np.uint32))
I64 = DType("i64", "int", np.dtype(np.int64))
U64 = DType("u64", "uint", np.dtype(np.uint64))
F16 = DType("f16", "float", np.dtype(np.float16))
BF16 = DType("bf16", "float", np.dtype(ml_dtypes.bfloat16))
F32 = DType("f32", "float", np.dtype(np.float32))
E4M3 = DType("e4m3", "float", np.dtype(ml_dtypes.float8_e4m3fn))
E5M2 = DType("e5m2", "float", np.dtype(ml_dtypes.float8_e5m2))

SOURCE_TYPES = (BOOL, I8, U8, I16, I32, I64, F16, BF16, F32, E4M3, E5M2)
STAGE_TYPES = (U16, U32, U64)
DTYPES = {dtype.name: dtype for dtype in SOURCE_TYPES + STAGE_TYPES}
