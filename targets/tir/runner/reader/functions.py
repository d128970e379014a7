"""Name the functions that TIR calls: as built-ins, and after `LowerIntrin` as C's, CUDA's or LLVM's."""

from collections.abc import Sequence

from .nodes import Node, constant, kind, operator, type_of

_SAME = (
    *("floor", "ceil", "trunc", "copysign", "fmod", "hypot", "sqrt", "rsqrt", "erf", "sigmoid"),
    *("exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "isinf", "isfinite"),
)
# Templates, by the name that TIR, C and LLVM share. C's `round` is not TIR's, which ties to even.
_COMMON = {
    **{
        name: f"{name}({{}}, {{}})" if name in ("copysign", "fmod", "hypot") else f"{name}({{}})"
        for name in _SAME
    },
    **{f"a{name}": f"arc{name}({{}})" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **dict.fromkeys(("nearbyint", "rint", "roundeven"), "round({})"),
    "fabs": "abs({})",
    "pow": "power({}, {})",
    "isnan": "({0} != {0})",
    # Fusing changes no exact value, and the interval of an inexact one allows for both ways.
    "fma": "({} * {} + {})",
}
_COUNT, _ZEROS = "bitwise_count({})", "leading_zeros({})"
_BUILT_INS = {
    **_COMMON,
    **{
        f"tl.__{name}": _COMMON[name]
        for name in ("exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan")
    },
    "round": "round({})",
    "popcount": _COUNT,
    "clz": _ZEROS,
    "tl.ieee_frsqrt": "rsqrt({})",
    "tl.fast_rcp": "(1 / {})",
    "tl.clamp_symmetric": "min(max({0}, -{1}), {1})",
    **dict.fromkeys(("tl.fma", "tl.fma2"), _COMMON["fma"]),
    **dict.fromkeys(("tl.fmul", "tl.mul2"), "({} * {})"),
    "tl.add2": "({} + {})",
    "tl.sub2": "({} - {})",
    "tl.min2": "min({}, {})",
    "tl.max2": "max({}, {})",
    "tl.abs2": "abs({})",
}
# Their last argument is the way to round.
_IEEE = {
    "tl.ieee_add": "({} + {})",
    "tl.ieee_sub": "({} - {})",
    "tl.ieee_mul": "({} * {})",
    "tl.ieee_fdiv": "({} / {})",
    "tl.ieee_fmaf": _COMMON["fma"],
    "tl.ieee_frcp": "(1 / {})",
    "tl.ieee_fsqrt": "sqrt({})",
}
_LLVM = {**_COMMON, "fmuladd": _COMMON["fma"], "ctpop": _COUNT}
# A function of C or CUDA says by its name what it takes, and would convert anything else.
_EXTERNAL = {
    **{(name, "f64"): form for name, form in _COMMON.items()},
    **{(f"{fast}{name}f", "f32"): form for name, form in _COMMON.items() for fast in ("", "__")},
    **{(f"h{name}", dtype): form for name, form in _COMMON.items() for dtype in ("f16", "bf16")},
    # TileLang's writer imports the second of each pair.
    **{
        (f"{own}{name}", "i32"): f"{name}({{}}, {{}})" for name in ("min", "max") for own in ("", "imported_")
    },
    ("tl::pow_of_int<2>", "f32"): "({0} * {0})",
    **{("__habs", dtype): "abs({})" for dtype in ("f16", "bf16")},
    **{
        (f"{name}{suffix}", f"{sign}{bits}"): form
        for name, form in (("__popc", _COUNT), ("__clz", _ZEROS))
        for suffix, bits in (("", 32), ("ll", 64))
        for sign in "iu"
    },
}
# A warp function's operands are its mask, its value, and for a shuffle its lane and its width.
WARP_FUNCTIONS = {
    **{f"tl.shfl{way}_sync": f"shuffle{way}" for way in ("", "_xor", "_up", "_down")},
    **{f"tvm_warp_shuffle{way}": f"shuffle{way}" for way in ("", "_xor", "_up", "_down")},
    **{f"{dialect}.any_sync": "warp_any" for dialect in ("tl", "cuda")},
    "tl.all_sync": "warp_all",
    **{f"{dialect}.ballot_sync": "ballot" for dialect in ("tl", "cuda")},
    "tl.match_any_sync": "match_any",
}
# These have no mask.
WHOLE_WARP_FUNCTIONS = {
    "tl.ballot": "ballot",
    **{f"tl.warp_reduce_{name}": f"warp_{name}" for name in ("sum", "min", "max")},
    **{f"tl.warp_reduce_bit{name}": f"warp_{name}" for name in ("and", "or")},
}


def function_of(call: Node) -> tuple[str, Sequence[Node]] | None:
    """Give the template and the operands of a call, if it is one of a function that our IR has."""
    name = operator(call)
    arguments = list(call.args) if name else []
    if name in _IEEE:
        is_nearest = getattr(arguments[-1], "value", None) == "rn"
        return (_IEEE[name], arguments[:-1]) if is_nearest else None
    if name == "call_llvm_pure_intrin":
        form = _LLVM.get(_llvm_name(arguments[0]).removeprefix("llvm."))
        # Some versions give the number of operands first.
        return (form, arguments[-max(form.count("{}"), 1) :]) if form else None
    if (
        name in ("call_extern", "call_pure_extern")
        and len(arguments) > 1
        and kind(arguments[0]) == "StringImm"
    ):
        name, arguments = str(arguments[0].value), arguments[1:]
        form = _EXTERNAL.get((name, type_of(arguments[0])[0]))
    else:
        form = _BUILT_INS.get(name)
    if form is None and len(arguments) == 2:
        form, arguments = _with_constant(name, getattr(arguments[1], "value", None)), arguments[:1]
    return (form, arguments) if form else None


def _with_constant(name: str, second: object) -> str | None:
    """Give the template of a function that our IR has only where its second operand is a constant."""
    match name, second:
        case "tl.pow_of_int", 2:
            return "({0} * {0})"
        case "ldexp" | "ldexpf", int(exponent):
            return f"({{}} * {2.0**exponent!r})"
        case "atan2" | "atan2f", 1:
            return "arctan({})"
    return None


def _llvm_name(number: Node) -> str:
    """Look up an intrinsic's name, since each LLVM numbers them differently."""
    from tvm.target.codegen import llvm_get_intrinsic_name

    return str(llvm_get_intrinsic_name(constant(number)))
