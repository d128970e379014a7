"""Write cases and stages as text that parses back to the same thing."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import assert_never

from tilefuzz.ir.build import Names
from tilefuzz.ir.calls import parameters
from tilefuzz.ir.case import FORMAT, Case, Cycle, KnownFailure, Ref, Run, Step
from tilefuzz.ir.dtypes import BASIC_TYPES, I32, Number
from tilefuzz.ir.expression_text import access, flagged, listed, literal, masked, print_expr, quoted, tupled
from tilefuzz.ir.expressions import (
    Binary,
    Buffer,
    ExprBase,
    Load,
    Var,
)
from tilefuzz.ir.features import feature_of
from tilefuzz.ir.layouts import Layout
from tilefuzz.ir.schedules import is_tuned
from tilefuzz.ir.shapes import is_tile_node
from tilefuzz.ir.statements import (
    WARP,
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
    Store,
    Strided,
    TiledCopy,
    Transfer,
    View,
    WarpOp,
    While,
    Write,
)
from tilefuzz.ir.syntax.statements import RESERVED
from tilefuzz.ir.walk import Node, names, rewrite, statements, walk

WIDTH = 110
INDENT = "    "


def print_case(case: Case) -> str:
    header = [docstring(case.doc)] if case.doc else []
    header.append(
        f"format = {format_of(case)}" + (f"\norigin = {quoted(case.origin)}" if case.origin else "")
    )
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


def format_of(case: Case) -> int:
    """Give the oldest format that can hold the case, so that as many releases as possible read it."""
    has_cycles = any(isinstance(given, Cycle) for run in case.inputs for given in run.values())
    has_new_data = has_cycles or any(known.intended or known.title or known.cause for known in case.known)
    return FORMAT if has_new_data or is_tuned(case.schedule) or any(map(is_new, walk(case.kernel))) else 1


def is_new(node: Node) -> bool:
    has_new_type = isinstance(node, Buffer | ExprBase) and node.dtype not in BASIC_TYPES
    return has_new_type or is_tile_node(node) or isinstance(node, Atomic) or feature_of(node) is not None


def print_kernel(kernel: Kernel) -> str:
    functions: list[str] = []
    if any(isinstance(stmt, Call) for stmt in statements(kernel.body)):
        kernel, functions = with_named_calls(kernel)
    level = "" if kernel.level == "source" else f'level = "{kernel.level}"\n'
    return level + "\n\n".join([*functions, "def kernel" + definition(kernel.params, kernel.body)])


def definition(params: Sequence[Buffer | Var], inner: Body) -> str:
    """Write what follows the name of a function."""
    return "\n".join([f"({', '.join(map(parameter, params))}):", *body(inner, INDENT), ""])


def parameter(param: Buffer | Var) -> str:
    if isinstance(param, Buffer):
        return f"{param.name}: {buffer_type(param)}"
    return f"{param.name}: {f'tile({param.dtype}{list(param.shape)})' if param.shape else param.dtype}"


def with_named_calls(kernel: Kernel) -> tuple[Kernel, list[str]]:
    """Give calls that differ a name each, and write the functions that they call, the innermost first."""
    unused, named = Names([*names(kernel), *RESERVED]), dict[str, str]()

    def visit(node: Node) -> Node:
        if not isinstance(node, Call):
            return node
        if (text := definition(parameters(node), node.body)) not in named:
            named[text] = unused.fresh(node.name)
        return replace(node, name=named[text])

    return rewrite(kernel, visit), [f"def {name}{text}" for text, name in named.items()]


def print_statement(stmt: Stmt) -> str:
    return "\n".join(statement(stmt, ""))


def print_step(step: Step) -> str:
    args = (arg.name if isinstance(arg, Ref) else literal(arg) for arg in step.args)
    return (f"{', '.join(step.results)} = " if step.results else "") + f"{step.op}({', '.join(args)})"


def docstring(text: str) -> str:
    escaped = "\n".join(quoted(line)[1:-1] for line in text.split("\n"))
    return f'"""{escaped}"""'


def literals(values: Mapping[str, Number | str]) -> dict[str, str]:
    return {key: literal(value) for key, value in values.items()}


def mapping(texts: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{quoted(key)}: {text}" for key, text in texts.items()) + "}"


def known(entry: KnownFailure) -> str:
    texts = literals({"target": entry.target, **({"versions": entry.versions} if entry.versions else {})})
    texts["verdicts"] = f"[{', '.join(map(quoted, entry.verdicts))}]"
    details = {"blame": entry.blame, "message": entry.message, "device": entry.device, "link": entry.link}
    details |= {"intended": entry.intended, "title": entry.title, "cause": entry.cause}
    return mapping(texts | literals({key: text for key, text in details.items() if text}))


def values(given: Number | tuple[Number, ...]) -> str:
    if not isinstance(given, tuple):
        return literal(given)
    if isinstance(given, Cycle) and len(given.pattern) < len(given):
        return f"cycle({numbers(given.pattern)})"
    if len(given) > 3 and all(math.isfinite(v) and not isinstance(v, bool) for v in given[:2]):
        start, step = int(given[0]), int(given[1]) - int(given[0])
        counted = range(start, start + step * len(given), step or 1)
        if step and given[-1] == counted[-1] and re.sub(r"\.0\b", "", str(list(given))) == str(list(counted)):
            return repr(counted)
    return numbers(given)


def numbers(given: tuple[Number, ...]) -> str:
    # A zero keeps its point, and so its sign. Only `inf` and `nan` have an n.
    text = re.sub(r"\.0\b(?<![-[ ]0\.0)", "", str(list(given)))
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
        case For(var, start, stop, step, kind, statements, stages):
            bounds = [start, stop, step] if step != var.like(1) else [start, stop][start == var.like(0) :]
            hint = "" if stages is None else f", stages={stages}"
            yield f"{indent}for {var.name} in {kind}({listed(bounds)}{hint}):"
            yield from body(statements, inner)
        case Block(name, axes, statements, where, init):
            yield f"{indent}with block({quoted(name)}{masked(where)}):"
            for axis in axes:
                extent = axis.extent if axis.extent <= I32.max else f"i64({axis.extent})"
                yield f"{inner}{axis.var.name} = {axis.kind}({extent}, {print_expr(axis.value)})"
            if init:
                yield f"{inner}with init():"
                yield from body(init, inner + INDENT)
            yield from body(statements, inner)
        case Store() | ClippedStore() | Atomic():
            yield indent + write(stmt)
        case While():
            yield f"{indent}while {print_expr(stmt.condition)}:"
            yield from body(stmt.body, inner)
        case Break() | Continue():
            yield indent + type(stmt).__name__.lower()
        case Call():
            yield f"{indent}{stmt.name}({', '.join(param.name for param in parameters(stmt))})"
        case WarpOp(op, result, value, lane, width):
            operands = listed([value] if lane is None else [value, lane])
            yield f"{indent}{result.name} = {op}({operands}{'' if width == WARP else f', width={width}'})"
        case Let() | Alloc() | Alias() | Barrier() | Copy() | TiledCopy() | Transfer():
            yield indent + simple_statement(stmt)
        case _:
            assert_never(stmt)


def write(stmt: Write) -> str:
    target, dtype = access(stmt.buffer, stmt.indices), stmt.buffer.dtype
    match stmt:
        case Store(buffer, indices, Binary("+", left, right)) if left == Load(buffer, indices):
            return f"{target} += {print_expr(right, dtype)}"
        case Store():
            return f"{target} = {print_expr(stmt.value, dtype)}"
        case ClippedStore():
            return f"store({target}, {print_expr(stmt.value, dtype)}{masked(stmt.where)})"
        case Atomic(op, _, _, value, expected, where, clips, old):
            operands = ", ".join(print_expr(each, dtype) for each in (expected, value) if each is not None)
            call = f"atomic_{op}({target}, {operands}{masked(where)}{flagged('clip', clips)})"
            return call if old is None else f"{old.name} = {call}"
    assert_never(stmt)


def simple_statement(stmt: Let | Alloc | Alias | Barrier | Copy | TiledCopy | Transfer) -> str:
    match stmt:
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
