"""Read a kernel's parameters and statements."""

import ast
from collections import ChainMap
from collections.abc import Sequence
from typing import cast, get_args

from tilefuzz.ir.build import convert
from tilefuzz.ir.case import CaseError
from tilefuzz.ir.dtypes import I32, I64
from tilefuzz.ir.expressions import TRUE, Buffer, Expr, Load, Scope, Var
from tilefuzz.ir.layouts import Layout, Tiling
from tilefuzz.ir.shapes import region_shape, shape_of
from tilefuzz.ir.statements import (
    WARP,
    Alias,
    Alloc,
    Atomic,
    AtomicOp,
    Axis,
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
    Level,
    LoopKind,
    Stmt,
    Store,
    Strided,
    TiledCopy,
    Transfer,
    View,
    WarpFunction,
    WarpOp,
    While,
    Window,
)
from tilefuzz.ir.syntax.expressions import Named, buffer_named, element, expression, lookup, reader
from tilefuzz.ir.syntax.functions import Expansions, Function
from tilefuzz.ir.syntax.literals import (
    arguments,
    buffer_type,
    dtype_named,
    error,
    excerpt,
    int_tree,
    integer,
    items,
    number,
    string,
)
from tilefuzz.ir.syntax.tiles import Arguments, part_of_split
from tilefuzz.ir.walk import lanes_of
from tilefuzz.ir.warps import SHUFFLES, result_type

Names = ChainMap[str, Named]
SCOPES = ("local", "shared", "global", "tile")
ATOMICS: dict[str, AtomicOp] = {f"atomic_{op}": op for op in get_args(AtomicOp)}


WARP_FUNCTIONS: dict[str, WarpFunction] = {op: op for op in get_args(WarpFunction)}
# No function of a case may have one of these names.
RESERVED = (
    *("kernel", "schedule", "format", "level", "inputs", "options", "origin", "known", "targets"),
    *("barrier", "copy", "tiled_copy", "transfer", "store", *ATOMICS),
)


def kernel(node: ast.FunctionDef, others: Sequence[ast.FunctionDef], level: Level) -> Kernel:
    """Read the kernel. Each of the other functions may call those before it."""
    functions: Names = ChainMap()
    expansions = Expansions()
    for other in others:
        functions[other.name] = Function(other.name, *definition(other, functions), expansions)
    found = Kernel(*definition(node, functions), level)
    for other in others:
        if other.name not in expansions.called:
            raise error(
                other, f"nothing calls {other.name}; the only other functions are kernel and schedule"
            )
    for param in found.scalars:
        if param.shape:
            raise error(node, f"{param.name} is a tile, and a kernel takes only buffers and scalars")
    return found


def definition(node: ast.FunctionDef, functions: Names) -> tuple[tuple[Buffer | Var, ...], Body]:
    signature = node.args
    extras = (
        signature.posonlyargs,
        signature.kwonlyargs,
        signature.vararg,
        signature.kwarg,
        signature.defaults,
    )
    if any(extras) or node.decorator_list:
        raise error(node, "a kernel has only plain parameters, as in def kernel(A: f32[8], n: i32)")
    params = tuple(map(parameter, signature.args))
    if len({param.name for param in params}) < len(params) and node.name != "kernel":
        raise error(node, f"two parameters of {node.name} have one name")
    return params, body(node.body, functions.new_child({param.name: param for param in params}))


def parameter(node: ast.arg) -> Buffer | Var:
    if node.annotation is None:
        raise error(node, f"parameter {node.arg} needs a type, such as f32[8] or i32")
    if isinstance(node.annotation, ast.Subscript):
        return Buffer(node.arg, *buffer_type(node.annotation))
    match node.annotation:
        case ast.Call(ast.Name("tile"), [written], []):
            dtype, shape = buffer_type(written)
            return Var(node.arg, dtype, shape=shape)
    return Var(node.arg, dtype_named(node.annotation))


def body(nodes: Sequence[ast.stmt], names: Names) -> Body:
    inner = names.new_child()
    found: list[Stmt] = []
    for node in nodes:
        try:
            found += statements(node, inner)
        except CaseError as problem:
            raise CaseError(problem.message, problem.line or node.lineno) from None
    return tuple(found)


