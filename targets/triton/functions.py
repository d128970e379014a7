"""Write the functions that work element by element, from `tl` where it has them and else from libdevice."""

from collections.abc import Callable, Sequence

from tilefuzz.ir.case import OptionValue
from tilefuzz.ir.dtypes import BOOL, F32, F64, I32, I64
from tilefuzz.ir.expressions import Math, MathFunction
from tilefuzz.targets.triton import values
from tilefuzz.targets.triton.values import Value, call, converted, infix, invoke

Choice = Callable[[str], OptionValue]
LIBDEVICE_IMPORT = "from triton.language.extra import libdevice"
IN_LANGUAGE: tuple[MathFunction, ...] = (
    *("floor", "ceil", "exp", "exp2", "log", "log2"),
    *("sqrt", "rsqrt", "sigmoid", "erf", "sin", "cos"),
)
# Those that libdevice names otherwise, beside `asin` for `arcsin` and the like.
_LIBRARY_NAMES = {
    "round": "rint",
    "power": "pow",
    "bitwise_count": "popc",
    "leading_zeros": "clz",
    "multiply_high": "mulhi",
}
_FAST = ("exp", "exp10", "log", "log2", "log10", "sin", "cos")
_FDIV_KEYWORDS = {"fdiv": {}, "ieee": {"ieee_rounding": "True"}, "approx": {"approx": "True"}}


def applied(expr: Math, operands: Sequence[Value], choice: Choice) -> Value:
    """Write a function of operands that are tensors."""
    function, dtype = expr.function, expr.operands[0].dtype
    if function == "invert":
        return values.prefix("~", *operands)
    if function == "abs":
        is_in_library = dtype in (I32, I64, F32, F64) and choice("math") == "libdevice"
        return invoke("libdevice.abs", *operands) if is_in_library else call("abs", *operands)
    if dtype.is_integer:
        return _of_integers(expr, operands)
    # Triton divides in f32 or f64, and its functions take nothing else (language/math.py, `_check_dtype`).
    is_narrow = dtype.bits < F32.bits
    wide = [converted(each, F32) if is_narrow else each for each in operands]
    result = _of_floats(function, wide, dtype is F64, choice)
    return converted(result, dtype) if is_narrow and expr.dtype is not BOOL else result


def _of_integers(expr: Math, operands: Sequence[Value]) -> Value:
    dtype, name = expr.dtype, f"libdevice.{_LIBRARY_NAMES[expr.function]}"
    if expr.function == "multiply_high":
        return call("umulhi", *operands) if dtype.kind == "uint" else invoke(name, *operands)
    # These count the bits of a signed integer, and give an i32 (language/extra/cuda/libdevice.py).
    signed = (
        converted(operands[0], I32 if dtype.bits == I32.bits else I64)
        if dtype.kind == "uint"
        else operands[0]
    )
    return invoke(name, signed) if dtype is I32 else converted(invoke(name, signed), dtype)


def _of_floats(function: MathFunction, operands: Sequence[Value], is_double: bool, choice: Choice) -> Value:
    if function == "divide":
        how = str(choice("divide"))
        if how == "operator" or (is_double and how != "fdiv"):
            return infix("/", *operands)
        return (
            call("div_rn", *operands) if how == "div_rn" else call("fdiv", *operands, **_FDIV_KEYWORDS[how])
        )
    has_others = function in _FAST or (function in IN_LANGUAGE and function != "sigmoid")
    spelling = choice("math") if has_others else "language"
    if spelling in ("fast", f"fast_{function}") and function in _FAST and not is_double:
        return invoke(f"libdevice.fast_{function}f", *operands)
    if spelling == "precise" and function == "sqrt" and not is_double:
        return call("sqrt_rn", *operands)
    if function in IN_LANGUAGE and spelling != "libdevice":
        return call(function, *operands)
    names = _LIBRARY_NAMES | {"isfinite": "isfinited" if is_double else "finitef"}
    return invoke(f"libdevice.{names.get(function, function.replace('arc', 'a'))}", *operands)
