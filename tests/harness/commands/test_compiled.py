"""A kernel that nothing here can run is shown as `compiled`, and never as passing."""

import json
from dataclasses import replace

import pytest

from tilefuzz import parse, read_case
from tilefuzz.harness.checking.judge import judge
from tilefuzz.ir.outcomes import NOWHERE
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.builtin import BuiltinTarget
from tilefuzz.targets.target import Result, Stage

CASE = "def kernel(A: i32[4]):\n    A[0] = {}\n"


@pytest.fixture
def only_compiles(monkeypatch, build):
    def change(is_chosen=lambda case: True):
        build("1.0")
        runs = BuiltinTarget.run

        def run(target, cases, **how):
            return [Result(device=NOWHERE) if is_chosen(case) else runs(target, [case])[0] for case in cases]

        monkeypatch.setattr(BuiltinTarget, "run", run)

    return change


@pytest.mark.parametrize(("stored", "verdict"), [(7, "compiled"), (8, "wrong-value")])
def test_the_last_stage_is_still_judged(stored, verdict):
    stage = Stage("last", replace(parse(CASE.format(stored)).kernel, level="lowered"))
    assert judge(expect(parse(CASE.format(7))), Result(device=NOWHERE, last_stage=stage)).verdict == verdict


def test_a_back_end_that_only_compiles_fails_no_command(in_process, only_compiles, write_case):
    only_compiles()
    case = write_case(CASE.format(7) + 'targets = ["builtin"]\n')
    assert ": compiled: nothing here can run" in in_process("check", case).stdout
    assert "1 compiled" in in_process("replay", case).stdout
    summary = json.loads(in_process("fuzz", "--cases", "4", "--family", "wraparound", "--json").stdout)
    assert (summary["checked"], summary["verdicts"]) == (0, {"compiled": 4})


def test_a_case_that_used_to_run_must_still_run(in_process, only_compiles, write_case):
    only_compiles(lambda case: case.doc == "chosen")
    case = write_case('"chosen"\n' + CASE.format(7))
    in_process("replay", case)
    case.write_text(case.read_text() + 'targets = ["builtin"]\n')
    assert read_case(case).targets == ("builtin",)
    assert "regression" in in_process("replay", case, status=1).stdout
