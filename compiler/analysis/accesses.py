"""List a kernel's reads and writes, each with linear forms for its indices and for what guards it.

Forms are in exact arithmetic. That is sound because no evaluated expression of a valid case overflows.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import assert_never, cast

from tilefuzz.compiler.analysis.constraints import (
    SMALL,
    Form,
    Unknown,
    between,
    equal,
    express,
    interval_bounds,
    is_expressible,
)
from tilefuzz.compiler.analysis.cursors import Cursor
from tilefuzz.compiler.errors import require, unexpected
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import (
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Expr,
    Extract,
    Load,
    Math,
    Pack,
    Ramp,
    Select,
    TileOp,
    Unary,
    Var,
)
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
    Store,
    TiledCopy,
    Transfer,
    WarpOp,
    While,
)
from tilefuzz.ir.traits import accesses, reads, writes
from tilefuzz.ir.walk import children, find, operands
from tilefuzz.transforms.affine import linearize
from tilefuzz.transforms.intervals import OPPOSITES, Interval, interval_of, loop_interval


@dataclass(frozen=True, slots=True)
class Guard:
    """Facts that hold inside the statement at `cursor`. A predicate is a block's `where`."""

    cursor: Cursor[Stmt]
    facts: list[Form]
    is_predicate: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Access:
    """Accesses are numbered in program order. `home` is the buffer's `Alloc`, or the root for a parameter.

    A load in a loop's bounds, a condition or a block's header has that statement's cursor, and is not in it.
    """

    number: int
    buffer: Buffer
    home: Cursor[Stmt]
    indices: tuple[Form, ...]
    writes: bool
    cursor: Cursor[Stmt]
    guards: tuple[Guard, ...]

    @property
    def facts(self) -> list[Form]:
        return [fact for guard in self.guards for fact in guard.facts]

    @property
    def is_bulk(self) -> bool:
        """Whether the access is in a statement that, like a copy, has no element's index to rewrite."""
        return not isinstance(self.cursor.stmt, Store) and bool(accesses(self.cursor.stmt))

    def shares_buffer(self, other: Access) -> bool:
        return self.home is other.home and self.buffer.name == other.buffer.name


