"""A tile obeys the rules for one number: it gets the same value, and is refused where a number is."""

import itertools
import math

import numpy as np
import pytest

from tilefuzz.ir.dtypes import BOOL, SOURCE_TYPES
from tilefuzz.ir.syntax.literals import nearest
from tilefuzz.oracles import arithmetic
from tilefuzz.oracles.tiles import values
from tilefuzz.oracles.tiles.values import Tile
from tilefuzz.oracles.violations import ViolationError

INTEGER_OPERATORS = (
    "+",
    "-",
    "*",
    "min",
    "max",
    "//",
    "%",
    "truncdiv",
    "truncmod",
    "&",
    "|",
    "^",
    "<<",
    ">>",
)
NUMBERS = [dtype for dtype in SOURCE_TYPES if dtype is not BOOL]


def edge_values(dtype):
    candidates = [0, 1, -1, 3, -7, 31, 2049, 2**24 + 1, 2**53 + 2**29 + 1, dtype.min, dtype.max]
    if dtype.is_float:
        candidates += [-0.0, 0.5, 2**31, 2**63, 2.0**-100, dtype.smallest_normal / 2, math.inf, math.nan]
    return [held for value in candidates if (held := nearest(value, dtype)) is not None]


def tile(value, dtype):
    return Tile(np.array([value], values.carrier(dtype)))


def result_of(function, *operands):
    try:
        with np.errstate(all="ignore"):
            result = function(*operands)
    except ViolationError as violation:
        return violation.message
    number = result.values.item() if isinstance(result, Tile) else result
    return "nan" if number != number else number


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_operators_agree_with_those_on_one_number(dtype):
    operators = INTEGER_OPERATORS[:5] if dtype.is_float else INTEGER_OPERATORS
    for op, a, b in itertools.product(operators, edge_values(dtype), edge_values(dtype)):
        on_tiles = result_of(values.binary, op, dtype, tile(a, dtype), tile(b, dtype))
        assert on_tiles == result_of(arithmetic.binary, op, dtype, a, b, True), (op, a, b)


@pytest.mark.parametrize("source", SOURCE_TYPES, ids=str)
def test_casts_agree_with_those_on_one_number(source):
    for dtype, value in itertools.product(SOURCE_TYPES, edge_values(source)):
        on_tiles = result_of(values.cast, tile(value, source), source, dtype)
        assert on_tiles == result_of(arithmetic.cast, value, source, dtype, True), (dtype, value)
