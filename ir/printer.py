"""Write cases and stages as text that parses back to the same thing."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import assert_never

from tilefuzz.ir.case import FORMAT, Case, KnownFailure, Ref, Run, Step
from tilefuzz.ir.dtypes import BOOL, F32, I32, DType, Number
from tilefuzz.ir.expressions import (
    TRUE,
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Expr,
    Extract,
    Load,
    Pack,
    Ramp,
    Select,
    Unary,
    Var,
)
from tilefuzz.ir.layouts import Layout
from tilefuzz.ir.precedence import PRECEDENCE
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Barrier,
    Block,
    Body,
    Copy,
    For,
    If,
    Kernel,
    Let,
    Stmt,
    Store,
    Strided,
    TiledCopy,
    Transfer,
    View,
)

WIDTH = 110
INDENT = "    "
ATOM = PRECEDENCE["atom"]


def print_case(case: Case) -> str:
    header = [docstring(case.doc)] if case.doc else []
    header.append(f"format = {FORMAT}" + (f"\norigin = {quoted(case.origin)}" if case.origin else ""))
    parts = ["\n\n".join(header), print_kernel(case.kernel).rstrip()]
    if case.schedule:
        parts.append("\n".join(["def schedule():", *(INDENT + print_step(step) for step in case.schedule)]))
    data = [inputs(case.inputs)] if case.inputs != ({},) else []
    if case.options:
        data.append(
            "options = " + mapping({name: mapping(literals(own)) for name, own in case.options.items()})
        )
    if case.targets:
        data.append(f"targets = [{', '.join(map(quoted, case.targets))}]")
    if case.known:
        data.append("\n".join(["known = [", *(f"{INDENT}{known(entry)}," for entry in case.known), "]"]))
    return "\n\n\n".join([*parts, *(["\n".join(data)] if data else [])]) + "\n"


def print_kernel(kernel: Kernel) -> str:
    params = [f"{p.name}: {buffer_type(p) if isinstance(p, Buffer) else p.dtype}" for p in kernel.params]
    lines = [] if kernel.level == "source" else [f'level = "{kernel.level}"']
    return "\n".join([*lines, f"def kernel({', '.join(params)}):", *body(kernel.body, INDENT)]) + "\n"


def print_statement(stmt: Stmt) -> str:
    return "\n".join(statement(stmt, ""))


def print_expr(expr: Expr, hint: DType | None = None) -> str:
    """Write an expression as text. `hint` is the type that the parser gives a literal in this place."""
    return expression(expr, hint)[0]


def print_step(step: Step) -> str:
    args = (arg.name if isinstance(arg, Ref) else literal(arg) for arg in step.args)
    return (f"{', '.join(step.results)} = " if step.results else "") + f"{step.op}({', '.join(args)})"


def quoted(text: str) -> str:
    return '"' + "".join(json.dumps(c)[1:-1] if c in '"\\' else repr(c)[1:-1] for c in text) + '"'


def docstring(text: str) -> str:
    escaped = "\n".join(quoted(line)[1:-1] for line in text.split("\n"))
    return f'"""{escaped}"""'


def literal(value: Number | str) -> str:
    if isinstance(value, str):
        return quoted(value)
    return repr(value) if math.isfinite(value) else f'"{value}"'


def literals(values: Mapping[str, Number | str]) -> dict[str, str]:
    return {key: literal(value) for key, value in values.items()}


def mapping(texts: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{quoted(key)}: {text}" for key, text in texts.items()) + "}"


def known(entry: KnownFailure) -> str:
    texts = literals({"target": entry.target, **({"versions": entry.versions} if entry.versions else {})})
    texts["verdicts"] = f"[{', '.join(map(quoted, entry.verdicts))}]"
    details = {"blame": entry.blame, "message": entry.message, "device": entry.device, "link": entry.link}
    return mapping(texts | literals({key: text for key, text in details.items() if text}))


def values(given: Number | tuple[Number, ...]) -> str:
    if not isinstance(given, tuple):
        return literal(given)
    text = str(list(given))
    if len(given) > 3 and all(math.isfinite(v) and not isinstance(v, bool) for v in given[:2]):
        start, step = int(given[0]), int(given[1]) - int(given[0])
        counted = range(start, start + step * len(given), step or 1)
        if step and given[-1] == counted[-1] and re.sub(r"\.0\b", "", text) == str(list(counted)):
            return repr(counted)
    # A zero keeps its point, and so its sign. Only `inf` and `nan` have an n.
    text = re.sub(r"\.0\b(?<![-[ ]0\.0)", "", text)
    return re.sub("-?inf|nan", r'"\g<0>"', text) if "n" in text else text


def wrapped(words: str, indent: str) -> str:
    """Fill lines, and indent all but the first further. `textwrap` takes 2% of a campaign to do the same."""
    line, further = r"(.{{1,{}}}|\S+)(?: |$)", indent + INDENT
    _, first, rest = re.split(line.format(WIDTH - len(indent)), words, maxsplit=1)
    return f"\n{further}".join([indent + first, *re.findall(line.format(WIDTH - len(further)), rest)])


def run(given: Run, indent: str) -> str:
    texts = {name: values(value) for name, value in given.items()}
    if len(indent + "inputs = " + mapping(texts)) <= WIDTH:
        return mapping(texts)
    inner = indent + INDENT
    return "\n".join(
        ["{", *(wrapped(f"{quoted(name)}: {text},", inner) for name, text in texts.items()), indent + "}"]
    )


def inputs(runs: Sequence[Run]) -> str:
    if len(runs) == 1:
        return "inputs = " + run(runs[0], "")
    return "\n".join(["inputs = [", *(f"{INDENT}{run(one, INDENT)}," for one in runs), "]"])


def buffer_type(buffer: Buffer) -> str:
    return f"{buffer.dtype}{list(buffer.shape)}"


def body(statements: Body, indent: str) -> Iterator[str]:
    if not statements:
        yield indent + "pass"
    for stmt in statements:
        yield from statement(stmt, indent)


def statement(stmt: Stmt, indent: str) -> Iterator[str]:
    inner = indent + INDENT
    match stmt:
        case If(condition, then, otherwise):
            yield f"{indent}if {print_expr(condition)}:"
            yield from body(then, inner)
            while len(otherwise) == 1 and isinstance(chained := otherwise[0], If):
                yield f"{indent}elif {print_expr(chained.condition)}:"
                yield from body(chained.then, inner)
                otherwise = chained.otherwise
            if otherwise:
                yield f"{indent}else:"
                yield from body(otherwise, inner)
        case For(var, start, stop, step, kind, statements):
            bounds = [start, stop, step] if step != var.like(1) else [start, stop][start == var.like(0) :]
            yield f"{indent}for {var.name} in {kind}({listed(bounds)}):"
            yield from body(statements, inner)
        case Block(name, axes, statements, where, init):
            predicate = "" if where == TRUE else f", where={print_expr(where)}"
            yield f"{indent}with block({quoted(name)}{predicate}):"
            for axis in axes:
                extent = axis.extent if axis.extent <= I32.max else f"i64({axis.extent})"
                yield f"{inner}{axis.var.name} = {axis.kind}({extent}, {print_expr(axis.value)})"
            if init:
                yield f"{inner}with init():"
                yield from body(init, inner + INDENT)
            yield from body(statements, inner)
        case Store() | Let() | Alloc() | Alias() | Barrier() | Copy() | TiledCopy() | Transfer():
            yield indent + simple_statement(stmt)
        case _:
            assert_never(stmt)


def simple_statement(stmt: Store | Let | Alloc | Alias | Barrier | Copy | TiledCopy | Transfer) -> str:
    match stmt:
        case Store(buffer, indices, Binary("+", left, right)) if left == Load(buffer, indices):
            return f"{print_expr(left)} += {print_expr(right, buffer.dtype)}"
        case Store(buffer, indices, value):
            return f"{print_expr(Load(buffer, indices))} = {print_expr(value, buffer.dtype)}"
        case Let(var, value):
            return f"{var.name} = {print_expr(value)}"
        case Alloc(buffer):
            return f'{buffer.name} = alloc({buffer_type(buffer)}, "{buffer.scope}")'
        case Alias(buffer, base, offset):
            return f"{buffer.name} = alias({base.name}, {buffer_type(buffer)}, {offset})"
        case Barrier():
            return "barrier()"
        case Copy(src, dst, pred):
            return f"copy({view(src)}, {view(dst)}{f', pred={view(pred)}' if pred else ''})"
        case TiledCopy(src, dst, thread, tiling, bounds):
            shared = f"atom={tiling.atom}, threads={layout(tiling.threads)}, values={layout(tiling.values)}"
            bounded = f", bounds={tupled(list(map(print_expr, bounds)))}" if bounds else ""
            return f"tiled_copy({view(src)}, {view(dst)}, {print_expr(thread)}, {shared}{bounded})"
        case Transfer(src, dst, shape, masks):
            windows = tupled([f"({listed([mask.low, mask.high])})" if mask else "None" for mask in masks])
            masked = f", masks={windows}" if any(masks) else ""
            return f"transfer({strided(src)}, {strided(dst)}, {tupled(list(map(print_expr, shape)))}{masked})"
    assert_never(stmt)


def view(viewed: View) -> str:
    shape, stride = viewed.layout.shape, viewed.layout.stride
    return f"view({viewed.buffer.name}, {print_expr(viewed.offset)}, {shape}, {stride})"


def layout(laid: Layout) -> str:
    return f"layout({laid.shape}, {laid.stride})"


def strided(access: Strided) -> str:
    strides = tupled(list(map(print_expr, access.strides)))
    return f"strided({access.buffer.name}, {print_expr(access.offset)}, {strides})"


def tupled(texts: Sequence[str]) -> str:
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"


def listed(exprs: Sequence[Expr]) -> str:
    return ", ".join(map(print_expr, exprs))


def is_literal(expr: Expr) -> bool:
    """Whether the expression, printed bare, would leave its type to its surroundings."""
    match expr:
        case Const():
            return True
        case Unary(_, value):
            return is_literal(value)
        case Binary(_, left, right) | Select(_, left, right):
            return is_literal(right) and is_literal(left)
    return False


def operand(expr: Expr, hint: DType | None, level: int) -> str:
    text, own = expression(expr, hint)
    return text if own >= level else f"({text})"


def shared_hint(left: Expr, right: Expr, hint: DType | None) -> DType | None:
    return hint if is_literal(right) and is_literal(left) else right.dtype


def typed(expr: Expr, level: int = 0) -> str:
    """Write a constant with its type spelt out, where a bare one would merge with a sign or a cast."""
    if isinstance(expr, Const) and expr.dtype is not BOOL:
        return f"{expr.dtype}({literal(expr.value)})"
    return operand(expr, None, level)


def expression(expr: Expr, hint: DType | None) -> tuple[str, int]:
    """Give an expression's text, and the precedence of its outermost operator."""
    match expr:
        case Var(name):
            return name, ATOM
        case Const(value, dtype):
            is_bare = (dtype is hint if hint else dtype in (I32, F32)) and math.isfinite(value)
            return literal(value) if is_bare or dtype is BOOL else typed(expr), ATOM
        case Load(buffer, indices):
            return f"{buffer.name}[{listed(indices)}]", ATOM
        case Binary(op, left, right) if op in PRECEDENCE:
            level, hint = PRECEDENCE[op], shared_hint(left, right, hint)
            return f"{operand(left, hint, level)} {op} {operand(right, hint, level + 1)}", level
        case Binary(op, left, right):
            hint = shared_hint(left, right, hint)
            return f"{op}({print_expr(left, hint)}, {print_expr(right, hint)})", ATOM
        case Compare(op, left, right):
            level, hint = PRECEDENCE["compare"], shared_hint(left, right, None)
            return f"{operand(left, hint, level + 1)} {op} {operand(right, hint, level + 1)}", level
        case Unary("not", value):
            return f"not {operand(value, None, PRECEDENCE['not'])}", PRECEDENCE["not"]
        case Unary(_, value):
            text = typed(value) if isinstance(value, Const) else operand(value, hint, ATOM)
            return f"-{text}", PRECEDENCE["negate"]
        case Select(condition, then, otherwise, lazy):
            hint = shared_hint(then, otherwise, hint)
            if lazy:
                chosen = f"{operand(then, hint, 1)} if {operand(condition, None, 1)}"
                return f"{chosen} else {print_expr(otherwise, hint)}", 0
            return (
                f"select({print_expr(condition)}, {print_expr(then, hint)}, {print_expr(otherwise, hint)})",
                ATOM,
            )
        case Cast(dtype, value):
            return f"{dtype}({typed(value)})", ATOM
        case Bitcast(dtype, value):
            return f"bitcast({dtype}, {print_expr(value)})", ATOM
        case Ramp(base, stride, lanes):
            return f"ramp({listed([base, stride])}, {lanes})", ATOM
        case Pack(packed):
            return f"pack({listed(packed)})", ATOM
        case Extract(vector, lane):
            return f"extract({print_expr(vector)}, {lane})", ATOM
    assert_never(expr)
