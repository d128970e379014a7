"""How often a campaign draws each spelling, and for which cases."""

from collections.abc import Iterator, Mapping, Sequence

from tilefuzz.ir.case import OptionValue
from tilefuzz.ir.expressions import Dot, Math, PaddedLoad, Reduce
from tilefuzz.ir.shapes import has_tiles, works_on_tiles
from tilefuzz.ir.statements import Alloc, Atomic, Call, For, Kernel, Let, Stmt, WarpOp, Write
from tilefuzz.ir.walk import expressions, find, header, statements
from tilefuzz.targets.tilelang.choices import PLAIN, SPELLINGS
from tilefuzz.targets.tilelang.operations.selection import owner

# So many times as often as all others together is a spelling plain. One that seldom applies is less so.
_PLAIN_ODDS = dict.fromkeys(SPELLINGS, 2.0) | {
    **dict.fromkeys(("front_end", "tensors", "shapes", "vectors", "accesses"), 4.0),
    **dict.fromkeys(("math", "warps", "gemm", "reduce", "pipeline", "pads", "sync", "launch", "calls"), 1.0),
}
DRAWN: Mapping[str, Sequence[OptionValue]] = {
    **{
        key: (PLAIN,) * round(_PLAIN_ODDS[key] * len(others)) + tuple(others)
        for key, (_, *others) in SPELLINGS.items()
    },
    "variables": (PLAIN, "registers", "registers", "registers"),
    "lanes": (4, 2, 4, 8, 16, 32),
}


def spellings_for(kernel: Kernel) -> dict[str, Sequence[OptionValue]]:
    """Give the spellings that can bear on a kernel."""
    loops, is_tiled = find(kernel, For), has_tiles(kernel)
    kinds, allocs = {loop.kind for loop in loops}, find(kernel, Alloc)
    is_spread = is_tiled or bool(kinds & {"parallel", "threads"})
    has_vectors = is_tiled or bool(kinds & {"parallel", "vectorized"})
    bears = {
        **dict.fromkeys(("operators", "types", "statements", "front_end", "shapes", "tensors"), True),
        **dict.fromkeys(("accesses", "hints"), True),
        **dict.fromkeys(("thread", "sync", "parallel"), is_spread),
        **dict.fromkeys(("vectors", "lanes"), has_vectors),
        "math": any(isinstance(each, Math) or each.dtype.is_float for each in expressions(kernel)),
        "variables": is_tiled or any(alloc.buffer.shape == (1,) for alloc in allocs),
        "temporaries": is_tiled or bool(allocs),
        "calls": bool(find(kernel, Call)),
        "launch": "grid" in kinds,
        "warps": bool(find(kernel, WarpOp)),
        "unroll": "unrolled" in kinds,
        "pipeline": any(loop.stages for loop in loops),
        "pads": bool(find(kernel, PaddedLoad)),
        "memory_order": bool(find(kernel, Atomic)),
    }
    options = {key: DRAWN[key] for key, does in bears.items() if does}
    for stmt in statements(kernel.body):
        options |= {f"{key}.{owner(stmt)}": DRAWN[key] for key in _own_keys(stmt)}
    return options


def _own_keys(stmt: Stmt) -> Iterator[str]:
    if isinstance(stmt, Alloc) and stmt.buffer.size > 1:
        yield "layout"
    if isinstance(stmt, Let | Write) and works_on_tiles(stmt):
        yield from ("layout", "copy")
        yield from ["gemm"] * bool(find(header(stmt), Dot))
        yield from ["reduce"] * bool(find(header(stmt), Reduce))
