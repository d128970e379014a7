"""The CUDA for functions, bit casts and the further types computes what the interpreter does."""

import itertools

import pytest

from tests.compiler.lowering.checks import assert_right
from tilefuzz.generators.grammar.data import cast_inputs
from tilefuzz.generators.grammar.operands import CLASSES, bitcast_pool, operand_pool
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BASIC_TYPES, BF16, BOOL, F16, F32, F64, I8, I32, I64, SOURCE_TYPES, U32, U64
from tilefuzz.ir.functions import SIGNATURES
from tilefuzz.ir.parser import parse

LENGTH = 16
OPERATORS = {"invert": "~{}", "divide": "{} / {}"}


def case_of(rows):
    """Each row has a formula, the types of its operands and its result, and a pool for each operand."""
    params, stores, run = [], [], {}
    for number, (formula, source, dtype, pools) in enumerate(rows):
        inputs = {f"A{number}_{position}": pool for position, pool in enumerate(pools)}
        run |= {
            name: tuple(pool[n * len(pool) // LENGTH] for n in range(LENGTH)) for name, pool in inputs.items()
        }
        params += [*(f"{name}: {source}[{LENGTH}]" for name in inputs), f"B{number}: {dtype}[{LENGTH}]"]
        stores.append(f"        B{number}[i] = {formula.format(*(f'{name}[i]' for name in inputs))}")
    lines = [f"def kernel({', '.join(params)}):", f"    for i in parallel({LENGTH}):", *stores]
    return Case(parse("\n".join(lines)).kernel, inputs=(run,))


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64, I8, I32, U32, I64, U64], ids=str)
def test_every_function_is_right(dtype):
    rows = []
    for name, signature in SIGNATURES.items():
        if signature.takes(dtype):
            pools = [operand_pool(name, dtype, position) for position in range(signature.operands)]
            formula = OPERATORS.get(name, f"{name}({', '.join('{}' for _ in pools)})")
            rows.append((formula, dtype, BOOL if name in CLASSES else dtype, pools))
    assert_right(case_of(rows))


def test_every_bit_cast_keeps_the_bits():
    pairs = itertools.permutations([each for each in SOURCE_TYPES if each is not BOOL], 2)
    rows = [(f"bitcast({b}, {{}})", a, b, [bitcast_pool(a, b, True)]) for a, b in pairs if a.bits == b.bits]
    assert_right(case_of(rows))


@pytest.mark.parametrize("further", [each for each in SOURCE_TYPES if each not in BASIC_TYPES], ids=str)
def test_casts_to_and_from_a_further_type_are_exact(further):
    others = [each for each in SOURCE_TYPES if each is not further]
    pairs = [pair for other in others for pair in ((further, other), (other, further))]
    assert_right(case_of([(f"{b}({{}})", a, b, [cast_inputs(a, a, b, False, True)]) for a, b in pairs]))
