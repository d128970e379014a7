"""Changes that bring in, alter or take out while loops, jumps, calls, mutable scalars and warp operations."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.grammar.restatements import loop_forms, with_call
from tilefuzz.generators.mutation.edits import Replacement, guard_on
from tilefuzz.ir.control import rewrite_jumps, variable
from tilefuzz.ir.expressions import TRUE, Compare, Const, Expr, Var
from tilefuzz.ir.features import Feature
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    WARP,
    Body,
    Break,
    Call,
    Continue,
    For,
    If,
    Jump,
    Stmt,
    Store,
    WarpFunction,
    WarpOp,
    While,
)
from tilefuzz.ir.walk import Node, find
from tilefuzz.ir.warps import SHUFFLES, WIDTHS, result_type, takes


def has_control_mutations(node: Node) -> bool:
    return isinstance(node, For | While | Jump | Call | WarpOp)


def mutated_control(draft: Draft, stmt: Stmt) -> Replacement:
    """Change a node that `has_control_mutations`."""
    edits: list[Replacement] = []
    match stmt:
        case For():
            edits += [form() for form in loop_forms(draft, stmt).values()]
            edits += [replace(stmt, body=body) for body in _loop_bodies(draft, stmt)]
        case While(condition, body):
            edits.append(If(condition, rewrite_jumps(body, lambda _: ())))
            edits += [replace(stmt, body=body) for body in _loop_bodies(draft, stmt)]
        case Break() | Continue():
            edits.append(Continue() if isinstance(stmt, Break) else Break())
        case Call(body):
            edits += [body, replace(stmt, body=with_call(draft, body))]
        case WarpOp():
            edits += _warp_edits(stmt)
    return draft.choices.pick([edit for edit in edits if edit != stmt] or [stmt])


def _loop_bodies(draft: Draft, loop: For | While) -> Iterator[Body]:
    """Give a loop's body with a call, a jump, a mutable scalar or a shuffle more."""
    choices, profile, body = draft.choices, draft.profile, loop.body
    if profile.has(Feature.CALLS):
        yield with_call(draft, body)
    if profile.has(Feature.JUMPS):
        at = choices.below(len(body) + 1)
        yield (*body[:at], _guarded_jump(draft, loop), *body[at:])
    stores = [(at, s) for at, s in enumerate(body) if isinstance(s, Store) and not shape_of(s.value)]
    if stores:
        at, old = choices.pick(stores)
        for before, value in _detours(draft, loop, old.value):
            yield (*body[:at], *before, replace(old, value=value), *body[at + 1 :])


def _guarded_jump(draft: Draft, loop: For | While) -> If:
    choices = draft.choices
    is_ordered = isinstance(loop, While) or loop.kind in ORDERED_LOOPS
    jump = Break() if is_ordered and choices.boolean() else Continue()
    tested = [loop.var] if isinstance(loop, For) else [test.left for test in find(loop.condition, Compare)]
    return If(guard_on(choices, choices.pick(tested)) if tested else TRUE, (jump,))


def _detours(draft: Draft, loop: For | While, value: Expr) -> Iterator[tuple[Body, Expr]]:
    """Give statements that pass a scalar through a variable or another thread, each with what comes out."""
    choices = draft.choices
    element, declaration = variable(draft.name("held"), value)
    yield declaration, element
    has_threads = isinstance(loop, For) and loop.kind == "threads"
    if has_threads and draft.profile.has(Feature.WARP_OPS):
        result, lane = Var(draft.letter("binding"), value.dtype), Const(choices.below(WARP))
        yield (WarpOp(choices.pick(SHUFFLES), result, value, lane),), result


def _warp_edits(stmt: WarpOp) -> list[Replacement]:
    """Give the other warp operations with such operands and such a result, and a shuffle's other widths."""
    dtype, is_shuffle = stmt.value.dtype, stmt.op in SHUFFLES
    ops = [op for op in get_args(WarpFunction) if (op in SHUFFLES) == is_shuffle and takes(op, dtype)]
    edits: list[Replacement] = [
        replace(stmt, op=op) for op in ops if result_type(op, dtype) is stmt.result.dtype
    ]
    if stmt.lane is not None:
        edits += [replace(stmt, lane=stmt.lane % width, width=width) for width in WIDTHS]
    return edits
