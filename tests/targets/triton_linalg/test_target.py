"""These hold for the tool of triton-ascend 3.2.0, which the `triton-linalg` tox environment pins."""

import os
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from tests.targets.checks import check, exported, run
from tilefuzz.ir.case import CaseError
from tilefuzz.ir.parser import parse
from tilefuzz.targets.target import Settings, UsageError
from tilefuzz.targets.triton_linalg.target import TritonLinalgTarget

pytestmark = pytest.mark.triton_linalg

PYTHON = os.environ.get("TILEFUZZ_TRITON_PYTHON", sys.executable)
TOOL = os.environ.get("TILEFUZZ_TRITON_LINALG_TOOL", "triton-adapter-opt")
WRAP = parse("""
def kernel(A: i32[8], B: i32[8]):
    for i in parallel(8):
        B[i] = A[(i + 2) % 4]
inputs = {"A": range(8)}""")
CRASH = parse("""
def kernel(A: i32[8], B: i32[8]):
    for i in parallel(8):
        if i % 3 == 0:
            B[i] = A[i]
options = {"triton-linalg": {"other": False}}""")
COPY = parse("def kernel(A: i32[2], B: i32[2]):\n    B[1] = A[1]")
# What triton-shared's tool would make of COPY: unranked memrefs, and no workspaces.
UNRANKED = """
func.func @kernel(%a: memref<*xi32>, %b: memref<*xi32>, \
%0: i32, %1: i32, %2: i32, %3: i32, %4: i32, %5: i32) {{
  %one = arith.constant 1 : index
  %at = arith.constant {index} : index
  %A = memref.reinterpret_cast %a to offset: [0], sizes: [2], strides: [1] : memref<*xi32> to memref<2xi32>
  %B = memref.reinterpret_cast %b to offset: [0], sizes: [2], strides: [1] : memref<*xi32> to memref<2xi32>
  %T = memref.alloc() : memref<2xi32>
  %x = memref.load %{source}[%one] : memref<2xi32>
  memref.store %x, %{target}[%at] : memref<2xi32>
  return
}}"""


def opened(tool=TOOL, **options):
    return closing(TritonLinalgTarget(Settings("triton-linalg", PYTHON, options={"tool": tool, **options})))


@pytest.fixture(scope="module")
def ascend():
    with opened() as target:
        yield target


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """Checks COPY with a tool that runs this shell code on a kernel."""
    folder = tmp_path_factory.mktemp("tool")
    (tool := folder / "triton-shared-opt").write_text(
        f"#!/bin/sh\ngrep -q kernel || exec echo 'module {{}}'\n. '{folder}/body'\n"
    )
    tool.chmod(0o755)
    began = "printf '// -----// IR Dump Before Convert (convert) //----- //\\nmodule {\\n}\\n' >&2"

    def checked(code, dumps=True, case=COPY, action=check):
        (folder / "body").write_text(f"{began if dumps else ''}\n{code}\n")
        with opened(str(tool)) as target:
            return action(target, case)

    return checked


def with_options(case, **options):
    return replace(case, options={"triton-linalg": options})


def test_the_version_is_the_tools(ascend):
    assert ascend.version == "3.2.0+triton.ascend"


def test_the_usual_passes_get_a_wraparound_right_and_linearize_does_not(ascend):
    assert check(ascend, WRAP).verdict == "pass"
    outcome = check(ascend, with_options(WRAP, passes="--triton-linearize ..."))
    assert (outcome.verdict, outcome.blame, outcome.seen_by) == ("wrong-value", "triton-linearize", ("cpu",))
    assert [difference.actual for difference in outcome.differences] == [4, 5, 4, 5]


def test_programs_workspaces_reductions_and_scalars_carry_over(ascend):
    case = parse("""
def kernel(A: f16[6, 5], B: f32[6], x: f32, n: i64, on: bool):
    for i in parallel(6):
        R = alloc(f32[2])
        R[1] = x if on else f32(n)
        for k in range(5):
            R[1] += f32(A[i, k])
        B[i] = R[1]
inputs = [{"x": 0.5, "n": 1, "on": True}, {"x": 0, "n": 16, "on": False}]""")
    assert str(check(ascend, with_options(case, block=4))) == "pass"


def test_a_reduction_that_the_back_end_would_start_is_not_judged(ascend):
    case = parse("def kernel(A: i32[2, 4], B: i32[2]):\n    B[:] = argmin(A[:, :], axis=1)")
    assert check(ascend, case).verdict == "pass"
    outcome = check(ascend, with_options(case, reduce="own"))
    assert (outcome.verdict, "reduce_mode" in outcome.message) == ("unsupported", True)


def test_tiles_carry_over_on_a_grid_of_two_axes(ascend):
    case = parse("""
def kernel(A: f16[8, 24], B: f16[24, 8], C: f32[8, 8], Top: f32[2, 2]):
    for m in grid(2):
        for n in grid(2):
            acc = alloc(f32[4, 4], "tile")
            acc[:, :] = 0.0
            for k in range(0, 24, 16):
                a = load(A[m * 4 : m * 4 + 4, k : k + 16])
                acc[:, :] = dot(a, load(B[k : k + 16, n * 4 : n * 4 + 4]), acc[:, :])
            C[m * 4 : m * 4 + 4, n * 4 : n * 4 + 4] = transpose(acc[:, :])
            Top[m, n] = amax(acc[:, :])
inputs = {"A": cycle([1, -2, 3, 0, 5]), "B": cycle([2, 1, -1])}""")
    outcome = check(ascend, case)
    assert str(outcome) == "pass"
    assert "triton-to-linalg" in outcome.changed_by
    assert "triton-to-hivm" in set(outcome.watched) - set(outcome.changed_by)


