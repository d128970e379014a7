"""Passes that make expressions, loop headers and types plainer."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tilefuzz.harness.reduce.edits import Replacement, edited, smaller
from tilefuzz.harness.reduce.order import PLAINEST_LOOPS, PLAINEST_TYPES
from tilefuzz.ir.build import Names, convert, store
from tilefuzz.ir.case import Case, CaseError, Cycle, Run
from tilefuzz.ir.dtypes import BOOL, DType, Number
from tilefuzz.ir.expressions import (
    FALSE,
    TRUE,
    Buffer,
    Cast,
    Const,
    Expr,
    ExprBase,
    Load,
    PaddedLoad,
    Select,
    Var,
    const,
)
from tilefuzz.ir.shapes import has_tiles, shape_of
from tilefuzz.ir.statements import Alloc, Axis, ClippedStore, For, Kernel, Store
from tilefuzz.ir.syntax.literals import nearest
from tilefuzz.ir.walk import Node, children, find, names, rewrite, substitute, walk
from tilefuzz.oracles.expected import expect


def prune_expressions(case: Case) -> Iterator[Case]:
    """Replace a scalar by a constant, or by one of its parts."""

    def edit(node: Node) -> Iterator[Replacement]:
        if not isinstance(node, ExprBase) or isinstance(node, Const) or shape_of(node):
            return
        yield from (TRUE, FALSE) if node.dtype is BOOL else (node.like(0), node.like(1))
        parts = [part for part in children(node) if isinstance(part, ExprBase)]
        if not isinstance(node, Load):
            parts += [deeper for part in parts for deeper in children(part) if isinstance(deeper, ExprBase)]
        # A variable may be all that matters of a large expression.
        for part in dict.fromkeys([*find(node, Var), *find(node, Load), *parts]):
            if (
                part is not node
                and not isinstance(part, Const)
                and not shape_of(part)
                and (part.dtype is BOOL) == (node.dtype is BOOL)
            ):
                yield convert(part, node.dtype)
        if isinstance(node, Select) and node.lazy:
            yield replace(node, lazy=False)

    return edited(case, edit)


def fix_scalars(case: Case) -> Iterator[Case]:
    """Turn a run-time scalar into the constant that it is in the first run."""
    for scalar in case.kernel.scalars:
        value = case.inputs[0][scalar.name]
        assert not isinstance(value, tuple)
        body = substitute(case.kernel.body, {scalar: const(value, scalar.dtype)})
        yield replace(case, kernel=replace(case.kernel, body=body))


def fold_constants(case: Case) -> Iterator[Case]:
    """Replace an expression of constants, or a load from a fixed place, by its value."""

    def edit(node: Node) -> Iterator[Replacement]:
        if (
            isinstance(node, ExprBase)
            and not isinstance(node, Const)
            and not (find(node, Var) or has_tiles(node))
        ):
            yield from value_at_start(case, node)

    return edited(case, edit)


def value_at_start(case: Case, expr: Expr) -> Iterator[Const]:
    result = Buffer(Names(names(case.kernel)).fresh("result"), expr.dtype, (1,))
    if all(buffer.scope == "param" for buffer in find(expr, Buffer)):
        kernel = Kernel((*case.kernel.params, result), (store(result[0], expr),))
        with suppress(CaseError):
            yield const(
                expect(Case(kernel, inputs=case.inputs[:1]))[0].buffers[result.name].item(), expr.dtype
            )


def shrink_constants(case: Case) -> Iterator[Case]:
    def edit(node: Node) -> Iterator[Replacement]:
        if isinstance(node, Const) and node.dtype is not BOOL:
            tries = smaller(int(node.value)) if node.dtype.is_integer else [0, 1]
            yield from map(node.like, tries)
        elif isinstance(node, Axis):
            yield from (replace(node, extent=extent) for extent in smaller(node.extent, least=1))

    return edited(case, edit)


def plain_statements(case: Case) -> Iterator[Case]:
    """Try plainer kinds of loop, axis and scope."""

    def edit(node: Node) -> Iterator[Replacement]:
        if isinstance(node, For):
            yield from (
                replace(node, kind=kind) for kind in PLAINEST_LOOPS[: PLAINEST_LOOPS.index(node.kind)]
            )
        elif isinstance(node, Axis) and node.kind == "reduce":
            yield replace(node, kind="spatial")

    yield from edited(case, edit)
    for alloc in find(case.kernel, Alloc):
        for scope in ("global", "local"):
            yield replace(
                case, kernel=substitute(case.kernel, {alloc.buffer: replace(alloc.buffer, scope=scope)})
            )


def plain_types(case: Case) -> Iterator[Case]:
    """Turn one type into a plainer one: everywhere, and then in one buffer at a time."""
    used = dict.fromkeys(
        node.dtype for node in walk(case.kernel) if isinstance(node, Buffer | Var | Cast | Const)
    )
    for old in used:
        for new in plainer(old):
            yield retyped(case, old, new)
    for buffer in dict.fromkeys(find(case.kernel, Buffer)):
        for new in plainer(buffer.dtype):
            yield with_buffer_type(case, buffer, new)


def plainer(dtype: DType) -> list[DType]:
    return [other for other in PLAINEST_TYPES[: PLAINEST_TYPES.index(dtype)] if other is not BOOL][:4]


def held(value: Number, dtype: DType) -> Number:
    kept = nearest(value, dtype)
    return const(1, dtype).value if kept is None else kept


def converted_inputs(case: Case, kernel: Kernel) -> tuple[Run, ...]:
    def converted(value: Number | tuple[Number, ...], dtype: DType) -> Number | tuple[Number, ...]:
        if isinstance(value, Cycle):
            return Cycle([held(n, dtype) for n in value.pattern], len(value))
        return tuple(held(n, dtype) for n in value) if isinstance(value, tuple) else held(value, dtype)

    return tuple(
        {p.name: converted(run[p.name], p.dtype) for p in kernel.params if p.name in run}
        for run in case.inputs
    )


def retyped(case: Case, old: DType, new: DType) -> Case:
    def edit(node: Node) -> Node:
        match node:
            case Const(value, dtype) if dtype is old:
                return Const(held(value, new), new)
            case Cast(dtype, value):
                return convert(value, new if dtype is old else dtype)
            case Buffer() | Var() if node.dtype is old:
                return replace(node, dtype=new)
        return node

    kernel = rewrite(case.kernel, edit)
    return replace(case, kernel=kernel, inputs=converted_inputs(case, kernel))


def with_buffer_type(case: Case, buffer: Buffer, new: DType) -> Case:
    changed = replace(buffer, dtype=new)

    def edit(node: Node) -> Node:
        match node:
            case Buffer() if node == buffer:
                return changed
            case Load() if node.buffer == changed:
                return Cast(buffer.dtype, node)
            case PaddedLoad(pad=Const(pad)) if node.buffer == changed:
                return Cast(buffer.dtype, replace(node, pad=Const(held(pad, new), new)))
            case Cast(dtype, Cast(inner, value)) if inner is buffer.dtype:
                return convert(value, dtype)
            case Store(stored, _, value) | ClippedStore(stored, _, value) if stored == changed:
                return replace(node, value=convert(value.value if isinstance(value, Cast) else value, new))
        return node

    kernel = rewrite(case.kernel, edit)
    return replace(case, kernel=kernel, inputs=converted_inputs(case, kernel))
