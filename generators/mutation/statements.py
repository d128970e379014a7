"""Changes to the order, the number and the guards of statements."""

from dataclasses import replace
from typing import assert_never

from tilefuzz.generators import config
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.mutation.edits import Replacement, guard_on
from tilefuzz.ir.expressions import Load, Var
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    Break,
    Call,
    ClippedStore,
    Continue,
    Copy,
    For,
    If,
    Let,
    Stmt,
    StmtBase,
    Store,
    TiledCopy,
    Transfer,
    WarpOp,
    While,
)
from tilefuzz.ir.walk import Node, find


def has_statement_mutations(node: Node) -> bool:
    if not isinstance(node, StmtBase):
        return False
    match node:
        case Store() | For() | If() | Block() | ClippedStore() | Atomic():
            return True
        case While() | Break() | Continue() | Call():
            return True
        case Let() | Alloc() | Barrier() | WarpOp() | Copy() | TiledCopy() | Alias() | Transfer():
            return False
    assert_never(node)


def mutated_statement(draft: Draft, stmt: Stmt) -> Replacement:
    """Change a node that `has_statement_mutations`."""
    choices = draft.choices
    edits: list[Replacement] = [(), (stmt, stmt)]
    match stmt:
        case For(body=body):
            edits += [
                replace(stmt, kind=draft.allowed(config.OUTER_KINDS | config.INNER_KINDS), stages=None)
            ] * 3
            edits.append(replace(stmt, body=tuple(choices.shuffled(body))))
            if len(body) == 1 and isinstance(inner := body[0], For):
                edits.append(replace(inner, body=(replace(stmt, body=inner.body),)))
            if len(body) > 1:
                edits.append((replace(stmt, body=body[:1]), replace(stmt, body=body[1:])))
        case If(condition, then, otherwise):
            edits += [then, If(condition, then, then), If(~condition, otherwise or then, then)]
        case While(body=body) | Call(body):
            edits.append(replace(stmt, body=tuple(choices.shuffled(body))))
        case Block(where=where, axes=axes) if axes:
            edits.append(replace(stmt, where=where & guard_on(choices, choices.pick(axes).value)))
        case Store(buffer, indices, value):
            edits.append(replace(stmt, value=Load(buffer, indices) + value))
            if variables := [var for var in find(stmt, Var) if var.dtype.is_integer and not var.shape]:
                edits += [If(guard_on(choices, choices.pick(variables)), (stmt,))] * 2
    return choices.pick(edits)
