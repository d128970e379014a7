"""Comparisons of integers and floats, into predicates or registers."""

from collections.abc import Sequence

import numpy as np

from tilefuzz.devices.emulator.instructions.logic import CONNECTIVES, SCALAR, select
from tilefuzz.devices.emulator.operation import (
    Bits,
    Compute,
    Forms,
    Operation,
    integer_type,
    paired,
    spread,
    width_of,
)
from tilefuzz.devices.emulator.rounding import FLOAT_TYPES, format_of

ORDERED: dict[str, Compute] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
INTEGER_TESTS = ORDERED | {"lo": np.less, "ls": np.less_equal, "hi": np.greater, "hs": np.greater_equal}
FLOAT_TESTS: dict[str, Compute] = ORDERED | {
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}
# `testp` counts zero as normal.
CLASSES: dict[str, Compute] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: a == a,
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & ~CLASSES["subnormal"](a),
    "subnormal": lambda a: (a != 0) & (np.abs(a) < np.finfo(a.dtype).smallest_normal),
}
CONNECTIVE = r"(?:\.(and|or|xor))?"
INTEGER_TEST = rf"({'|'.join(INTEGER_TESTS)}){CONNECTIVE}"
FLOAT_TEST = rf"({'|'.join(FLOAT_TESTS)}){CONNECTIVE}(\.ftz)?"
INTEGER = "([bsu](?:16|32|64))"
FLOAT = "(f32|f64|b?f16)"


def compare_integers(test: str, connective: str | None, name: str) -> Operation:
    function, dtype, width = INTEGER_TESTS[test], integer_type(name), width_of(name)
    signed = dtype.kind == "i" and test in ("lt", "le", "gt", "ge")

    def taint(values: Sequence[Bits], poisons: Sequence[Bits]) -> Bits:
        """Optimisers test a field by comparing its whole word, so ask whether the other bits matter."""
        (a, b), (p, q) = values, poisons
        if test in ("eq", "ne"):
            undecided: Bits = ((p | q) != 0) & (((a ^ b) & ~(p | q)) == 0)
        else:
            bias = 1 << width - 1 if signed else 0
            a, b = a ^ bias, b ^ bias
            undecided = function(a & ~p, b | q) != function(a | p, b & ~q)
        return undecided

    compute = (lambda a, b: function(a.view(dtype), b.view(dtype))) if signed else function
    return connected(Operation(compute, 1, (width, width), taint), connective)


def compare_floats(test: str, connective: str | None, ftz: str | None, name: str) -> Operation:
    function, kind = FLOAT_TESTS[test], format_of(name)

    def compute(a: Bits, b: Bits) -> Bits:
        if ftz:
            a, b = kind.flushed(a), kind.flushed(b)
        result: Bits = function(a.view(kind.dtype), b.view(kind.dtype))
        return result

    return connected(Operation(compute, 1, (kind.width, kind.width)), connective)


def connected(test: Operation, connective: str | None) -> Operation:
    """Join a test with a third source, a predicate."""
    if not connective:
        return test
    join, taint = CONNECTIVES[connective]
    return Operation(
        lambda a, b, c: join(test.compute(a, b), c),
        1,
        (*test.sources, 1),
        lambda v, p: taint([test.compute(*v[:2]), v[2]], [test.poison(v[:2], p[:2]), p[2]]),
    )


def materialised(test: Operation, name: str) -> Operation:
    """Build `set`, whose true is 1.0 in a float type and all ones in an integer type."""
    width = format_of(name).width if name in FLOAT_TYPES else width_of(name)
    true = format_of(name).bits(np.ones(1)) if name in FLOAT_TYPES else spread(np.ones(1, bool), width)
    return Operation(
        lambda *sources: test.compute(*sources) * true,
        width,
        test.sources,
        lambda values, poisons: test.poison(values, poisons) * true,
    )


def set_pair(test: str, ftz: str | None, result: str, name: str) -> Operation:
    return paired(materialised(compare_floats(test, None, ftz, name), name if "x2" in result else "u16"))


def compare_low_halves(test: str, ftz: str | None, name: str) -> Operation:
    """The first result of `setp` on pairs."""
    half = compare_floats(test, None, ftz, name)
    return Operation(
        lambda a, b: half.compute(a.astype(np.uint16), b.astype(np.uint16)),
        1,
        (32, 32),
        lambda _, poisons: (poisons[0] | poisons[1]).astype(np.uint16) != 0,
    )


def classify(test: str, name: str) -> Operation:
    function, kind = CLASSES[test], format_of(name)
    return Operation(lambda a: function(a.view(kind.dtype)), 1, (kind.width,))


def select_by_sign(ftz: str | None, name: str, sign_type: str) -> Operation:
    """Build `slct`, which gives its first source where the third is zero or more."""
    choice = select(name)
    test = (
        compare_floats("ge", None, ftz, "f32") if sign_type == "f32" else compare_integers("ge", None, "s32")
    )

    def condition(c: Bits) -> Bits:
        holds: Bits = test.compute(c, np.zeros_like(c))
        return holds

    return Operation(
        lambda a, b, c: choice.compute(a, b, condition(c)),
        choice.result,
        (choice.result, choice.result, 32),
        lambda v, p: choice.poison([*v[:2], condition(v[2])], [*p[:2], p[2] != 0]),
    )


FORMS: Forms = {
    rf"testp\.({'|'.join(CLASSES)})\.(f32|f64)": classify,
    rf"slct(\.ftz)?\.{SCALAR}\.(s32|f32)": select_by_sign,
    rf"setp\.{INTEGER_TEST}\.{INTEGER}": compare_integers,
    rf"setp\.{FLOAT_TEST}\.{FLOAT}": compare_floats,
    rf"setp\.({'|'.join(FLOAT_TESTS)})(\.ftz)?\.(b?f16)x2": compare_low_halves,
    rf"set\.{INTEGER_TEST}\.([su]32|f32|b?f16)\.{INTEGER}": lambda test, connective, result, name: (
        materialised(compare_integers(test, connective, name), result)
    ),
    rf"set\.{FLOAT_TEST}\.([su]16|[su]32|f32|b?f16)\.{FLOAT}": lambda test, connective, ftz, result, name: (
        materialised(compare_floats(test, connective, ftz, name), result)
    ),
    rf"set\.({'|'.join(FLOAT_TESTS)})(\.ftz)?\.([su]32|b?f16x2)\.(b?f16)x2": set_pair,
}
