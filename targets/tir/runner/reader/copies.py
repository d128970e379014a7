"""Read TileLang's `T.copy` as loops."""

from collections.abc import Sequence

from .expressions import Expressions
from .lines import Effect, Line, Loop, Value, compose, convert
from .nodes import Node, UnreadableError, buffer_of, operator, type_of


def read_copy(reader: Expressions, source: Node, target: Node) -> Sequence[Line]:
    """Read a `T.copy`, which pairs off the axes of its regions that are longer than 1, and casts."""
    extents = _long_axes(reader, target)
    if extents != _long_axes(reader, source):
        raise UnreadableError("the regions of a copy differ in shape")
    counters = [Value(reader.names.fresh("i"), "i32") for _ in extents or [1]]
    into = buffer_of(target.args[0])
    value = reader.load(buffer_of(source.args[0]), _region_indices(reader, source, counters))
    body: Sequence[Line] = [
        reader.store(into, _region_indices(reader, target, counters), convert(value, type_of(into)[0]))
    ]
    for counter, extent in reversed(list(zip(counters, extents or [1], strict=True))):
        own = Effect.COLLECTIVE if counter is counters[0] else Effect.NONE
        body = [Loop(counter.text, f"range({extent})", body, own)]
    return body


def _long_axes(reader: Expressions, region: Node) -> list[int]:
    if not operator(region).endswith(".region"):
        raise UnreadableError("a copy has no region")
    return [extent for extent in map(reader.size, list(region.args)[2:]) if extent != 1]


def _region_indices(reader: Expressions, region: Node, counters: list[Value]) -> list[Value]:
    corner, _, *extents = region.args
    remaining = iter(counters)
    return [
        start
        if reader.size(extent) == 1
        else compose("({} + {})", start.dtype, start, convert(next(remaining), start.dtype))
        for start, extent in zip(map(reader.value, corner.indices), extents, strict=True)
    ]
