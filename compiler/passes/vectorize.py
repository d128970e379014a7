"""Turn vector loops into wide loads and stores, where their alignment can be proved.

A loop runs in chunks. A chunk in which every guard holds in every lane runs as vector statements, and any
other, the tail included, lane by lane. Afterwards an index that is a bare `ramp` marks an aligned access.
"""

import math
from dataclasses import replace

from tilefuzz.compiler.lowering.accesses import (
    Access,
    defined_in,
    is_branch,
    is_speculable,
    is_straight,
    known_divisor,
    stride_of,
    uses,
)
from tilefuzz.ir.build import Names, all_of, conjuncts, loop
from tilefuzz.ir.expressions import FALSE, TRUE, Compare, Const, Expr, ExprBase, Load, Ramp, Var
from tilefuzz.ir.statements import Body, For, If, Kernel, Let, Stmt, Store
from tilefuzz.ir.walk import Node, find, lanes_of, map_children, rewrite, walk
from tilefuzz.transforms.bodies import Replacement, rewrite_statements, unused_names
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.intervals import Interval
from tilefuzz.transforms.loops import constant_extent, strip_body

WIDEST_ACCESS_BYTES = 16
# Arithmetic is written out for each lane, so more lanes would only lengthen the code.
MOST_COMPUTED_LANES = 4


def vectorize(kernel: Kernel) -> Kernel:
    names = unused_names(kernel)

    def lower(stmt: Stmt) -> Replacement:
        if isinstance(stmt, For) and stmt.kind == "vectorized":
            return in_chunks(stmt, names) or replace(stmt, kind="range")
        return stmt

    return replace(kernel, body=rewrite_statements(kernel.body, lower))


def in_chunks(whole: For, names: Names) -> Body:
    """What replaces the loop, or nothing if it is to stay scalar."""
    extent = constant_extent(whole)
    if not (extent and is_straight(whole.body)):
        return ()
    if find(whole.body, Ramp):
        # A loop inside has taken the lanes.
        return ()
    unguarded = replace(whole, body=rewrite(whole.body, then_side))
    lanes = best_lanes(unguarded, extent)
    tests = lane_tests(whole, lanes) if lanes > 1 else None
    if tests is None:
        return ()
    count = -(-extent // lanes)
    chunk, lane = Var(names.fresh("chunk")), Var(names.fresh("lane"))
    strip = chunk if count > 1 else Const(0)
    base, ranges = fold(strip * lanes), {chunk: Interval(0, count - 1)}
    is_full = fold(all_of(fold(term, {whole.var: base + end}, ranges) for term, end in tests))
    if is_full == FALSE:
        return ()
    body = widened(unguarded, base, lanes)
    if is_full != TRUE:
        body = (If(is_full, body, (loop(lane, lanes, strip_body(whole, strip, lane, lanes)),)),)
    return (loop(chunk, count, body),) if count > 1 else body


def then_side(node: Node) -> Node | Body:
    return node.then if is_branch(node) else node


def lane_tests(whole: For, lanes: int) -> list[tuple[Expr, int]] | None:
    """Terms, each with a lane to test it in, that together say that a chunk passes all guards."""
    defined = defined_in(whole.body)
    conditions = [
        whole.var < whole.stop,
        *(branch.condition for branch in filter(is_branch, walk(whole.body))),
    ]
    tests: list[tuple[Expr, int]] = []
    for term in dict.fromkeys(conjuncts(all_of(conditions))):
        ends = deciding_lanes(term, whole.var, lanes - 1)
        if not ends or not is_speculable(term) or uses(term, defined):
            return None
        tests += [(term, end) for end in ends]
    return tests


def deciding_lanes(term: Expr, var: Var, last: int) -> tuple[int, ...]:
    """Give lanes of a chunk such that the term holds in all if it holds in these. There may be none."""
    if not uses(term, [var]):
        return (0,)
    match term:
        case Compare("<" | "<=", small, large) | Compare(">" | ">=", large, small) if small.dtype.is_integer:
            match stride_of(small - large, var):
                # An unsigned slope wraps, and so has no sign to go by.
                case Const(slope) if small.dtype.kind == "int":
                    return (last,) if slope > 0 else (0,)
                case ExprBase():
                    return 0, last
    return ()


def best_lanes(whole: For, extent: int) -> int:
    """The most lanes at which all accesses that can be wide are aligned, or 1 if none can."""
    accesses = [node for node in walk(whole.body) if isinstance(node, Load | Store)]
    bound = {symbol for symbol in defined_in(whole.body) if isinstance(symbol, Var)}
    stores = [access for access in accesses if isinstance(access, Store)]
    if not all(uses(store.indices[0], [whole.var]) for store in stores):
        return 1
    alignments = [1 if uses(a.indices[0], bound) else aligned_lanes(a, whole.var) for a in accesses]
    widths = [lanes for lanes in alignments if lanes > 1]
    if not widths:
        return 1
    if len(widths) < len(accesses) or not all(isinstance(store.value, Load) for store in stores):
        widths.append(MOST_COMPUTED_LANES)
    return min(*widths, 1 << (extent.bit_length() - 1))


def aligned_lanes(access: Access, var: Var) -> int:
    """How many lanes the widest aligned access can have, in chunks that begin at lane 0."""
    (index,) = access.indices
    if stride_of(index, var) != Const(1):
        return 1
    return math.gcd(
        known_divisor(fold(index, {var: Const(0)})), WIDEST_ACCESS_BYTES // access.buffer.dtype.bytes
    )


def widened(whole: For, base: Expr, lanes: int) -> Body:
    """A body without branches, for the chunk that begins at `base`."""
    vectors: dict[Var, Expr] = {whole.var: Ramp(base, Const(1), lanes)}

    def widen(node: Node) -> Node:
        match node:
            case Var():
                return vectors.get(node, node)
            case Let(var, value):
                (wide,) = map_children((value,), widen)
                vectors[var] = vector = replace(var, lanes=lanes_of(wide))
                return Let(vector, wide)
        new = map_children(node, widen)
        if isinstance(node, Load | Store) and isinstance(new, Load | Store):
            index = node.indices[0]
            if not uses(index, vectors.keys() - {whole.var}) and aligned_lanes(node, whole.var) >= lanes:
                return replace(new, indices=(Ramp(fold(index, {whole.var: base}), Const(1), lanes),))
        return new

    return map_children(whole.body, widen)