def test_an_abort_names_its_pass(ascend):
    outcome = check(ascend, CRASH)
    assert (outcome.verdict, outcome.blame) == ("internal-error", "discrete-mask-access-conversion")
    assert "Unsupported type for constant creation" in outcome.message


def test_stages_are_the_passes_that_change_the_program(ascend):
    assert [stage.name for stage in ascend.stages(COPY)] == ["ttir", "triton-to-linalg"]


def test_a_case_file_cannot_start_a_program(ascend, tmp_path):
    (trap := tmp_path / "trap").write_text(f"#!/bin/sh\ntouch '{tmp_path}/started'\n")
    trap.chmod(0o755)
    assert check(ascend, with_options(COPY, **{"tool": str(trap), "mlir-opt": str(trap)})).verdict == "pass"
    assert not (tmp_path / "started").exists()
    with pytest.raises(CaseError, match="passes are written"):
        check(ascend, with_options(COPY, passes=f"--load-pass-plugin={trap}"))


def test_an_unknown_pass_is_an_error_in_the_settings_and_unsupported_in_a_case(ascend):
    with pytest.raises(UsageError, match="no-such-pass"):
        opened(passes="--no-such-pass")
    assert check(ascend, with_options(COPY, passes="--no-such-pass")).verdict == "unsupported"


@pytest.mark.parametrize(
    ("source", "target", "index", "outcome"),
    [
        ("A", "B", 1, "pass"),
        ("T", "B", 1, "wrong-value in convert: B.flat[1]"),
        ("A", "B", 2, "out-of-bounds in convert: a write outside B"),
        ("A", "T", -1, "out-of-bounds in convert: a write outside a temporary"),
        ("A", "B", 100_000, "out-of-bounds in convert: an access far from any buffer"),
    ],
)
def test_what_a_tool_makes_runs_between_guard_zones(stand_in, source, target, index, outcome):
    linalg = UNRANKED.format(source=source, target=target, index=index)
    assert str(stand_in(f"echo '{linalg}'")).startswith(outcome)


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("echo 'x:1:2: error: this is not supported' >&2; exit 1", "refused"),
        ("echo 'x:1:2: error: failed to legalize' >&2; exit 1", "internal-error"),
        ("echo 'x:1:2: error: failed to legalize an unsupported op' >&2; exit 1", "internal-error"),
        ("echo 'LLVM ERROR: this is not supported' >&2; exit 1", "internal-error"),
        ("kill -SEGV $$", "crash"),
        ("echo 'func.func @kernel() { own.dialect }'", "unsupported"),
        ("test $# -gt 0 && echo 'func.func @kernel() { own.dialect }'", "unsupported"),
        ("test $# -gt 0 && echo 'func.func @kernel() { return {a = #own.mode<b>} }'", "unsupported"),
    ],
)
def test_failures_of_the_tool_are_findings_and_those_of_mlir_are_not(stand_in, code, verdict):
    assert stand_in(code).verdict == verdict


ILL_TYPED = "func.func @kernel(%a: i32) { return %a : i32 }"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("echo 'tt.func @kernel() {}'", "the result still has tt.func"),
        ("echo 'module {}'", "the result has no kernel"),
        (f"echo '{ILL_TYPED}'", "MLIR's verifier rejects the result: 'func.return' op"),
        ("test $# -gt 0 && echo 'func.func @kernel() {'", "neither MLIR nor the tool can read the result"),
    ],
)
def test_a_broken_result_is_a_finding_and_fails_the_exported_script(stand_in, tmp_path, code, message):
    outcome = stand_in(code)
    assert (outcome.verdict, outcome.blame) == ("internal-error", "triton-to-linalg-experimental")
    assert outcome.message.startswith(message)
    assert message in run(PYTHON, tmp_path, stand_in(code, action=exported)).stderr


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("kill -SEGV $$", "crash"),
        ("test $# -eq 0", "internal-error"),
        ("echo 'x:1:2: error: expected type' >&2; exit 1", "unsupported"),
    ],
)
def test_a_failure_before_any_dump_is_a_finding_unless_the_tool_cannot_read_the_ttir(stand_in, code, verdict):
    assert stand_in(code, dumps=False).verdict == verdict


def test_a_type_that_the_cpu_lacks_still_reaches_the_tool(ascend, stand_in):
    case = parse("def kernel(A: bf16[2]):\n    A[0] = A[1]")
    assert check(ascend, case).verdict == "unsupported"
    assert stand_in("kill -SEGV $$", case=case).verdict == "crash"


def run_exported(target, folder, case, shown):
    files = exported(target, case, shown)
    assert "tilefuzz" not in files["repro_bug.py"]
    assert "3.2.0+triton.ascend" in files["issue_bug.md"]
    return run(PYTHON, folder, files)


@pytest.mark.parametrize(
    ("failing", "complaint", "cured"),
    [
        (with_options(WRAP, passes="--triton-linearize ..."), "Mismatched elements: 4 / 8", WRAP),
        (CRASH, "SIGABRT", with_options(CRASH, other=True)),
    ],
)
def test_the_script_fails_only_while_the_bug_exists(ascend, tmp_path, failing, complaint, cured):
    assert complaint in run_exported(ascend, tmp_path, failing, failing).stderr
    assert run_exported(ascend, tmp_path, failing, cured).returncode == 0
