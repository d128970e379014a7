"""Each instruction against the PTX ISA, on the emulator and on hardware."""

import pytest

from tests.devices.emulator.table import ROWS, answers, bits_of
from tilefuzz.devices.architectures import compute_capability


@pytest.mark.parametrize("row", ROWS)
def test_an_instruction_gives_what_the_isa_says(device, row):
    if compute_capability(device.arch) < 90:
        pytest.skip("the table needs sm_90")
    (line,) = answers(device, row, [bits_of(row)])
    assert list(map(hex, line)) == list(map(hex, bits_of(row)))
