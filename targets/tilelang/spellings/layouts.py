"""Annotate buffers and loops with layouts. Each maps its elements one to one, as TileLang demands."""

import math
from collections.abc import Iterator

from tilefuzz.ir.expressions import Buffer, Dot, Scan, Shape
from tilefuzz.ir.statements import Atomic, Body, For, Stmt
from tilefuzz.ir.traits import bodies
from tilefuzz.ir.walk import find
from tilefuzz.targets.outside.writer import type_name
from tilefuzz.targets.tilelang.choices import EXPLICIT_COPIES, PLAIN, VIEWS
from tilefuzz.targets.tilelang.spellings.base import KernelWriter, call, quoted
from tilefuzz.targets.tilelang.spellings.temporaries import is_carried

# `make_mma_swizzle_layout` takes rows of so many bits, or of a multiple.
_SWIZZLED_BITS = 512


def annotations(writer: KernelWriter) -> list[str]:
    """Write `T.annotate_layout`, and note the buffers that it names."""
    mapped, layouts = writer.mapped, {}
    # A pointer, a view and a vector all count on rows as they are.
    if writer.style.vectors != PLAIN or writer.style.temporaries in VIEWS:
        return []
    for buffer, storage in mapped.buffers.items():
        kind = writer.style_of(buffer).layout
        if kind == PLAIN or buffer in mapped.tiles.views.values() or buffer.dtype.bits < 8:
            continue
        if is_carried(writer, buffer) or writer.style_of(buffer).copy in EXPLICIT_COPIES:
            continue
        users = [nodes for nodes in _units(mapped.body) if buffer in find(nodes, Buffer)]
        # A product and a scan dictate their own layouts.
        if any(find(nodes, Dot) or find(nodes, Scan) or find(nodes, Atomic) for nodes in users):
            continue
        others = {each for nodes in users for each in find(nodes, Buffer) if each != buffer}
        if storage == "shared":
            layouts[buffer] = _shared(writer, buffer, kind)
        elif storage == "reducer" and writer.style_of(buffer).has_epoch_reducer and not writer.has_pipeline:
            layouts[buffer] = _partials(writer, buffer.shape)
        elif storage == "fragment" and buffer not in mapped.tiles.accumulators:
            # Two fragments that meet need layouts that agree.
            is_alone = all(writer.storage(each) not in ("fragment", "reducer") for each in others)
            layouts[buffer] = fragment(writer, buffer.shape, kind) if is_alone else None
    writer.annotated |= {buffer for buffer, layout in layouts.items() if layout}
    entries = [f"{writer.name(buffer.name)}: {layout}" for buffer, layout in layouts.items() if layout]
    return [call("annotate_layout", f"{{{', '.join(entries)}}}")] if entries else []


def _units(body: Body) -> Iterator[tuple[Stmt, ...]]:
    """Yield each operation and each `parallel` nest, for each of which TileLang infers layouts."""
    for stmt in body:
        if not bodies(stmt) or (isinstance(stmt, For) and stmt.kind == "parallel"):
            yield (stmt,)
        else:
            yield from _units(sum(bodies(stmt), ()))


def _coordinates(shape: Shape) -> list[str]:
    return [f"i{axis}" for axis in range(len(shape))]


def _flat(shape: Shape) -> str:
    terms = (f"i{axis} * {math.prod(shape[axis + 1 :])}" for axis in range(len(shape) - 1))
    return " + ".join([*terms, f"i{len(shape) - 1}"])


def _shared(writer: KernelWriter, buffer: Buffer, kind: str) -> str | None:
    shape, at = buffer.shape, _coordinates(buffer.shape)
    if len(shape) < 2:
        return None
    columns = shape[-1]
    fits = len(shape) == 2 and columns * buffer.dtype.bits % _SWIZZLED_BITS == 0 and columns.bit_count() == 1
    if kind == "swizzled":
        return call("make_mma_swizzle_layout", writer.name(buffer.name)) if fits else None
    if kind == "blocked" and fits:
        moved = [f"*{call('get_swizzle_layout', *at, str(columns), quoted(type_name(buffer.dtype)))}"]
    elif kind == "padded":
        moved = [*at[:-2], f"{at[-2]} * {columns + 1} + {at[-1]}"]
    elif kind == "xor" and columns.bit_count() == 1:
        moved = [*at[:-1], f"{at[-1]} ^ {at[-2]} % {columns}"]
    else:
        moved = at[::-1]
    return call("Layout", str(shape), f"lambda {', '.join(at)}: [{', '.join(moved)}]")


def fragment(writer: KernelWriter, shape: Shape, kind: str) -> str | None:
    """Deal the elements of a shape out to the threads, in turn or in runs, if all get as many."""
    threads, size = writer.mapped.threads, math.prod(shape)
    if writer.has_pipeline or size.bit_count() != 1 or size % threads or min(shape) == 1:
        return None
    flat = f"({_flat(shape)})"
    if kind in ("blocked", "padded", "swizzled"):
        owner = f"{flat} // {size // threads}, {flat} % {size // threads}"
    else:
        owner = f"{flat} % {threads}, {flat} // {threads}"
    return call("Fragment", str(shape), forward_fn=f"lambda {', '.join(_coordinates(shape))}: ({owner})")


def _partials(writer: KernelWriter, shape: Shape) -> str:
    """Give each thread a partial result of its own for every element of a reducer."""
    owner = f"lambda {', '.join([*_coordinates(shape), 'replica'])}: (replica, {_flat(shape)})"
    return call("PartialFragment", str(shape), forward_fn=owner, replicate=writer.mapped.threads)


def loop_keywords(writer: KernelWriter, nest: For, shape: Shape | None) -> dict[str, object]:
    """Give the keywords of `T.Parallel`. `shape` has the extents of the nest, if they are constants."""
    kind = writer.style.parallel
    if kind.startswith("width-"):
        return {"coalesced_width": kind.removeprefix("width-")}
    if kind == "async":
        return {"prefer_async": True}
    is_free = all(writer.storage(each) not in ("fragment", "reducer") for each in find(nest, Buffer))
    return {"loop_layout": fragment(writer, shape, kind)} if kind != PLAIN and shape and is_free else {}
