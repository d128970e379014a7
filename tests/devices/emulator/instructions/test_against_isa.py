"""Each instruction against the PTX ISA, on the emulator and on hardware."""

import numpy as np
import pytest

from tests.devices.emulator.agreement import disagreements
from tests.devices.emulator.table import ROWS, answers, bits_of, card_runs, target_of


@pytest.mark.parametrize("row", ROWS)
def test_an_instruction_gives_what_the_isa_says(device, row):
    if device.name == "gpu" and not card_runs(device.capability, row):
        pytest.skip(f"the instruction needs {target_of(row)}")
    lines = answers(device, row, [bits_of(row)])
    if device.name == "gpu" and (".approx" in row or ".full" in row):
        assert disagreements(row, np.array([bits_of(row)], np.uint64), lines) == []
    else:
        assert list(map(hex, lines[0])) == list(map(hex, bits_of(row)))