def statements(node: ast.stmt, names: Names) -> Sequence[Stmt]:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Call(ast.Name("split")) as call):
            parts = [part_of_split(call, part, reader(names)) for part in range(len(targets))]
            bound = [target.id for target in targets if isinstance(target, ast.Name)]
            if not parts or len(bound) != parts[0].sections or len(bound) != len(parts):
                raise error(node, "split needs a plain name for each of its parts")
            return [binding(name, part, names, node.lineno) for name, part in zip(bound, parts, strict=True)]
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name("variable")) as call):
            value = expression(arguments(call, "variable(initial_value)", 1)[0], names)
            names[name] = cell = Buffer(name, value.dtype, (1,), "local")[0]
            line = node.lineno
            return Alloc(cell.buffer, line=line), Store(cell.buffer, cell.indices, value, line=line)
    return () if is_filler(node) else (statement(node, names),)


def is_filler(node: ast.stmt) -> bool:
    match node:
        case ast.Pass() | ast.Expr(ast.Constant(str())):
            return True
    return False


def statement(node: ast.stmt, names: Names) -> Stmt:
    line = node.lineno
    match node:
        case ast.Assign([ast.Subscript() as target], value):
            return assignment(element(target, names), value, names, line)
        case ast.AugAssign(ast.Subscript() as target):
            return assignment(element(target, names), updated(node), names, line)
        case ast.Assign([ast.Name(name)], value) if isinstance(cell := names.get(name), Load):
            return assignment(cell, value, names, line)
        case ast.AugAssign(ast.Name(name)) if isinstance(cell := names.get(name), Load):
            return assignment(cell, updated(node), names, line)
        case ast.Assign([ast.Name(name)], value):
            return declaration(name, value, names, line)
        case ast.AugAssign(ast.Name(name)):
            raise error(node, f"{name} is bound once; to change it, begin with {name} = variable(...)")
        case ast.If(test, then, otherwise):
            return If(expression(test, names), body(then, names), body(otherwise, names), line=line)
        case ast.For(ast.Name(name), ast.Call(ast.Name(kind)) as header, inner, []):
            return loop(name, kind, header, inner, names)
        case ast.While(test, inner, []):
            return While(expression(test, names), body(inner, names), line=line)
        case ast.While(orelse=[other, *_]):
            raise error(other, "a while loop has no else")
        case ast.Break():
            return Break(line=line)
        case ast.Continue():
            return Continue(line=line)
        case ast.With([ast.withitem(ast.Call(ast.Name("block")) as header, None)], inner):
            return block(header, inner, names)
        case ast.With() if is_init(node):
            raise error(node, "init() belongs directly in a block, once")
        case ast.Expr(ast.Call(ast.Name("barrier"), [], [])):
            return Barrier(line=line)
        case ast.Expr(ast.Call(ast.Name("copy")) as copy):
            views = arguments(copy, "copy(src, dst, pred=p)", 2, "pred")
            return Copy(*(view(operand, names) for operand in views), line=line)
        case ast.Expr(ast.Call(ast.Name("tiled_copy")) as call):
            return tiled_copy(call, names)
        case ast.Expr(ast.Call(ast.Name("transfer")) as call):
            return transfer(call, names)
        case ast.Expr(ast.Call(ast.Name("store")) as call):
            return clipped_store(call, names)
        case ast.Expr(ast.Call(ast.Name(function)) as call) if function in ATOMICS:
            return atomic(ATOMICS[function], call, names)
        case ast.Expr(ast.Call(ast.Name(name)) as call) if isinstance(own := names.get(name), Function):
            return function_call(own, call, names)
        case ast.Expr(ast.Call(ast.Name(name))):
            cause = f"{name} is no function above this one"
            raise error(node, f"{excerpt(node)} is not a statement of the case format, and {cause}")
    raise error(node, f"{excerpt(node)} is not a statement of the case format")


def updated(node: ast.AugAssign) -> ast.expr:
    return ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)


def assignment(stored: Load, value: ast.expr, names: Names, line: int) -> Store:
    return Store(stored.buffer, stored.indices, expression(value, names, stored.dtype), line=line)


def function_call(function: Function, call: ast.Call, names: Names) -> Call:
    usage = f"{function.name}({', '.join(param.name for param in function.params)})"
    given = [
        lookup(node, names) if isinstance(node, ast.Name) else expression(node, names, param.dtype)
        for node, param in zip(arguments(call, usage, len(function.params)), function.params, strict=True)
    ]
    return function.called_with(call, given, names.keys())


