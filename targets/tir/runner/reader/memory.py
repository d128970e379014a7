"""Map TIR's buffers, which are views through pointers, to our buffers and their aliases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from .lines import Effect, Names, Simple, Storage, Value, compose, convert, effects_of, literal
from .nodes import BYTES, PACKED, Node, UnreadableError, identity, type_of
from .sizes import row_major

# Gives the number that an extent, a stride or an offset stands for.
Size = Callable[[Node], int]


@dataclass(frozen=True)
class Pointer:
    storage: Storage
    offset: int = 0


def load(pointer: Pointer, buffer: Node, indices: Sequence[Value], names: Names, size: Size) -> Value:
    return loaded(pointer, element(pointer, buffer, indices, names, size), type_of(buffer)[0])


def loaded(pointer: Pointer, place: Value, dtype: str) -> Value:
    return convert(replace(place, effects=place.effects | pointer.storage.on_read | Effect.MAY_FAULT), dtype)


def store(
    pointer: Pointer, buffer: Node, indices: Sequence[Value], value: Value, names: Names, size: Size
) -> Simple:
    if value.dtype != type_of(buffer)[0]:
        raise UnreadableError(f"it stores {value.dtype} into {buffer.name}, which has another type")
    *outer, last = indices or [literal(0)]
    if indices and type_of(buffer)[1] == last.lanes == 1 < value.lanes:
        # All lanes go to one element, one after another.
        same = compose(f"ramp({{}}, {last.dtype}(0), {value.lanes})", last.dtype, last)
        indices = [*outer, replace(same, lanes=value.lanes)]
    place = element(pointer, buffer, indices, names, size)
    effects = effects_of([place, value]) | pointer.storage.on_write
    return Simple(f"{place.text} = {convert(value, place.dtype).text}", effects)


def allocated_shape(buffer: Node, size: Size) -> tuple[int, ...]:
    """Give the shape to allocate, which is flat for a buffer of vectors or one with gaps."""
    shape = _shape_of(buffer, size)
    if shape and _is_compact(buffer, size):
        return shape
    spans = (extent * stride for extent, stride in zip(shape, _strides_of(buffer, size), strict=True))
    return (max(spans, default=1) * type_of(buffer)[1],)


def position(buffer: Node, indices: Sequence[int], size: Size) -> int:
    """Count the elements from a buffer's pointer to one of its elements."""
    steps = zip(indices, _strides_of(buffer, size), strict=True)
    return size(buffer.elem_offset) + sum(index * stride for index, stride in steps)


def _shape_of(buffer: Node, size: Size) -> tuple[int, ...]:
    return tuple(map(size, buffer.shape))


def _strides_of(buffer: Node, size: Size) -> list[int]:
    if getattr(buffer, "layout", None) is not None and not buffer.layout.is_trivial():
        raise UnreadableError(f"{buffer.name} has a layout")
    return list(map(size, buffer.strides)) or row_major(_shape_of(buffer, size))


def _is_compact(buffer: Node, size: Size) -> bool:
    return type_of(buffer)[1] == 1 and _strides_of(buffer, size) == row_major(_shape_of(buffer, size))


def element(pointer: Pointer, buffer: Node, indices: Sequence[Value], names: Names, size: Size) -> Value:
    """Give the text of the accessed elements. Its type is that of the alias, if it goes through one."""
    storage, (dtype, lanes) = pointer.storage, type_of(buffer)
    offset = pointer.offset + size(buffer.elem_offset) * lanes * BYTES[dtype]
    indices = [index if index.dtype == "i32" else convert(index, "i64") for index in indices]
    if storage.dynamic_shape:
        return _dynamic_element(storage, offset, buffer, indices)
    strides, is_plain = _strides_of(buffer, size), offset == 0 and dtype == storage.dtype
    is_alike = strides == list(storage.strides or row_major(storage.shape)) and lanes == 1
    if is_plain and is_alike and _shape_of(buffer, size) == storage.shape:
        # Kept apart, each axis is held to its own extent.
        return _subscript(storage, indices)
    index = _flatten(indices, strides)
    if lanes > 1:
        if index.lanes > 1:
            raise UnreadableError(f"{buffer.name} holds vectors, and is indexed by one")
        one = literal(1, index.dtype).text
        index = replace(compose(f"ramp({{}} * {lanes}, {one}, {lanes})", index.dtype, index), lanes=lanes)
    return flat_element(Pointer(storage, offset), dtype, index, names)


def flat_element(pointer: Pointer, dtype: str, index: Value, names: Names) -> Value:
    """Give the text of the elements of a type that lie `index` elements past a pointer."""
    storage, offset = pointer.storage, pointer.offset
    if storage.dynamic_shape:
        raise UnreadableError(f"it takes an address in {storage.name}, whose size is not constant")
    is_plain = offset == 0 and dtype == storage.dtype
    if is_plain and len(storage.shape) == 1 and not storage.strides:
        return _subscript(storage, [index])
    # An alias knows neither gaps nor elements that share a byte.
    if storage.strides or dtype in PACKED or storage.dtype in PACKED:
        if not is_plain:
            raise UnreadableError(f"it takes a view of {storage.name}, which is packed or has gaps")
        return _subscript(storage, _unflatten(index, storage.strides or row_major(storage.shape)))
    view = ("u8" if dtype == "bool" else dtype, offset)
    if view not in storage.views:
        storage.views[view] = names.fresh(storage.name)
    return compose(f"{storage.views[view]}[{{}}]", view[0], index)


def _dynamic_element(storage: Storage, offset: int, buffer: Node, indices: Sequence[Value]) -> Value:
    """Index a buffer of dynamic size.

    Its storage has room to spare, so an index past its extent becomes -1.
    """
    assert storage.dynamic_shape
    declared, extents = storage.dynamic_shape
    alike = identity(buffer) == declared or len(indices) == len(extents) == 1
    if offset or not alike or buffer.strides or type_of(buffer) != (storage.dtype, 1):
        raise UnreadableError(f"{buffer.name} is a view of a buffer whose size is not constant")
    checked = [
        compose("select({0} < {1}, {0}, i64(-1))", "i64", convert(index, "i64"), convert(extent, "i64"))
        for index, extent in zip(indices, extents, strict=True)
    ]
    return _subscript(storage, checked)


def _subscript(storage: Storage, indices: Sequence[Value]) -> Value:
    return compose(f"{storage.name}[{', '.join(['{}'] * len(indices))}]", storage.dtype, *indices)


def _unflatten(index: Value, strides: Sequence[int]) -> list[Value]:
    """Split an index by falling strides. One that meets a gap lies outside some axis."""
    index, indices = convert(index, "i64"), []
    for stride in strides:
        indices.append(compose(f"({{}} // {stride})", "i64", index))
        index = compose(f"({{}} % {stride})", "i64", index)
    if strides[-1] > 1:
        indices[-1] = compose("select({} == 0, {}, i64(-1))", "i64", index, indices[-1])
    return indices


def _flatten(indices: Sequence[Value], strides: Sequence[int]) -> Value:
    dtype = "i64" if any(index.dtype == "i64" for index in indices) else "i32"
    terms = [
        compose("{}" if stride == 1 else f"({{}} * {stride})", dtype, convert(index, dtype))
        for index, stride in zip(indices, strides, strict=True)
    ]
    return reduce(lambda left, right: compose("({} + {})", dtype, left, right), terms or [literal(0)])
