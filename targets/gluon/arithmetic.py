"""Write arithmetic on whole tiles with the instructions that only Gluon lets its user name."""

from collections.abc import Sequence

from tilefuzz.ir.dtypes import BF16, F16, F32, I32, U32
from tilefuzz.ir.expressions import Binary, Expr
from tilefuzz.ir.shapes import shape_of
from tilefuzz.targets.gluon import layouts
from tilefuzz.targets.gluon.functions import Function, Functions
from tilefuzz.targets.gluon.style import GluonStyle
from tilefuzz.targets.gluon.tensors import drawn_layout
from tilefuzz.targets.triton.backends import BLACKWELL

_SUMS = {"+": "add", "-": "sub", "*": "mul"}
# Only floats of 16 bits have a packed minimum or maximum (language/nvidia/blackwell/__init__.py).
_PACKED = {F32: _SUMS, **dict.fromkeys((F16, BF16), _SUMS | {"min": "min", "max": "max"})}
_BITS = {"&": "and.b32", "|": "or.b32", "^": "xor.b32"}
_INSTRUCTIONS = {
    F32: {op: f"{name}.f32" for op, name in _SUMS.items()},
    I32: {"+": "add.s32", "-": "sub.s32", "min": "min.s32", "max": "max.s32", **_BITS},
    U32: {"+": "add.u32", "-": "sub.u32", "min": "min.u32", "max": "max.u32", **_BITS},
}


def can_pack(expr: Binary) -> bool:
    return expr.op in _PACKED.get(expr.dtype, ()) and shape_of(expr)[-1:] > (1,)


def has_instruction(expr: Binary) -> bool:
    return expr.op in _INSTRUCTIONS.get(expr.dtype, ()) and bool(shape_of(expr))


def spelling(expr: Binary, style: GluonStyle, functions: Functions) -> tuple[str, Sequence[Expr]] | None:
    """Name the function that the options ask for and list its operands, or give None for the operator."""
    if style.packed and style.machine.capability >= BLACKWELL and can_pack(expr):
        return _packed(expr, style, functions)
    if style.inline_asm and style.machine.capability and has_instruction(expr):
        return _assembly(expr, style, functions), (expr.left, expr.right)
    return None


def _packed(expr: Binary, style: GluonStyle, functions: Functions) -> tuple[str, Sequence[Expr]]:
    operands: Sequence[Expr]
    match expr:
        case Binary("+", Binary("*", a, b), c) | Binary("+", c, Binary("*", a, b)):
            name, operands = "fma", (a, b, c)
        case _:
            name, operands = _PACKED[expr.dtype][expr.op], (expr.left, expr.right)
    shape, parameters = shape_of(expr), "abc"[: len(operands)]
    layout = layouts.in_pairs(shape, style.machine, style.variant_of("", "packed"))
    lines = [f"return blackwell.{name}2({', '.join(parameters)})"]
    function = Function(dict.fromkeys(parameters, layout), lines, shape, layout)
    return functions.name(f"packed_{name}", function), operands


def _assembly(expr: Binary, style: GluonStyle, functions: Functions) -> str:
    """One block of assembly works on all of a thread's elements, so it must not write to an input."""
    line = f'f"{_INSTRUCTIONS[expr.dtype][expr.op]} {{c}}, {{a}}, {{b}};"'
    lines = [f'return " ".join({line} for c, a, b in zip(*outputs, *inputs))']
    text = functions.name(
        "assembly_text", Function(dict.fromkeys(("outputs", "inputs")), lines, is_jit=False)
    )
    shape, kind = shape_of(expr), "f" if expr.dtype is F32 else "r"
    layout = drawn_layout(style, "", shape)
    result = f"gl.distributed_type(a.dtype, {[*shape]}, {layout})"
    lines = [f"return gl.inline_asm({text}, {f'=&{kind}', kind, kind}, [a, b], {result}, is_pure=True)"]
    return functions.name("assembly", Function(dict.fromkeys("ab", layout), lines, shape, layout))
