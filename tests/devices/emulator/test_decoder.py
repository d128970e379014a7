import re

import pytest

from tests.devices.emulator.table import OPCODES
from tilefuzz.devices.emulator.instructions.values import FORMS, operation_for


def test_every_form_and_every_mnemonic_has_a_row():
    assert [
        pattern for pattern in FORMS if not any(re.fullmatch(pattern, opcode) for opcode in OPCODES)
    ] == []
    mnemonics = {name for pattern in FORMS for name in re.match(r"\(?([\w|]+)", pattern)[1].split("|")}
    assert mnemonics == {opcode.split(".")[0] for opcode in OPCODES}


@pytest.mark.parametrize(
    "opcode", ["add.sat.u32", "fma.rn.oob.f16", "prmt.b32.f2e", "sin.f32", "cvt.rs.f16x2.f32"]
)
def test_an_unknown_modifier_is_never_ignored(opcode):
    assert operation_for(opcode) is None
