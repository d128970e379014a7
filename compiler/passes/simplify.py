"""Fold expressions, inline small bindings, and drop branches and loops that decide nothing."""

from dataclasses import replace
from itertools import islice
from typing import assert_never

from tilefuzz.compiler.lowering.core import CoreStmt, as_core
from tilefuzz.ir.expressions import (
    FALSE,
    Const,
    Expr,
    ExprBase,
    Var,
)
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    Alloc,
    Atomic,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    Let,
    Store,
    While,
)
from tilefuzz.ir.traits import reads
from tilefuzz.ir.walk import walk
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.intervals import Interval, interval_of
from tilefuzz.transforms.loops import has_barrier

# Inlining lays bare the indices that later passes match. The limit keeps chains of bindings from exploding.
MOST_INLINED_NODES = 24


def simplify(kernel: Kernel) -> Kernel:
    return replace(kernel, body=Simplifier().body(kernel.body))


def is_inlined(value: Expr) -> bool:
    nodes = list(islice(walk(value), MOST_INLINED_NODES + 1))
    return len(nodes) <= MOST_INLINED_NODES and not any(isinstance(n, ExprBase) and reads(n) for n in nodes)


class Simplifier:
    """Names are unique, so what is learnt of a variable never has to be forgotten."""

    def __init__(self) -> None:
        self.values: dict[Var, Expr] = {}
        self.ranges: dict[Var, Interval] = {}

    def expr(self, expr: Expr) -> Expr:
        return fold(expr, self.values, self.ranges)

    def body(self, body: Body) -> Body:
        return tuple(new for stmt in body for new in self.statement(as_core(stmt)))

    def statement(self, stmt: CoreStmt) -> Body:
        match stmt:
            case Store(buffer, indices, value):
                return (Store(buffer, tuple(map(self.expr, indices)), self.expr(value)),)
            case Atomic(indices=indices, value=value, expected=expected):
                expected = None if expected is None else self.expr(expected)
                folded = replace(stmt, indices=tuple(map(self.expr, indices)), value=self.expr(value))
                return (replace(folded, expected=expected),)
            case Let(var, value):
                return self.binding(var, self.expr(value))
            case If():
                return self.branch(stmt, self.expr(stmt.condition))
            case For():
                return self.loop(stmt, self.expr(stmt.stop))
            case While():
                condition = self.expr(stmt.condition)
                return () if condition == FALSE else (While(condition, self.body(stmt.body)),)
            case Alloc() | Barrier():
                return (stmt,)
        assert_never(stmt)

    def binding(self, var: Var, value: Expr) -> Body:
        if is_inlined(value):
            self.values[var] = value
            return ()
        if var.dtype.is_integer:
            self.ranges[var] = interval_of(value, self.ranges)
        return (Let(var, value),)

    def branch(self, branch: If, condition: Expr) -> Body:
        if isinstance(condition, Const):
            return self.body(branch.then if condition.value else branch.otherwise)
        then, otherwise = self.body(branch.then), self.body(branch.otherwise)
        return (If(condition, then, otherwise),) if then or otherwise else ()

    def loop(self, loop: For, extent: Expr) -> Body:
        most = interval_of(extent, self.ranges).high
        if most <= 0:
            return ()
        if extent == Const(1):
            self.values[loop.var] = Const(0)
            # The independent loops around a barrier say which threads it waits for.
            if loop.kind in ORDERED_LOOPS or not has_barrier(loop):
                return self.body(loop.body)
        self.ranges[loop.var] = Interval(0, most - 1)
        body = self.body(loop.body)
        return (replace(loop, stop=extent, body=body),) if body else ()
