"""The emulator against what an H100 answered, and against the card at hand on other operands."""

import numpy as np
import pytest

from tests.devices.emulator.agreement import disagreements
from tests.devices.emulator.recording import FORMS, RECORDING, operands
from tests.devices.emulator.table import SECTIONS, answers, card_runs, form_of, target_of
from tilefuzz.devices.emulator.device import Emulator

RECORDED = dict(np.load(RECORDING))


def test_the_table_says_which_instructions_are_recorded():
    assert set(RECORDED) == set(map(form_of, SECTIONS["recorded on an H100"]))
    unrecorded = SECTIONS["not recorded"] + SECTIONS["not recorded, sm_100a"]
    assert set(FORMS) - set(RECORDED) == set(map(form_of, unrecorded))


@pytest.mark.parametrize("form", RECORDED)
def test_the_emulator_answers_as_an_h100_did(form):
    assert disagreements(form, answers(Emulator(), form, RECORDED[form]), RECORDED[form]) == []


@pytest.mark.gpu
@pytest.mark.parametrize("form", FORMS)
def test_the_emulator_answers_as_this_card_does(card, form):
    if not card_runs(card.capability, form):
        pytest.skip(f"the instruction needs {target_of(form)}")
    lines = operands(form, 1024, seed=1)
    assert disagreements(form, answers(Emulator(), form, lines), answers(card, form, lines)) == []


@pytest.mark.parametrize(
    ("opcode", "source", "expected", "near", "far"),
    [
        ("ex2.approx.f32", 0x3F000000, 0x3FB504F3, 0x3FB504F5, 0x3FB504F6),
        ("ex2.approx.f16x2", 0x38004000, 0x3DA84400, 0x3DA94400, 0x3DA84403),
        ("ex2.approx.f32", 0x7F800000, 0x7F800000, 0x7F800000, 0x7F7FFFFF),
        ("sin.approx.f32", 0x3F800000, 0x3F576AA4, 0x3F576AAE, 0x3F576AB4),
        ("sqrt.rn.f32", 0x40000000, 0x3FB504F3, 0x3FB504F3, 0x3FB504F4),
        ("sqrt.rn.f32", 0xBF800000, 0xFFC00000, 0x7FFFFFFF, 0x7F800000),
        ("neg.f32", 0x00000000, 0x80000000, 0x80000000, 0x00000000),
    ],
)
def test_a_card_may_differ_only_as_far_as_the_isa_allows(opcode, source, expected, near, far):
    ours, close, distant = (np.array([[result, source]], np.uint64) for result in (expected, near, far))
    assert disagreements(opcode, ours, close) == []
    assert len(disagreements(opcode, ours, distant)) == 1