def warp_op(op: WarpFunction, call: ast.Call, names: Names, name: str) -> WarpOp:
    given = Arguments.of(call, "x, lane, width=None" if op in SHUFFLES else "x", reader(names))
    value, lane = given.tile("x"), given.tile("lane") if op in SHUFFLES else None
    width = given.integer("width") if op in SHUFFLES and given.has("width") else WARP
    names[name] = result = Var(name, result_type(op, value.dtype))
    return WarpOp(op, result, value, lane, width, line=call.lineno)


def clipped_store(call: ast.Call, names: Names) -> ClippedStore:
    given = Arguments.of(call, "elements, x, where=None", reader(names))
    access = given.access()
    value = expression(given.given["x"], names, access.dtype)
    return ClippedStore(access.buffer, access.indices, value, given.mask(), line=call.lineno)


def atomic(op: AtomicOp, call: ast.Call, names: Names, old: str = "") -> Atomic:
    operands = "expected, x" if op == "cas" else "x"
    given = Arguments.of(call, f"elements, {operands}, where=None, clip=False", reader(names))
    access, where, var = given.access(), given.mask(), None
    value = expression(given.given["x"], names, access.dtype)
    expected = expression(given.given["expected"], names, access.dtype) if op == "cas" else None
    if old:
        names[old] = var = Var(old, access.dtype, shape=region_shape(access.indices))
    clips, line = given.flag("clip"), call.lineno
    return Atomic(op, access.buffer, access.indices, value, expected, where, clips, var, line=line)


def declaration(name: str, value: ast.expr, names: Names, line: int) -> Stmt:
    match value:
        case ast.Call(ast.Name("alloc")):
            written, *rest = arguments(value, 'alloc(f32[8], "local")', 1, "scope")
            scope = string(rest[0], "a scope") if rest else "local"
            if scope not in SCOPES:
                raise error(value, f"unknown scope {scope!r}; the scopes are {', '.join(SCOPES)}")
            names[name] = buffer = Buffer(name, *buffer_type(written), cast(Scope, scope))
            return Alloc(buffer, line=line)
        case ast.Call(ast.Name("alias")):
            named, written, offset = arguments(value, "alias(A, f32[8], byte_offset)", 3)
            base = buffer_named(named, names)
            names[name] = buffer = Buffer(name, *buffer_type(written), base.scope)
            return Alias(buffer, base, integer(offset, "the byte offset"), line=line)
        case ast.Call(ast.Name("spatial" | "reduce" as kind)):
            raise error(value, f"{kind}(...) must come first in a block")
        case ast.Call(ast.Name(function)) if function in ATOMICS:
            return atomic(ATOMICS[function], value, names, old=name)
        case ast.Call(ast.Name(function)) if function in WARP_FUNCTIONS:
            return warp_op(WARP_FUNCTIONS[function], value, names, name)
    return binding(name, expression(value, names), names, line)


def binding(name: str, value: Expr, names: Names, line: int) -> Let:
    names[name] = var = Var(name, value.dtype, lanes_of(value), shape_of(value))
    return Let(var, value, line=line)


def counters(nodes: Sequence[ast.expr], names: Names) -> list[Expr]:
    """Read a loop's bounds or a block variable's binding, in one type. A narrow integer counts as `i32`."""
    typed = [expression(node, names) for node in nodes if number(node) is None]
    dtype = I64 if any(value.dtype is I64 for value in typed) else I32
    values = [expression(node, names, dtype) for node in nodes]
    return [convert(v, dtype) if v.dtype.is_integer and v.dtype.bits < dtype.bits else v for v in values]


def loop(name: str, kind: str, header: ast.Call, inner: Sequence[ast.stmt], names: Names) -> For:
    if kind not in get_args(LoopKind):
        raise error(header, f"unknown loop kind {kind}; the kinds are {', '.join(get_args(LoopKind))}")
    hints = {keyword.arg: keyword.value for keyword in header.keywords}
    if hints.keys() - {"stages"} or not 1 <= len(header.args) <= 3:
        raise error(header, f"{kind}(...) takes a stop, or a start, a stop and an optional step")
    stages = integer(hints["stages"], "stages") if hints else None
    bounds = counters(header.args, names)
    var = Var(name, bounds[0].dtype)
    start, stop = bounds[:2] if len(bounds) > 1 else (var.like(0), bounds[0])
    step = bounds[2] if len(bounds) == 3 else var.like(1)
    repeated = body(inner, names.new_child({name: var}))
    return For(var, start, stop, step, cast(LoopKind, kind), repeated, stages, line=header.lineno)


