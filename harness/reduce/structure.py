"""Passes that take away schedule steps, statements, and the constructs around statements."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import assert_never

from tilefuzz.harness.reduce.edits import Replacement, edited, stretches, with_parameter
from tilefuzz.ir.case import Case, Ref
from tilefuzz.ir.control import rewrite_jumps
from tilefuzz.ir.expressions import (
    TRUE,
    Buffer,
    Const,
    Expr,
    Load,
    Var,
)
from tilefuzz.ir.fields import CHILD_FIELDS
from tilefuzz.ir.schedules import ROOT, without_steps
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
from tilefuzz.ir.traits import body_fields, writes
from tilefuzz.ir.walk import Node, declared, find, names, rewrite, statements, substitute


def drop_steps(case: Case) -> Iterator[Case]:
    steps = case.schedule
    for kept in range(len(steps)):
        yield replace(case, schedule=steps[:kept])
    for position, step in enumerate(steps):
        yield replace(case, schedule=without_steps(steps, {position}))
        # What used the step's results may do as well with what the step was given.
        for stand_in in step.args[:2] if step.results else ():
            results = set(map(Ref, step.results))
            later = [replace(s, args=tuple(stand_in if a in results else a for a in s.args)) for s in steps]
            yield replace(case, schedule=(*steps[:position], *later[position + 1 :]))


def named_bodies(node: Node) -> list[tuple[str, Body]]:
    """Give a node's bodies with the names of their fields. A block's `init` comes after its body."""
    if isinstance(node, Kernel):
        return [("body", node.body)]
    own = body_fields(node) if isinstance(node, StmtBase) else ()
    return [(name, getattr(node, name)) for name in CHILD_FIELDS[type(node)] if name in own]


def with_body(node: Node, name: str, body: Body) -> Node:
    assert isinstance(node, Stmt | Kernel)
    return replace(node, **{name: body})  # type: ignore[arg-type]


def drop_statements(case: Case) -> Iterator[Case]:
    def edit(node: Node) -> Iterator[Replacement]:
        for name, body in named_bodies(node):
            for stretch in stretches(len(body)):
                yield with_body(node, name, body[: stretch.start] + body[stretch.stop :])

    return edited(case, edit)


def drop_buffers(case: Case) -> Iterator[Case]:
    """Remove every statement that writes one buffer, which single drops cannot do for a chain."""

    def without(buffer: Buffer) -> Kernel:
        def edit(node: Node) -> Replacement:
            return () if isinstance(node, StmtBase) and buffer in writes(node) else node

        return rewrite(case.kernel, edit)

    for buffer in dict.fromkeys(find(case.kernel.body, Buffer)):
        yield replace(case, kernel=without(buffer))


def promote_temporaries(case: Case) -> Iterator[Case]:
    """Make a temporary a parameter, which needs no producer, and whose faults need no consumer to show."""
    for alloc in find(case.kernel, Alloc):
        yield promoted(case, alloc.buffer)


def promoted(case: Case, buffer: Buffer) -> Case:
    parameter = replace(buffer, scope="param")
    kernel = rewrite(case.kernel, lambda node: () if node == Alloc(buffer) else node)
    return with_parameter(replace(case, kernel=substitute(kernel, {buffer: parameter})), parameter)


def unwrap(case: Case) -> Iterator[Case]:
    """Put a loop's, branch's, call's or block's body in its place."""

    def edit(node: Node) -> Iterator[Replacement]:
        if not isinstance(node, StmtBase):
            return
        match node:
            case If(condition, then, otherwise):
                yield then
                if otherwise:
                    yield otherwise
                    yield If(~condition, otherwise)
                match then:
                    case (If(inner, nested, ()),) if not otherwise:
                        yield If(condition & inner, nested)
            case For(var, start, stop, step, _, body):
                once = rewrite_jumps(body, lambda _: ())
                yield from (substitute(once, {var: value}) for value in some_values(start, stop, step))
            case While(condition, body):
                yield (once := rewrite_jumps(body, lambda _: ()))
                yield If(condition, once)
            case Call(body):
                yield body
            case Block(_, axes, body, where, init):
                inlined = substitute(init + body, {axis.var: axis.value for axis in axes})
                yield inlined
                if where != TRUE:
                    yield If(where, inlined)
                for axis in axes:
                    others = replace(node, axes=tuple(other for other in axes if other is not axis))
                    yield substitute(others, {axis.var: axis.value})
            case Store() | Let() | Alloc() | Barrier() | Copy() | TiledCopy() | Alias() | Transfer():
                pass
            case ClippedStore() | Atomic() | Break() | Continue() | WarpOp():
                pass
            case _:
                assert_never(node)

    return edited(case, edit)


def some_values(start: Expr, stop: Expr, step: Expr) -> list[Expr]:
    """A loop's first, last, second and middle value."""
    match start, stop, step:
        case Const(int() as first), Const(int() as end), Const(int() as stride) if stride:
            values = range(first, end, stride)
            chosen = [*values[:1], *values[-1:], *values[1:2], *values[len(values) // 2 :][:1]]
            return [start.like(value) for value in dict.fromkeys(chosen)]
    return [start]


def inline_bindings(case: Case) -> Iterator[Case]:
    def edit(node: Node) -> Iterator[Replacement]:
        for name, body in named_bodies(node):
            for position, stmt in enumerate(body):
                before, after = body[:position], body[position + 1 :]
                if isinstance(stmt, Let):
                    yield with_body(node, name, before + substitute(after, {stmt.var: stmt.value}))

    return edited(case, edit)


def merge_buffers(case: Case) -> Iterator[Case]:
    """Use a parameter in place of a temporary, which cuts a link out of a chain of copies."""
    for alloc in find(case.kernel, Alloc):
        for other in case.kernel.buffers:
            if (other.dtype, len(other.shape)) == (alloc.buffer.dtype, len(alloc.buffer.shape)):
                yield replace(case, kernel=merged(case.kernel, alloc.buffer, other))


def merged(kernel: Kernel, temporary: Buffer, parameter: Buffer) -> Kernel:
    def edit(node: Node) -> Replacement:
        is_dead = isinstance(node, Store) and node.value == Load(node.buffer, node.indices)
        return () if node == Alloc(parameter) or is_dead else node

    return rewrite(substitute(kernel, {temporary: parameter}), edit)


def nameable(kernel: Kernel) -> set[Ref | str]:
    """What a schedule step can name in the kernel."""
    return {ROOT, *(block.name for block in find(kernel, Block)), *map(Ref, names(kernel))}


def retarget_steps(case: Case) -> Iterator[Case]:
    """Aim a step at another block or loop, so that the one it named can go."""
    blocks: list[Ref | str] = [ROOT, *(block.name for block in find(case.kernel, Block))]
    loops: list[Ref | str] = [Ref(loop.var.name) for loop in find(case.kernel, For)]
    named = {arg for step in case.schedule for arg in step.args}
    for candidate in unwrap(case):
        left = nameable(candidate.kernel)
        for group in (blocks, loops):
            for lost in [name for name in group if name in named and name not in left]:
                for other in [name for name in group if name in left]:
                    steps = [
                        replace(s, args=tuple(other if a == lost else a for a in s.args))
                        for s in case.schedule
                    ]
                    yield replace(candidate, schedule=tuple(steps))


def dead_names(body: Body) -> set[str]:
    """The names of the declarations that nothing uses, and of the loops, calls and blocks that are empty."""
    uses = Counter(used.name for used in find(body, Buffer) + find(body, Var))
    return {
        label(stmt)
        for stmt in statements(body)
        if is_empty(stmt) or (isinstance(stmt, Alloc | Let) and uses[label(stmt)] == 1)
    }


def is_empty(node: Node) -> bool:
    return isinstance(node, For | While | Call | Block) and not node.body


def label(node: Node) -> str:
    named = node if isinstance(node, Block) else declared(node)
    return "" if named is None else named.name


def without_dead_code(case: Case, before: Case) -> Case:
    """Remove the declarations, loops, blocks, inputs, steps and options that an edit has left with no use.

    What had none `before` the edit stays, since the failure may need it.
    """
    body, spared = case.kernel.body, dead_names(before.kernel.body)

    def edit(node: Node) -> Replacement:
        is_dead = is_empty(node) or (isinstance(node, Alloc | Let) and label(node) in unused)
        return () if is_dead and label(node) not in spared else node

    # A binding that goes may have been the last use of another.
    while (unused := dead_names(body)) - spared:
        body = rewrite(body, edit)
    used = names(body)
    params = tuple(param for param in case.kernel.params if param.name in used)
    kernel = Kernel(params, body)
    inputs = tuple({p.name: run[p.name] for p in params if p.name in run} for run in case.inputs)
    known = nameable(kernel)
    known.update(Ref(result) for step in case.schedule for result in step.results)
    orphans = {
        position
        for position, step in enumerate(case.schedule)
        if step.args[0] not in known or any(isinstance(arg, Ref) and arg not in known for arg in step.args)
    }
    options = {
        target: {key: value for key, value in own.items() if key.partition(".")[2] in ("", *used)}
        for target, own in case.options.items()
    }
    return replace(
        case, kernel=kernel, inputs=inputs, schedule=without_steps(case.schedule, orphans), options=options
    )
