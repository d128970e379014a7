"""How each instruction passes undefined bits on."""

import re

import numpy as np
import pytest

from tests.devices.emulator.table import OPCODES
from tilefuzz.devices.emulator.instructions.values import operation_for, three_source_operation_for
from tilefuzz.devices.emulator.operation import UNSIGNED


def test_undefined_bits_never_change_a_bit_that_is_called_defined():
    random = np.random.default_rng(0)

    def noise(width, keep=1):
        """Random bits, of which one in 2**keep is set, and which are small in half the lanes."""
        words = np.bitwise_and.reduce(random.integers(0, 2**64, (keep, 300), np.uint64))
        words[::2] &= 63
        return (words & 1 if width == 1 else words).astype(UNSIGNED[width])

    for opcode in OPCODES:
        operation = operation_for(opcode) or three_source_operation_for(opcode)
        values = [noise(width) for width in operation.sources]
        poisons = [noise(width, keep=4) for width in operation.sources]
        if opcode.startswith("lop3"):
            poisons[-1][:] = 0  # The table is an immediate.
        others = [
            v ^ p & noise(width) for v, p, width in zip(values, poisons, operation.sources, strict=True)
        ]
        with np.errstate(all="ignore"):
            changed = operation.compute(*values) ^ operation.compute(*others)
            poison = operation.poison(values, poisons)
        assert changed.dtype == poison.dtype == UNSIGNED[operation.result], opcode
        assert not (changed & ~poison).any(), opcode


@pytest.mark.parametrize(
    "row",
    [
        "and.b32 000000?? ???????? 000000ff",
        "and.pred F ? F",
        "or.b32 ffff??ff ???????? ffff00ff",
        "or.pred T ? T",
        "xor.b16 ?2?1 ?301 01?0",
        "shl.b32 ??780000 ??????78 00000010",
        "shr.u32 00000012 12?????? 00000018",
        "shr.s32 ???????2 ?2000000 00000018",
        "shl.b32 ???????? 00000001 0000000?",
        "add.s32 ??????79 ??????78 00000001",
        "dp2a.lo.u32.u32 0000000c 00020001 ????0403 00000001",
        "dp2a.hi.u32.u32 ???????? 00020001 ??000403 00000001",
        "prmt.b32 ??bbaa11 ??????11 bb????aa 00001740",
        "bfe.u32 00000056 ????56?? 00000008 00000008",
        "bfi.b32 ????ab?? ??????ab ???????? 00000008 00000008",
        "lop3.b32 ????5678 ???????? ffff0000 00005678 000000ea",
        "selp.b32 00000001 00000001 ???????? T",
        "selp.b32 1234567? 12345670 1234567f ?",
        "setp.lt.s32 T 80?????? 00000000",
        "setp.gt.u32 F 00?????? 00ffffff",
        "setp.gt.u32 ? 00?????? 00fffffe",
        "setp.eq.s32 F 01?????? 00000000",
        "setp.eq.s32 ? 00?????? 00000000",
        "cvt.u16.u32 5678 ????5678",
        "add.f16x2 ????4000 ???03c00 3c003c00",
        "cvt.rn.f16x2.f32 ????3c00 ???????? 3f800000",
        "cvt.rn.f16x2.e4m3x2 ????3c00 ??38",
        "cvt.rn.satfinite.e4m3x2.f16x2 38?? 3c00????",
    ],
)
def test_poison_spoils_only_the_bits_that_depend_on_it(row):
    opcode, *operands = row.split()

    def split(text):
        if len(text) == 1:
            return np.array([text == "T"]), np.array([text == "?"])
        value, poison = text.replace("?", "0"), re.sub(r"\w", "0", text).replace("?", "f")
        return tuple(np.array([int(digits, 16)], UNSIGNED[4 * len(text)]) for digits in (value, poison))

    (result, *values), (spoilt, *poisons) = zip(*map(split, operands), strict=True)
    operation = operation_for(opcode)
    assert operation.poison(values, poisons) == spoilt
    assert operation.compute(*values) & ~spoilt == result