def is_init(node: ast.stmt) -> bool:
    match node:
        case ast.With([ast.withitem(ast.Call(ast.Name("init"), [], []), None)]):
            return True
    return False


def axis(node: ast.stmt, names: Names) -> Axis | None:
    match node:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name("spatial" | "reduce" as kind)) as call):
            extent, binding = arguments(call, f"{kind}(extent, value)", 2)
            value = counters([extent, binding], names)[1]
            match extent:
                case ast.Call(ast.Name("i32" | "i64"), [plain]):
                    extent = plain
            size = integer(extent, "the extent of a block variable")
            return Axis(Var(name, value.dtype), size, value, "spatial" if kind == "spatial" else "reduce")
    return None


def block(header: ast.Call, inner: Sequence[ast.stmt], names: Names) -> Block:
    name, *where = arguments(header, 'block("name", where=condition)', 1, "where")
    nodes = [node for node in inner if not is_filler(node)]
    axes: list[Axis] = []
    while len(axes) < len(nodes) and (found := axis(nodes[len(axes)], names)):
        axes.append(found)
    scope = names.new_child({found.var.name: found.var for found in axes})
    init = next((node for node in nodes if isinstance(node, ast.With) and is_init(node)), None)
    return Block(
        string(name, "a block's name"),
        tuple(axes),
        body([node for node in nodes[len(axes) :] if node is not init], scope),
        expression(where[0], names) if where else TRUE,
        body(init.body, scope) if init else (),
        line=header.lineno,
    )


def called(node: ast.expr, usage: str, count: int) -> list[ast.expr]:
    match node:
        case ast.Call(ast.Name(function)) if function == usage.partition("(")[0]:
            return arguments(node, usage, count)
    raise error(node, f"expected {usage}, not {excerpt(node)}")


def view(node: ast.expr, names: Names) -> View:
    buffer, offset, shape, stride = called(node, "view(A, offset, shape, stride)", 4)
    return View(
        buffer_named(buffer, names), expression(offset, names), Layout(int_tree(shape), int_tree(stride))
    )


def expressions(node: ast.expr, what: str, names: Names) -> tuple[Expr, ...]:
    return tuple(expression(item, names) for item in items(node, what))


def layout(node: ast.expr) -> Layout:
    return Layout(*map(int_tree, called(node, "layout(shape, stride)", 2)))


def tiled_copy(call: ast.Call, names: Names) -> TiledCopy:
    usage = "tiled_copy(src, dst, thread, atom=V, threads=layout(...), values=layout(...), bounds=(m, n))"
    found = arguments(call, usage, 3, "atom", "threads", "values", "bounds")
    if len(found) < 6:
        raise error(call, f"expected {usage}; only bounds is optional")
    src, dst, thread, atom, threads, values, *bounds = found
    return TiledCopy(
        view(src, names),
        view(dst, names),
        expression(thread, names),
        Tiling(integer(atom, "an atom's size"), layout(threads), layout(values)),
        expressions(bounds[0], "bounds", names) if bounds else (),
        line=call.lineno,
    )


def strided(node: ast.expr, names: Names) -> Strided:
    buffer, offset, strides = called(node, "strided(A, offset, strides)", 3)
    return Strided(
        buffer_named(buffer, names), expression(offset, names), expressions(strides, "strides", names)
    )


def window(node: ast.expr, names: Names) -> Window | None:
    match node:
        case ast.Constant(None):
            return None
        case ast.Tuple([low, high]):
            return Window(expression(low, names), expression(high, names))
    raise error(node, f"a mask is None or (low, high), not {excerpt(node)}")


def transfer(call: ast.Call, names: Names) -> Transfer:
    src, dst, extents, *masks = arguments(call, "transfer(src, dst, shape, masks=m)", 3, "masks")
    shape = expressions(extents, "the shape", names)
    windows = (
        tuple(window(mask, names) for mask in items(masks[0], "masks")) if masks else (None,) * len(shape)
    )
    return Transfer(strided(src, names), strided(dst, names), shape, windows, line=call.lineno)
