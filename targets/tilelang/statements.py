"""Write the statements inside `T.Kernel`."""

from functools import cached_property
from itertools import chain
from typing import assert_never

from tilefuzz.ir.calls import parameters
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Binary, Buffer, Compare, Const, Expr, Load, Var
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
from tilefuzz.ir.walk import buffers_read, buffers_written, find, statements
from tilefuzz.targets.outside.loops import constant_trips, counts_from_zero, perfect_nest, range_arguments
from tilefuzz.targets.outside.writer import indent, unsupported_statement
from tilefuzz.targets.tilelang.block import is_collective
from tilefuzz.targets.tilelang.choices import PLAIN
from tilefuzz.targets.tilelang.loop_kinds import needs_threads
from tilefuzz.targets.tilelang.operations.forms import is_box
from tilefuzz.targets.tilelang.operations.writer import OperationWriter
from tilefuzz.targets.tilelang.spellings import threads
from tilefuzz.targets.tilelang.spellings.base import call, mentions, quoted
from tilefuzz.targets.tilelang.spellings.layouts import loop_keywords
from tilefuzz.targets.tilelang.spellings.pipelines import depths, schedule_of
from tilefuzz.targets.tilelang.spellings.vectors import may_be_vectorized, vectorized
from tilefuzz.targets.tilelang.tiles import copied_regions

_LOOPS = {"range": "serial", "unrolled": "unroll", "vectorized": "vectorized"}
_JUMPS = {
    Break: {"capitals": call("loop_break"), "builders": call("evaluate", call("break_loop"))},
    Continue: {"builders": call("evaluate", call("continue_loop"))},
}
_MOST_UNROLLED = 16