class AccessAnalysis:
    """The accesses of a kernel.

    `order` gives each loop a form that grows from iteration to iteration, `guards_of` gives each block what
    holds whenever it runs, and `loop_of` gives each loop variable its loop.
    """

    def __init__(self, root: Cursor[Stmt]) -> None:
        self.accesses: list[Access] = []
        self.order: dict[Cursor[Stmt], Form] = {}
        self.guards_of: dict[Cursor[Stmt], tuple[Guard, ...]] = {}
        self.loop_of: dict[Unknown, Cursor[For]] = {}
        # No name shadows another, so one table serves all scopes.
        self._values: dict[str, Form] = {}
        self._homes: dict[str, Cursor[Stmt]] = {}
        self._quotients: dict[object, Form] = {}
        self._root = root
        self._visit(root, ())

    def at(self, cursors: Iterable[Cursor[Stmt]]) -> list[Access]:
        """The accesses by these statements and by all inside them."""
        wanted = set(cursors)
        return [access for access in self.accesses if not wanted.isdisjoint(access.cursor.path)]

    def inside(self, cursor: Cursor[Stmt]) -> list[Access]:
        return [access for access in self.accesses if cursor.encloses(access.cursor)]

    def of_buffer(self, access: Access) -> list[Access]:
        return [other for other in self.accesses if access.shares_buffer(other)]

    def _visit(self, cursor: Cursor[Stmt], guards: tuple[Guard, ...]) -> None:
        depth = cursor.depth - 1
        inner = dict.fromkeys(cursor.bodies, guards)
        match cursor.stmt:
            case Store(buffer, indices, value):
                self._reads((*indices, value), cursor, guards)
                self._record(buffer, [self._form(index, depth) for index in indices], True, cursor, guards)
            case Let(var, value):
                self._reads([value], cursor, guards)
                if var.dtype.is_integer:
                    self._values[var.name] = self._form(value, depth)
            case Alloc(buffer):
                self._homes[buffer.name] = cursor
            case Copy() | TiledCopy() | Atomic():
                self._bulk(cursor, guards)
            case If(condition):
                self._reads([condition], cursor, guards)
                for name, holds in (("then", True), ("otherwise", False)):
                    inner[name] = (*guards, Guard(cursor, self._facts(condition, holds, depth)))
            case For() as loop:
                self._reads((loop.start, loop.stop, loop.step), cursor, guards)
                self._enter_loop(loop, cursor)
            case Block() as block:
                self._reads([block.where], cursor, guards)
                gated = (*guards, Guard(cursor, self._facts(block.where, True, depth), is_predicate=True))
                self._reads([axis.value for axis in block.axes], cursor, gated)
                inner["body"] = self.guards_of[cursor] = (*gated, self._bind_axes(block, cursor))
                firsts = [self._values[axis.var.name] * -1 for axis in block.axes if axis.kind == "reduce"]
                inner["init"] = (*inner["body"], Guard(cursor, _informative(firsts)))
            case While(condition, body):
                # Its trips have no form, so nothing could tell in which order the instances of a block run.
                require(not find(body, Block), "a block lies in a while loop")
                self._reads([condition], cursor, guards)
                inner["body"] = (*guards, Guard(cursor, self._facts(condition, True, depth)))
            case Barrier():
                pass
            case Alias() | Transfer() | ClippedStore() | Break() | Continue() | Call() | WarpOp():
                unexpected(cursor.stmt)
            case _:
                assert_never(cursor.stmt)
        for name, cursors in cursor.bodies.items():
            for child in cursors:
                self._visit(child, inner[name])

    def _bulk(self, cursor: Cursor[Stmt], guards: tuple[Guard, ...]) -> None:
        """Record that a statement may touch any element of the buffers that it reads and writes."""
        self._reads(operands(cursor.stmt), cursor, guards)
        for is_write, buffers in ((False, reads(cursor.stmt)), (True, writes(cursor.stmt))):
            for buffer in buffers:
                anywhere = [Unknown(Interval(0, size - 1), cursor.depth).form for size in buffer.shape]
                self._record(buffer, anywhere, is_write, cursor, guards)

    def _enter_loop(self, loop: For, cursor: Cursor[Stmt]) -> None:
        start, stop, step = (
            self._form(bound, cursor.depth - 1) for bound in (loop.start, loop.stop, loop.step)
        )
        interval = loop_interval(loop, self._ranges((loop.start, loop.stop, loop.step)))
        var = Unknown(interval, cursor.depth, loop.var)
        counter = Unknown(Interval(0, interval.size), cursor.depth).form
        self.order[cursor] = counter
        if not step.terms:
            direction = 1 if step.constant > 0 else -1
            self.order[cursor] = var.form * direction
            var.facts += _informative([(var.form - start) * direction, (stop - var.form) * direction - 1])
            if abs(step.constant) > 1:
                var.facts += equal(var.form, start + counter * step.constant)
        self.loop_of[var] = cast(Cursor[For], cursor)
        self._values[loop.var.name] = var.form

    def _bind_axes(self, block: Block, cursor: Cursor[Stmt]) -> Guard:
        facts = []
        for axis in block.axes:
            form = self._values[axis.var.name] = self._form(axis.value, cursor.depth - 1)
            facts += between(form, Interval(0, axis.extent - 1))
        return Guard(cursor, _informative(facts))

    def _reads(self, exprs: Iterable[Expr], cursor: Cursor[Stmt], guards: tuple[Guard, ...]) -> None:
        depth = cursor.depth - 1
        for expr in exprs:
            match expr:
                case Var() | Const():
                    pass
                case Load(buffer, indices):
                    self._reads(indices, cursor, guards)
                    self._record(
                        buffer, [self._form(index, depth) for index in indices], False, cursor, guards
                    )
                case Select(condition, then, otherwise, lazy=True):
                    self._reads([condition], cursor, guards)
                    for arm, holds in ((then, True), (otherwise, False)):
                        self._reads(
                            [arm], cursor, (*guards, Guard(cursor, self._facts(condition, holds, depth)))
                        )
                case Binary() | Compare() | Unary() | Cast() | Select() | Bitcast() | Math():
                    self._reads(cast(list[Expr], children(expr)), cursor, guards)
                case Ramp() | Pack() | Extract() | TileOp():
                    unexpected(expr)
                case _:
                    assert_never(expr)

    def _record(
        self,
        buffer: Buffer,
        indices: list[Form],
        is_write: bool,
        cursor: Cursor[Stmt],
        guards: tuple[Guard, ...],
    ) -> None:
        home = self._homes.get(buffer.name, self._root)
        self.accesses.append(
            Access(len(self.accesses), buffer, home, tuple(indices), is_write, cursor, guards)
        )

    def _facts(self, condition: Expr, holds: bool, depth: int) -> list[Form]:
        """Facts that are all true just when the condition has the value `holds`."""
        match condition:
            case Const(value) if value == holds:
                return []
            case Unary("not", operand):
                return self._facts(operand, not holds, depth)
            case Binary(op, left, right) if op == ("and" if holds else "or"):
                return self._facts(left, holds, depth) + self._facts(right, holds, depth)
            case Compare(relation, left, right) if left.dtype.is_integer:
                above = self._form(left, depth) - self._form(right, depth)
                below = above * -1
                facts = {
                    "<": [below - 1],
                    "<=": [below],
                    ">": [above - 1],
                    ">=": [above],
                    "==": [above, below],
                }
                if linear := facts.get(relation if holds else OPPOSITES[relation]):
                    return _informative(linear)
        # What is not linear is a flag that nothing else says anything about.
        return [Unknown(Interval(-1, 0), depth).form]

    def _form(self, expr: Expr, depth: int) -> Form:
        return linearize(expr, lambda atom: self._form_of_atom(atom, depth))

    def _form_of_atom(self, atom: Expr, depth: int) -> Form:
        match atom:
            case Var(name, dtype):
                return self._values.get(name) or self._values.setdefault(
                    name, Unknown(Interval.of_type(dtype), 0).form
                )
            case Cast(dtype, operand) if operand.dtype.is_integer:
                form = self._form(operand, depth)
                if (
                    interval_bounds(form)
                    .intersect(Interval.of_type(operand.dtype))
                    .within(Interval.of_type(dtype))
                ):
                    return form
            case Binary("//" | "%" as op, operand, Const(divisor)) if divisor > 0:
                form = self._form(operand, depth)
                quotient = self._quotient(form, int(divisor))
                return quotient if op == "//" else form - quotient * int(divisor)
        return Unknown(interval_of(atom, self._ranges((atom,))), depth).form

    def _quotient(self, form: Form, divisor: int) -> Form:
        """Give the form of a floor quotient.

        `x // d` and `x % d` share one unknown, so that together they determine `x`.
        """
        key = (frozenset(form.terms.items()), form.constant, divisor)
        if key not in self._quotients:
            span = interval_bounds(form)
            depth = max((unknown.depth for unknown in form.terms), default=0)
            expr = express(form, I32) // divisor if divisor <= SMALL and is_expressible(form, depth) else None
            quotient = Unknown(Interval(span.low // divisor, span.high // divisor), depth, expr)
            quotient.facts += between(form - quotient.form * divisor, Interval(0, divisor - 1))
            self._quotients[key] = quotient.form
        return self._quotients[key]

    def _ranges(self, exprs: tuple[Expr, ...]) -> dict[Var, Interval]:
        variables = [var for var in find(exprs, Var) if var.dtype.is_integer]
        return {
            var: interval_bounds(self._form(var, 0)).intersect(Interval.of_type(var.dtype))
            for var in variables
        }


def _informative(facts: list[Form]) -> list[Form]:
    return [fact for fact in facts if interval_bounds(fact).low < 0]
