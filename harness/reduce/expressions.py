"""Passes that make expressions, loop headers and types plainer."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce

from tilefuzz.harness.reduce.edits import Replacement, edited, smaller
from tilefuzz.harness.reduce.order import PLAINEST_LOOPS, PLAINEST_TYPES
from tilefuzz.ir.build import Names, convert, store
from tilefuzz.ir.case import Case, CaseError
from tilefuzz.ir.dtypes import BOOL, F32, I32, U32, DType, Number
from tilefuzz.ir.expressions import (
    FALSE,
    TRUE,
    Bitcast,
    Buffer,
    Cast,
    Const,
    Expr,
    ExprBase,
    Load,
    Math,
    Select,
    Var,
    const,
)
from tilefuzz.ir.functions import INEXACT_FUNCTIONS
from tilefuzz.ir.retyping import retyped, with_buffer_type
from tilefuzz.ir.shapes import has_tiles, shape_of
from tilefuzz.ir.statements import Alloc, Axis, For, Kernel
from tilefuzz.ir.walk import Node, children, find, names, substitute, walk
from tilefuzz.oracles.expected import expect

WORDS = {"int": I32, "uint": U32, "float": F32}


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


def plain_functions(case: Case) -> Iterator[Case]:
    """Put an operator in a function's place, or an exact function in an inexact one's."""

    def edit(node: Node) -> Iterator[Replacement]:
        match node:
            case Math(_, (left, right)):
                yield from (left + right, left * right)
            case Math(function, (operand,)) if node.dtype is not BOOL:
                yield -operand
                yield from [Math("abs", (operand,))] * (function in INEXACT_FUNCTIONS)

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
            tries = smaller(int(node.value)) if node.dtype.is_integer else plainer_floats(node.value)
            yield from map(node.like, tries)
        elif isinstance(node, Axis):
            yield from (replace(node, extent=extent) for extent in smaller(node.extent, least=1))

    return edited(case, edit)


def plainer_floats(value: Number) -> list[int]:
    return list(dict.fromkeys([0, 1, 2, round(value) if math.isfinite(value) else 0]))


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
        node.dtype for node in walk(case.kernel) if isinstance(node, Buffer | Var | Cast | Bitcast | Const)
    )
    for old in used:
        for new in plainer(old):
            yield retyped(case, old, new)
    # The two types of a bit cast have one width, so they can leave it only together.
    for pair in dict.fromkeys((each.value.dtype, each.dtype) for each in find(case.kernel, Bitcast)):
        yield reduce(lambda result, old: retyped(result, old, WORDS[old.kind]), pair, case)
    for buffer in dict.fromkeys(find(case.kernel, Buffer)):
        for new in plainer(buffer.dtype):
            yield with_buffer_type(case, buffer, new)


def plainer(dtype: DType) -> list[DType]:
    """Give the few plainest types, and for an unsigned one those that are unsigned too."""
    before = [other for other in PLAINEST_TYPES[: PLAINEST_TYPES.index(dtype)] if other is not BOOL]
    return before[:4] + [other for other in before if other.kind == dtype.kind == "uint"][:2]
