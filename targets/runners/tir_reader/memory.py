"""Map TIR's buffers, which are views through pointers, to our buffers and their aliases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from .lines import Effect, Names, Simple, Storage, Value, compose, convert, effects_of, literal
from .nodes import BYTES, Node, UnreadableError, constant, type_of


@dataclass(frozen=True)
class Pointer:
    storage: Storage
    offset: int = 0


def load(pointer: Pointer, buffer: Node, indices: Sequence[Value], names: Names) -> Value:
    element = _element(pointer, buffer, indices, names)
    effects = element.effects | pointer.storage.on_read | Effect.MAY_FAULT
    return convert(replace(element, effects=effects), type_of(buffer)[0])


def store(pointer: Pointer, buffer: Node, indices: Sequence[Value], value: Value, names: Names) -> Simple:
    if value.dtype != type_of(buffer)[0]:
        raise UnreadableError(f"it stores {value.dtype} into {buffer.name}, which has another type")
    element = _element(pointer, buffer, indices, names)
    if element.lanes < value.lanes:
        raise UnreadableError(f"all lanes of a store go to one element of {buffer.name}")
    effects = effects_of([element, value]) | pointer.storage.on_write
    return Simple(f"{element.text} = {convert(value, element.dtype).text}", effects)


def shape_of(buffer: Node) -> tuple[int, ...]:
    return tuple(map(constant, buffer.shape))


def strides_of(buffer: Node) -> list[int]:
    if getattr(buffer, "layout", None) is not None and not buffer.layout.is_trivial():
        raise UnreadableError(f"{buffer.name} has a layout")
    return list(map(constant, buffer.strides)) or _row_major(shape_of(buffer))


def is_compact(buffer: Node) -> bool:
    return type_of(buffer)[1] == 1 and strides_of(buffer) == _row_major(shape_of(buffer))


def _row_major(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _element(pointer: Pointer, buffer: Node, indices: Sequence[Value], names: Names) -> Value:
    """The text of the accessed elements. Its type is that of the alias, if it goes through one."""
    storage, (dtype, lanes) = pointer.storage, type_of(buffer)
    offset = pointer.offset + constant(buffer.elem_offset) * lanes * BYTES[dtype]
    indices = [index if index.dtype == "i32" else convert(index, "i64") for index in indices]
    if offset == 0 and dtype == storage.dtype and shape_of(buffer) == storage.shape and is_compact(buffer):
        # Kept apart, each axis is held to its own extent.
        return compose(f"{storage.name}[{', '.join(['{}'] * len(indices))}]", dtype, *indices)
    index = _flatten(indices, strides_of(buffer))
    if lanes > 1:
        if index.lanes > 1:
            raise UnreadableError(f"{buffer.name} holds vectors, and is indexed by one")
        one = literal(1, index.dtype).text
        index = replace(compose(f"ramp({{}} * {lanes}, {one}, {lanes})", index.dtype, index), lanes=lanes)
    if offset == 0 and dtype == storage.dtype and len(storage.shape) == 1:
        return compose(f"{storage.name}[{{}}]", dtype, index)
    view = ("u8" if dtype == "bool" else dtype, offset)
    if view not in storage.views:
        storage.views[view] = names.fresh(storage.name)
    return compose(f"{storage.views[view]}[{{}}]", view[0], index)


def _flatten(indices: Sequence[Value], strides: Sequence[int]) -> Value:
    dtype = "i64" if any(index.dtype == "i64" for index in indices) else "i32"
    terms = [
        compose("{}" if stride == 1 else f"({{}} * {stride})", dtype, convert(index, dtype))
        for index, stride in zip(indices, strides, strict=True)
    ]
    return reduce(lambda left, right: compose("({} + {})", dtype, left, right), terms or [literal(0)])
