"""Turn a launch's values into the parameters of its PTX kernel, as Triton's own launcher does."""

import re
from collections.abc import Iterator, Sequence
from inspect import signature
from typing import Any

from triton.backends.nvidia import driver as nvidia

from ...emulated.runner.arguments import (
    Argument,
    TensorMap,
    Unsupported,
    bfloat16,
    floating,
    integer,
    pointer,
)

Named = tuple[str, Argument]
_FLOAT_BYTES = {"fp16": 2, "fp32": 4, "f32": 4, "fp64": 8}


class TensorMapUtils:
    """Stands for the part of Triton's `driver.c` that makes tensor maps."""

    def fill_tma_descriptor_tiled(
        self,
        address: int,
        swizzle: int,
        element_bytes: int,
        dtype: int,
        box: Sequence[int],
        shape: Sequence[int],
        strides: Sequence[int],
        padding: int,
    ) -> TensorMap:
        return TensorMap(
            address,
            dtype,
            sizes=[int(size) for size in reversed(shape)],
            strides=[int(stride) * element_bytes for stride in reversed(strides[:-1])],
            box=list(reversed(box)),
            element_strides=[1] * len(shape),
            swizzle=swizzle,
            fill=padding,
        )

    # Its name in Triton 3.6.
    fill_tma_descriptor = fill_tma_descriptor_tiled

    def fill_tma_descriptor_im2col(self, *arguments: Any) -> Unsupported:
        return Unsupported("im2col tensor maps")


def encoded(kind: str, value: Any) -> Argument:
    if kind.startswith("*"):
        return pointer(value if isinstance(value, int) else 0 if value is None else value.data_ptr())
    if kind == "bf16":
        return bfloat16(value)
    if kind in _FLOAT_BYTES:
        return floating(value, _FLOAT_BYTES[kind])
    if re.fullmatch(r"[iu]\d+", kind):
        return integer(value, max(1, int(kind[1:]) // 8))
    return Unsupported(f"arguments of the type {kind}")


def descriptor_arguments(name: str, descriptor: Any, metadata: Any) -> Iterator[Named]:
    """A tensor map, or before Hopper a pointer with 64-bit numbers and flags; then the shape and strides."""
    unused = [None] * (len(signature(nvidia.make_tensordesc_arg).parameters) - 2)
    base, *numbers = nvidia.make_tensordesc_arg(descriptor, metadata, *unused)
    rank = len(descriptor.shape)
    sizes = [4] * rank + [8] * rank
    if metadata is None:
        base, sizes = encoded("*", base), [8] * 2 * rank + [1] * (len(numbers) - 4 * rank) + sizes
    yield name, base
    for position, (number, size) in enumerate(zip(numbers, sizes, strict=True)):
        yield f"{name}.{position}", integer(number, size)
