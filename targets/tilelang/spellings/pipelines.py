"""Order a pipeline by hand: see docs/programming_guides/software_pipeline.md in TileLang."""

from tilefuzz.ir.expressions import Buffer, Reduce, Scan
from tilefuzz.ir.statements import Body, For, Let, Stmt, Store
from tilefuzz.ir.walk import buffers_read, buffers_written, find
from tilefuzz.targets.tilelang.operations.forms import is_operation, is_whole
from tilefuzz.targets.tilelang.spellings.base import KernelWriter, call


def schedule_of(writer: KernelWriter, nest: For) -> tuple[list[int], list[int]] | None:
    """Give the order and the stage of each statement, if each is one that the lists can count.

    The loads go into stage 0, and all else into the last, in the order of the text.
    """
    # A binding that reads no buffer is replayed at each use, and has no entry.
    steps = tuple(stmt for stmt in nest.body if not isinstance(stmt, Let) or buffers_read(stmt))
    if (nest.stages or 0) < 2 or not all(_is_one_statement(writer, stmt) for stmt in steps):
        return None
    early = loads_of(writer, nest)
    loads = [stmt in early for stmt in steps]
    if all(loads) or not early:
        return None
    are_last = writer.style.pipeline == "reordered"
    emitted = sorted(range(len(steps)), key=lambda n: loads[n] == are_last)
    last = (nest.stages or 0) - 1
    return [emitted.index(n) for n in range(len(steps))], [0 if is_load else last for is_load in loads]


def depths(writer: KernelWriter, nest: For) -> list[str]:
    """Ask the scheduler of warp specialisation for one more version of each loaded tile than the loop has."""
    tiles = sorted(writer.name(buffer.name) for buffer in buffers_written(loads_of(writer, nest)))
    if not (writer.style.pipeline == "depths" and writer.style.specialize == "scheduled" and tiles):
        return []
    entries = ", ".join(f"{tile}: {(nest.stages or 0) + 1}" for tile in tiles)
    return [call("annotate_ws_pipeline_depth", f"{{{entries}}}")]


def loads_of(writer: KernelWriter, nest: For) -> Body:
    """Give the statements of a loop that may run some trips ahead."""
    return tuple(stmt for n, stmt in enumerate(nest.body) if _is_load(writer, nest, nest.body[:n], stmt))


def _is_one_statement(writer: KernelWriter, stmt: Stmt) -> bool:
    if isinstance(stmt, For):
        return stmt.kind == "parallel"
    if not is_operation(stmt):
        return False
    storages = {writer.storage(buffer) for buffer in find(stmt, Buffer)}
    # A reduction of shared memory is a macro of several statements, and so is a scan of a fragment.
    return (
        "reducer" not in storages
        and not find(stmt, Scan)
        and (not find(stmt, Reduce) or storages == {"fragment"})
    )


def _is_load(writer: KernelWriter, nest: For, before: Body, stmt: Stmt) -> bool:
    """Tell whether a statement fills a shared tile, which lives for one trip, from what nothing writes."""
    if not (isinstance(stmt, Store) and is_operation(stmt) and is_whole(stmt)):
        return False
    tile, sources = stmt.buffer, buffers_read(stmt)
    is_input = bool(sources) and all(each.scope == "param" and each not in writer.written for each in sources)
    others = tuple(each for each in nest.body if each is not stmt)
    is_inside = find(writer.mapped.body, Buffer).count(tile) == find(nest, Buffer).count(tile)
    is_fresh = tile not in find(before, Buffer) and tile not in buffers_written(others)
    is_viewed = tile in writer.mapped.tiles.views.values()
    return writer.storage(tile) == "shared" and is_input and is_inside and is_fresh and not is_viewed