class StatementWriter(OperationWriter):
    @cached_property
    def _spread(self) -> set[int]:
        """The identities of the statements inside loops whose iterations threads or lanes share out."""
        loops = (loop for loop in find(self.mapped.body, For) if loop.kind in ("parallel", "vectorized"))
        return {id(stmt) for loop in loops for stmt in statements(loop.body)}

    def statement(self, stmt: Stmt) -> list[str]:
        builds = self.style.statements == "builders"
        match stmt:
            case Store() | ClippedStore() if is_box(stmt.indices):
                return self.operation(stmt)
            case Store():
                return self.store(stmt)
            case Atomic():
                return self.atomic(stmt)
            case Let():
                return self._binding(stmt)
            case If():
                return threads.on_first_thread(self, stmt) or self._guarded_block(stmt) or self._branch(stmt)
            case Barrier():
                return threads.barrier(self)
            case WarpOp():
                return [f"{self.name(stmt.result.name)} = {threads.warp_value(self, stmt)}"]
            case For(kind="parallel"):
                return self._parallel(stmt)
            case For():
                return (stmt.kind == "vectorized" and vectorized(self, [stmt])) or self._loop(stmt)
            case While(condition, body):
                test = self.expr(condition)
                return [f"with {call('While', test)}:" if builds else f"while {test}:", *self.suite(body)]
            case Break() | Continue():
                return [_JUMPS[type(stmt)].get(self.style.statements, type(stmt).__name__.lower())]
            case Call():
                return [self._macro(stmt)]
            case Alloc() | Block() | Copy() | TiledCopy() | Alias() | Transfer() | ClippedStore():
                raise unsupported_statement(stmt)
        assert_never(stmt)

    def _binding(self, stmt: Let) -> list[str]:
        # A `meta_var` stands for its expression at each use, so that may read nothing.
        function = {"builders": "bind", "blocks": "" if buffers_read(stmt) else "meta_var"}.get(
            self.style.statements
        )
        return (
            [f"{self.name(stmt.var.name)} = {call(function, self.expr(stmt.value))}"]
            if function
            else self.let(stmt)
        )

    def _guarded_block(self, stmt: If) -> list[str] | None:
        """Write stores under a condition as an opaque block with a predicate."""
        is_simple = all(isinstance(each, Store) and not is_box(each.indices) for each in stmt.then)
        if self.style.statements != "blocks" or stmt.otherwise or not is_simple:
            return None
        if any(self.storage(buffer) not in ("param", "shared", "local") for buffer in find(stmt, Buffer)):
            return None
        regions = (
            call(
                function,
                *sorted(f"{self.name(b.name)}[{', '.join(f'0:{n}' for n in b.shape)}]" for b in buffers),
            )
            for function, buffers in (("reads", buffers_read(stmt.then)), ("writes", buffers_written(stmt)))
        )
        lines = [call("where", self.expr(stmt.condition)), *regions, *self.body(stmt.then)]
        return [f"with {call('sblock', quoted(self.helper('guard')))}:", *indent(lines)]

    def _branch(self, stmt: If) -> list[str]:
        match stmt.condition:
            case Binary("and" | "or" as op, left, right) if self._may_vote(stmt, right):
                votes = self.declare("vo", call("alloc_local", "(2,)", quoted("bool")))
                lines = [f"{votes}[{n}] = {self.expr(each)}" for n, each in enumerate((left, right))]
                return lines + self.branch(stmt, call("all_of" if op == "and" else "any_of", votes))
        condition = self.expr(stmt.condition)
        if self.style.hints == "assume" and is_collective((stmt,)):
            condition = call("tvm_thread_invariant", condition)
        elif self.style.hints == "likely":
            condition = call("likely", condition)
        if self.style.statements != "builders":
            return self.branch(stmt, condition)
        arms = ["with T.Then():", *self.suite(stmt.then)]
        arms += ["with T.Else():", *self.suite(stmt.otherwise)] if stmt.otherwise else []
        return [f"with {call('If', condition)}:", *indent(arms)]

    def _may_vote(self, stmt: If, second: Expr) -> bool:
        """Tell whether to gather two conditions in a local buffer, which evaluates the second in any case."""
        is_own = id(stmt) not in self._spread and not (is_collective((stmt,)) or needs_threads(stmt))
        is_safe = isinstance(second, Compare) and all(
            isinstance(each, Var | Const) for each in (second.left, second.right)
        )
        return self.style.operators == "idioms" and is_own and is_safe and not self.has_pipeline

    def _loop(self, loop: For) -> list[str]:
        spelling, nest = self.style.statements, [loop]
        if loop.stages is not None:
            head, *body = self._nest(nest, self._pipeline(loop))
            return [head, *indent(depths(self, loop)), *body]
        if (
            self.style.serial == "vectorized"
            and self._has_room_for_lanes(loop)
            and may_be_vectorized(self, loop)
        ):
            over = call("vectorized", self.plain(loop.stop))
        elif loop.kind == "range" and spelling == "python":
            over = f"range({', '.join(self._bounds(loop))})"
        elif spelling == "builders" and _is_counted(loop):
            inner = perfect_nest(loop, ("range",))
            nest = inner if all(map(_is_counted, inner)) else nest
            over = call("grid", *(self.plain(each.stop) for each in nest))
        else:
            function = _LOOPS[loop.kind].capitalize() if spelling == "capitals" else _LOOPS[loop.kind]
            unroll = self.style.unroll if loop.kind == "unrolled" else PLAIN
            is_explicit = unroll == "explicit" and 0 < (constant_trips(loop) or 0) <= _MOST_UNROLLED
            factor = 2 if unroll == "factor" else None
            over = call(function, *self._bounds(loop), explicit=is_explicit or None, unroll_factor=factor)
        return self._nest(nest, over)

    def _has_room_for_lanes(self, loop: For) -> bool:
        """Tell whether a loop has constant trips, and no vector loop around it."""
        outer = (each for each in find(self.mapped.body, For) if each.kind == "vectorized")
        return (
            _is_counted(loop)
            and bool(constant_trips(loop))
            and all(loop not in find(each, For) for each in outer)
        )

    def _nest(self, nest: list[For], over: str) -> list[str]:
        variables = ", ".join(self.name(inner.var.name) for inner in nest)
        return [f"for {variables} in {over}:", *self.suite(nest[-1].body)]

    def _bounds(self, loop: For) -> list[str]:
        return list(map(self.plain, range_arguments(loop)))

    def _pipeline(self, loop: For) -> str:
        schedule = None if self.style.pipeline in (PLAIN, "roles", "depths") else schedule_of(self, loop)
        if schedule is None:
            return call("Pipelined", *self._bounds(loop), num_stages=loop.stages)
        order, stage = schedule
        if self.style.pipeline != "annotated":
            return call("Pipelined", *self._bounds(loop), order=order, stage=stage)
        annotations = {"software_pipeline_order": order, "software_pipeline_stage": stage}
        return call("serial", *self._bounds(loop), annotations=annotations)

    def _parallel(self, outer: For) -> list[str]:
        regions = copied_regions(outer) if self.style.copies else None
        nest = perfect_nest(outer, ("parallel",))
        # A local buffer is one thread's own, and so is no tile.
        if regions and all(self.storage(region.buffer) not in ("local", "var") for region in regions):
            return [self._copy(*regions)]
        if lines := vectorized(self, nest):
            return lines
        extents = [self.plain(inner.stop) for inner in nest]
        # No loop of `T.Parallel` may index a local buffer, and on the CPU all temporaries are such.
        if self.style.back_end == "cpu" and any(each.scope != "param" for each in find(outer, Buffer)):
            return self._nest(nest, call("grid", *extents))
        trips = [constant_trips(inner) or 0 for inner in nest]
        is_known = all(trips) and all(inner.var.dtype is I32 for inner in nest)
        keywords = loop_keywords(self, outer, tuple(trips) if is_known else None)
        is_plain_tir = self.style.statements == "builders" and len(nest) == 1 and not keywords
        return self._nest(nest, call("parallel" if is_plain_tir else "Parallel", *extents, **keywords))

    def _copy(self, source: Load, target: Load) -> str:
        # From Hopper on, such a copy may become a TMA store or a bulk copy.
        stores_tile = self.storage(source.buffer) == "shared" and target.buffer.scope == "param"
        avoids_tma = stores_tile and self.style.disable_tma
        return call("copy", self.box(source), self.box(target), disable_tma=avoids_tma or None)

    def _macro(self, stmt: Call) -> str:
        """Define a macro, the only second function that TileLang has, and give the line that calls it."""
        body, mapped = self.body(stmt.body), self.mapped
        # Each argument, and whether it is a variable, which has to be passed by reference.
        arguments = {
            self.name(each.name): isinstance(each, Buffer) and self.storage(each) == "var"
            for each in parameters(stmt)
        }
        implied: tuple[Var | Buffer, ...] = (
            mapped.thread,
            *chain.from_iterable(mapped.tiles.partials.values()),
        )
        others = {**{self.name(each.name): False for each in implied}, **self.declared}
        arguments |= {name: is_variable for name, is_variable in others.items() if mentions(body, name)}
        declared = [f"{name}: T.Ref" if is_variable else name for name, is_variable in arguments.items()]
        name, given = self.helper(stmt.name), ", ".join(arguments)
        # In a class, Python would rename a function such as `T.__exp`.
        if self.style.calls == PLAIN or mentions(body, r"T\.__\w+"):
            self.macros += ["@T.macro", f"def {name}({', '.join(declared)}):", *indent(body)]
            return f"{name}({given})"
        method = ["@T.inline", f"def run({', '.join(['self', *declared])}):", *indent(body)]
        self.macros += ["@T.meta_class", f"class {name}:", *indent(method)]
        return f"{name}().run({given})"


def _is_counted(loop: For) -> bool:
    is_plain = loop.kind == "range" and loop.stages is None and counts_from_zero(loop)
    return is_plain and constant_trips(loop) is not None
