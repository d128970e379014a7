"""Write functions and float arithmetic with intrinsics, and say several operators with one function."""

import math

from tilefuzz.ir.dtypes import F32, F64, I32
from tilefuzz.ir.expressions import Binary, Const, Expr, Load, Math, Unary
from tilefuzz.ir.walk import find
from tilefuzz.targets.tilelang.spellings.base import HALVES, KernelWriter, call, quoted

_IEEE = {"+": "ieee_add", "-": "ieee_sub", "*": "ieee_mul"}
_IEEE |= {"divide": "ieee_fdiv", "sqrt": "ieee_fsqrt", "rsqrt": "ieee_frsqrt"}
_FAST = ("exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan")
_SYNONYMS = {"abs": "fabs", "round": "nearbyint", "invert": "bitwise_not"}
# Those that are called by their name in C, and by their name among TIR's operators.
_EXTERN = ("exp", "log", "tanh", "erf", "sin", "floor", "trunc", "fmod")
_INTRINSICS = ("exp2", "log2", "sqrt", "rsqrt", "cos", "ceil")
# Several kernels may be compiled together.
_SOURCE = """#ifndef imported_min
#define imported_min(a, b) min(a, b)
#define imported_max(a, b) max(a, b)
#endif
"""
# A product of so many factors is within the error that `power` may have.
_MOST_FACTORS = 4
# `min.xorsign.abs` came with this compute capability.
_XORSIGN = 86


def function_of(writer: KernelWriter, expr: Expr) -> str | None:
    """Write an expression as the option `math` asks, if that has anything to say of it."""
    kind = writer.style.math
    if isinstance(expr, Math):
        return _function(writer, expr)
    if kind in ("extern", "nodes", "imported") and isinstance(expr, Binary) and expr.op in ("min", "max"):
        return _extremum(writer, expr)
    if kind not in ("ieee", "fused") or expr.dtype not in (*HALVES, F32, F64):
        return None
    match expr:
        case Binary("+", Binary("*", a, b), c) | Binary("+", c, Binary("*", a, b)):
            return _applied(writer, "ieee_fmaf" if kind == "ieee" else "fma", a, b, c)
        case Binary(op, left, right) if kind == "ieee" and op in _IEEE:
            return _applied(writer, _IEEE[op], left, right)
        case Binary("*", left, right):
            return _applied(writer, "fmul", left, right)
    return None


def _extremum(writer: KernelWriter, expr: Binary) -> str | None:
    """Call CUDA's own `min` or `max` of two integers, or one whose source the kernel brings."""
    if expr.dtype is not I32 or not find(expr, Load):
        return None
    kind, dtype, operands = (
        writer.style.math,
        quoted("int32"),
        [writer.expr(expr.left), writer.expr(expr.right)],
    )
    if kind == "nodes":
        arguments = ", ".join([call("StringImm", quoted(expr.op)), *operands])
        return call("Call", dtype, quoted("tirx.call_pure_extern"), f"[{arguments}]")
    if kind == "extern":
        return call("call_extern", dtype, quoted(expr.op), *operands)
    imported = call("import_source", repr(_SOURCE))
    if writer.style.statements in ("builders", "blocks"):
        imported = call("sblock_attr", repr({"pragma_import_c": _SOURCE}))
    writer.setup += [imported] * (imported not in writer.setup)
    return call("call_pure_extern", dtype, quoted(f"imported_{expr.op}"), *operands)


def _function(writer: KernelWriter, expr: Math) -> str | None:
    kind, function, operands, dtype = writer.style.math, expr.function, expr.operands, expr.operands[0].dtype
    if (
        writer.style.operators == "functions"
        and function in _SYNONYMS
        and (function != "abs" or dtype.is_float)
    ):
        return _applied(writer, _SYNONYMS[function], *operands)
    if dtype is not F32:
        return None
    is_reciprocal = function == "divide" and operands[0] == expr.like(1)
    if kind in ("fast", "ieee") and is_reciprocal:
        return _applied(writer, "fast_rcp" if kind == "fast" else "ieee_frcp", operands[1])
    if kind == "fast" and function in _FAST:
        return _applied(writer, f"__{function}", *operands)
    if kind == "ieee" and function in _IEEE:
        return _applied(writer, _IEEE[function], *operands)
    if kind == "fused" and function == "arctan":
        return _applied(writer, "atan2", *operands, expr.like(1))
    if kind == "nodes" and function in _EXTERN:
        arguments = call("StringImm", quoted(f"{function}f")), *map(writer.expr, operands)
        return call("Call", quoted("float32"), quoted("tirx.call_pure_extern"), f"[{', '.join(arguments)}]")
    if kind == "extern" and function in _EXTERN:
        arguments = quoted("float32"), quoted(f"{function}f"), *map(writer.expr, operands)
        return call("call_pure_extern", *arguments)
    if kind == "extern" and function in _INTRINSICS:
        return call("call_intrin", quoted("float32"), quoted(f"tirx.{function}"), *map(writer.expr, operands))
    return None


def idiom_of(writer: KernelWriter, expr: Expr) -> str | None:
    """Write an expression with a function that stands for several operators, if one does."""
    dtype = expr.dtype
    match expr:
        case Binary("min", Binary("max", value, Const(low)), Const(high) as limit) | Binary(
            "max", Binary("min", value, Const(high) as limit), Const(low)
        ) if 0 < high == -low and dtype in (*HALVES, F32) and writer.style.capability >= _XORSIGN:
            return _applied(writer, "clamp_symmetric", value, limit)
        case Binary("min", Binary("max", value, low_bound), high_bound):
            return _applied(writer, "clamp", value, low_bound, high_bound)
        case Binary("min", value, high_bound) if dtype.is_integer:
            return _applied(writer, "clamp", value, value.like(dtype.min), high_bound)
        case Unary("-", Binary("//", Binary("-", start, stop), Const(step) as divisor)) if step > 0:
            return _applied(writer, "cdiv", stop - start, divisor)
        case Binary("//", Binary("+", value, Const(less)), Const(step) as divisor) if 0 < less == step - 1:
            return _applied(writer, "ceildiv", value, divisor)
        case Math("power", (value, Const(exponent))) if exponent in range(_MOST_FACTORS + 1):
            return call("pow", writer.expr(value), str(int(exponent)))
        case Binary("*", Binary("*", first, second), third) if first == second == third and dtype is F32:
            return call("pow", writer.expr(first), "3")
        case Binary("*", left, right) if left == right and dtype is F32:
            return call("pow", writer.expr(left), "2")
        case Binary("*", value, Const(factor)) if dtype is F32 and math.frexp(factor)[0] == 0.5:
            return call("ldexp", writer.expr(value), str(math.frexp(factor)[1] - 1))
    return None


def _applied(writer: KernelWriter, function: str, *operands: Expr) -> str:
    return call(function, *map(writer.expr, operands))
