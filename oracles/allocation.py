"""Judge the size of a new cache against the box that the predicates around its accesses allow.

Where anything is more than a constant bound on one index, there is no judgement.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

from tilefuzz.ir.build import conjuncts
from tilefuzz.ir.expressions import (
    Binary,
    Cast,
    Compare,
    CompareOp,
    Const,
    Expr,
    ExprBase,
    Load,
    Var,
)
from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.ir.schedules import ROOT
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    Body,
    Break,
    Call,
    ClippedStore,
    Continue,
    Copy,
    For,
    If,
    Kernel,
    Let,
    Stmt,
    StmtBase,
    Store,
    TiledCopy,
    Transfer,
    WarpOp,
    While,
)
from tilefuzz.ir.traits import accesses, bodies
from tilefuzz.ir.walk import walk

Bounds = tuple[float, float]
MIRRORED: dict[CompareOp, CompareOp] = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


@dataclass(frozen=True)
class Cache:
    """`step` gave `buffer` a cache of `elements`, which serves the block `block` of the kernel `before`."""

    step: str
    before: Kernel
    block: str
    buffer: str
    elements: int


@dataclass(frozen=True)
class Context:
    """What is known around a statement. Each block variable stands for the loop variable it is bound to."""

    ranges: Mapping[str, Bounds]
    aliases: Mapping[str, str]
    bounded: frozenset[str] = frozenset()
    is_served: bool = False
    is_complex: bool = False


class TooComplexError(Exception):
    pass


def judge_cache(cache: Cache) -> Fault | None:
    context = Context({}, {}, is_served=cache.block == ROOT)
    try:
        boxes = list(accessed_boxes(cache.before.body, cache, context, predicates_count=True))
    except TooComplexError:
        return None
    box = [
        int(max(high for _, high in axis) - min(low for low, _ in axis) + 1)
        for axis in zip(*boxes, strict=True)
    ]
    if not box or cache.elements <= math.prod(box):
        return None
    allowed = f"its predicates allow {math.prod(box)}" + (
        f" ({' x '.join(map(str, box))})" if len(box) > 1 else ""
    )
    message = f"{cache.step} gives {cache.buffer} a cache of {cache.elements} elements, where {allowed}"
    return Fault(Verdict.OVER_ALLOCATION, message)


def own_accesses(body: Body, buffer: str) -> Iterator[Load | Store]:
    """The accesses of a block's own statements, its children's headers included."""
    for stmt in body:
        match stmt:
            case Block():
                parts: tuple[Expr | Stmt, ...] = (stmt.where, *(axis.value for axis in stmt.axes))
            case For():
                parts = (stmt.start, stmt.stop, stmt.step)
                yield from own_accesses(stmt.body, buffer)
            case If():
                parts = (stmt.condition,)
                yield from own_accesses(stmt.then + stmt.otherwise, buffer)
            case Store() | Let() | Alloc() | Barrier() | Copy() | TiledCopy() | Alias() | Transfer():
                parts = (stmt,)
            case While() | Call():
                parts = (stmt.condition,) if isinstance(stmt, While) else ()
                yield from own_accesses(stmt.body, buffer)
            case Atomic() | ClippedStore() | Break() | Continue() | WarpOp():
                parts = (stmt,)
            case _:
                assert_never(stmt)
        for node in walk(parts):
            if isinstance(node, (ExprBase, StmtBase)) and buffer in [each.name for each in accesses(node)]:
                if not isinstance(node, Load | Store):
                    raise TooComplexError
                yield node


def accessed_boxes(
    body: Body, cache: Cache, context: Context, predicates_count: bool
) -> Iterator[list[Bounds]]:
    """Give a box for each access in a block.

    Below the outermost block that accesses, predicates no longer count.
    """
    own = list(own_accesses(body, cache.buffer)) if context.is_served else []
    if own and context.is_complex:
        raise TooComplexError
    for access in own:
        pairs = zip(access.indices, access.buffer.shape, strict=True)
        yield [allowed_span(index, extent, context) for index, extent in pairs]
    for block, around in child_blocks(body, context):
        counts = predicates_count and not own
        inner = entered(block, around, counts, is_served=context.is_served or block.name == cache.block)
        yield from accessed_boxes(block.init + block.body, cache, inner, counts)


def child_blocks(body: Body, context: Context) -> Iterator[tuple[Block, Context]]:
    for stmt in body:
        match stmt:
            case Block():
                yield stmt, context
            case For(var, Const(start), Const(stop), Const(1)):
                ranges = {**context.ranges, var.name: (start, stop - 1)}
                yield from child_blocks(stmt.body, replace(context, ranges=ranges))
            case _:
                for inner in bodies(stmt):
                    yield from child_blocks(inner, context)


def entered(block: Block, context: Context, predicate_counts: bool, is_served: bool) -> Context:
    ranges, aliases, bounded = dict(context.ranges), dict(context.aliases), set(context.bounded)
    bounds = [constant_bound(term) for term in conjuncts(block.where) if predicate_counts]
    for written, (low, high) in filter(None, bounds):
        if (name := aliases.get(written, written)) in ranges:
            ranges[name] = max(ranges[name][0], low), min(ranges[name][1], high)
            bounded.add(name)
    for axis in block.axes:
        if isinstance(axis.value, Var):
            aliases[axis.var.name] = aliases.get(axis.value.name, axis.value.name)
        else:
            ranges[axis.var.name] = 0, axis.extent - 1
    return Context(ranges, aliases, frozenset(bounded), is_served, context.is_complex or None in bounds)


def constant_bound(term: Expr) -> tuple[str, Bounds] | None:
    match term:
        case Compare(op, Const() as left, Var() as right):
            return constant_bound(Compare(MIRRORED[op], right, left))
        case Compare(op, Var(name), Const(int() as c)) if op != "!=":
            low = {">": c + 1, ">=": c, "==": c}.get(op, -math.inf)
            return name, (low, {"<": c - 1, "<=": c, "==": c}.get(op, math.inf))
    return None


def allowed_span(index: Expr, extent: int, context: Context) -> Bounds:
    """Bound an index by the whole axis, unless it is one bounded variable, perhaps shifted or reversed."""
    low, high = shifted_range(index, context) or (0, extent - 1)
    if low > high:
        raise TooComplexError
    return (low, high) if low >= 0 and high < extent else (0, extent - 1)


def shifted_range(index: Expr, context: Context) -> Sequence[float]:
    match index:
        case Var(name) if (root := context.aliases.get(name, name)) in context.bounded:
            return context.ranges[root]
        case Cast(dtype, value) if dtype.bits > value.dtype.bits:
            return shifted_range(value, context)
        case Binary("+", value, Const(c)) | Binary("+", Const(c), value):
            return [bound + c for bound in shifted_range(value, context)]
        case Binary("-", value, Const(c)):
            return [bound - c for bound in shifted_range(value, context)]
        case Binary("-", Const(c), value):
            return [c - bound for bound in reversed(shifted_range(value, context))]
    return ()
