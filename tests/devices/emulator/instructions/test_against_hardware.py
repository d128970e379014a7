"""The emulator against what an H100 answered, and against the card at hand on other operands."""

import re

import ml_dtypes
import numpy as np
import pytest

from tests.devices.emulator.recording import FORMS, RECORDING, operands
from tests.devices.emulator.table import answers
from tilefuzz.devices.emulator.device import Emulator

FLOATS = {"f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
FLOATS |= {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
RECORDED = dict(np.load(RECORDING))


def with_one_nan(form, lines):
    """The ISA does not say which NaN arithmetic or a conversion gives."""
    mnemonic, *modifiers = form.split()[0].split(".")
    result = next(word for word in modifiers if re.fullmatch(r"pred|(b?f|[bsu]|e.m)\d+(x2)?", word))
    results = lines[:, 0].copy()
    if (kind := FLOATS.get(result.removesuffix("x2"))) and mnemonic not in ("mov", "selp", "setp", "set"):
        with np.errstate(invalid="ignore"):
            results.view(kind)[np.isnan(results.view(kind))] = np.nan
    return [" ".join(f"{value:x}" for value in line) for line in np.column_stack([results, lines[:, 1:]])]


@pytest.mark.parametrize("form", RECORDED)
def test_the_emulator_answers_as_an_h100_did(form):
    assert with_one_nan(form, answers(Emulator(), form, RECORDED[form])) == with_one_nan(form, RECORDED[form])


@pytest.mark.gpu
@pytest.mark.parametrize("form", FORMS)
def test_the_emulator_answers_as_this_card_does(card, form):
    if card.capability < 90:
        pytest.skip("the table needs sm_90")
    lines = operands(form, 1024, seed=1)
    assert with_one_nan(form, answers(Emulator(), form, lines)) == with_one_nan(
        form, answers(card, form, lines)
    )
