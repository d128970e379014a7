import pytest

from tilefuzz import Checker, Outcome, Settings, Verdict, parse, read_case
from tilefuzz.compiler.faults.catalog import FAULTS
from tilefuzz.harness.checking.corpus import BUILT_IN, status_of
from tilefuzz.harness.checking.worker import Identity

MIN = "def kernel(A: i32[4]):  # my comment\n    A[0] = min(A[1], 0)\n"
KNOWN = 'known = [{"target": "tvm", "versions": ">=0.25,<0.28", "verdicts": ["race"], "blame": "split"}]'
ERROR = '"verdicts": ["internal-error"], "message": "Check failed: lanes of A is 8"'


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.usefixtures("no_workers")
def test_each_planted_fault_has_a_case_that_catches_and_blames_it(fault):
    (path,) = BUILT_IN.rglob(f"{fault}.tile")
    case = read_case(path)
    with Checker(Settings(plants=(fault,))) as checker:
        outcome = checker.check(case)
        assert status_of(case, checker.identity, outcome) == "regression"
    assert outcome.blame in FAULTS[fault].stages


@pytest.mark.parametrize(
    ("target", "version", "verdict", "blame", "status"),
    [
        ("tvm", "0.27.0.post1", "race", "split", "known"),
        ("tvm", "0.26.dev3+g1234abc", "race", "split", "known"),
        ("tvm", "0.28", "race", "split", "regression"),
        ("tvm", "0.27", "race", "fuse", "regression"),
        ("tvm", "0.27", "crash", "split", "regression"),
        ("tilelang", "0.27", "race", "split", "regression"),
        ("tvm", "0.27", "pass", "", "fixed"),
        ("tvm", "0.27", "refused", "", "now refused"),
        ("tvm", "0.27", "unsupported", "", "now refused"),
        ("tvm", "0.28", "refused", "", "regression"),
        ("tvm", "0.28", "unsupported", "", "regression"),
        ("triton", "3.9", "refused", "", "regression"),
        ("triton", "3.9", "unsupported", "", "skipped"),
        ("tvm", "0.28", "over-allocation", "", "ok"),
        ("builtin", "0.1", "over-allocation", "", "regression"),
        ("tvm", "0.27", "harness-error", "", "error"),
    ],
)
def test_a_known_failure_holds_only_as_it_is_stated(target, version, verdict, blame, status):
    outcome = Outcome(Verdict(verdict), blame=blame)
    assert status_of(parse(MIN + KNOWN), Identity(target, version, "cpu"), outcome) == status


@pytest.mark.parametrize(
    ("entry", "outcome", "status"),
    [
        (ERROR, Outcome(Verdict.INTERNAL_ERROR, "Check failed: lanes of A is 12"), "known"),
        (ERROR, Outcome(Verdict.INTERNAL_ERROR, "Check failed: lanes of A is unbound"), "regression"),
        (ERROR, Outcome(Verdict.REFUSED), "fixed"),
        ('"verdicts": ["refused"]', Outcome(Verdict.REFUSED), "skipped"),
        ('"verdicts": ["refused"]', Outcome(Verdict.PASS), "fixed"),
        ('"verdicts": ["race"], "device": "emulator"', Outcome(Verdict.PASS, device="gpu"), "ok"),
        ('"verdicts": ["race"], "device": "emulator"', Outcome(Verdict.PASS, device="emulator"), "fixed"),
        ('"verdicts": ["race"], "device": "emulator"', Outcome(Verdict.WRONG_VALUE, device="gpu"), "known"),
        ('"verdicts": ["race"], "device": "gpu"', Outcome(Verdict.WRONG_VALUE, device="gpu"), "regression"),
        ('"verdicts": ["race"], "blame": "codegen"', Outcome(Verdict.RACE, blame="nvrtc"), "known"),
        ('"verdicts": ["race"], "blame": "nvrtc"', Outcome(Verdict.RACE, blame="codegen"), "regression"),
    ],
)
def test_an_entry_may_hold_words_a_refusal_or_a_device(entry, outcome, status):
    case = parse(MIN + f'known = [{{"target": "tvm", {entry}}}]')
    assert status_of(case, Identity("tvm", "1", "cpu"), outcome) == status


def test_an_option_that_overrides_the_cases_own_proves_no_fix():
    case = parse(MIN + KNOWN + '\noptions = {"tvm": {"backend": "cuda"}}')
    identity, passed = Identity("tvm", "0.27", "cpu"), Outcome(Verdict.PASS)
    assert [status_of(case, identity, passed, {"backend": b}) for b in ("cuda", "llvm")] == ["fixed", "ok"]


def test_cases_are_found_through_links_and_in_any_letter_case(in_process, write_case, tmp_path):
    write_case(MIN, "corpus/X.TILE")
    write_case(MIN, "elsewhere/y.tile")
    (tmp_path / "corpus/linked").symlink_to("../elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to("../corpus")
    for command in ("replay", "check"):
        found = [line["case"] for line in in_process(command, "corpus", "--json").json]
        assert found == ["corpus/X.TILE", "corpus/linked/y.tile"]
