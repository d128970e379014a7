"""These hold for TVM 0.27.0.post1, which the `tvm` tox environment pins."""

import pytest

from tests.targets.checks import check, example, exported, run
from tests.targets.scalar_cases import CONTROL, WARPS, case_of, functions_on
from tilefuzz.targets.tvm.profile import BACK_ENDS, PROFILE
from tilefuzz.targets.tvm.target import TvmTarget

pytestmark = pytest.mark.tvm

# The corpus has a case for each cause.
BROKEN = {
    ("f64", "llvm"): ("exp10",),
    ("f16", "cuda"): ("fmod", "sinh", "cosh"),
    ("bf16", "cuda"): ("fmod", "sinh", "cosh"),
}


def verdict(tvm, text, **options):
    outcome = check(tvm, case_of(text, "tvm", **options))
    return f"{outcome.verdict} {outcome.blame} {outcome.message}".strip()


@pytest.mark.parametrize("backend", BACK_ENDS)
@pytest.mark.parametrize("name", CONTROL)
def test_control_flow_and_wide_types_are_right(tvm, name, backend):
    assert verdict(tvm, CONTROL[name], backend=backend) == "pass"


@pytest.mark.parametrize("backend", BACK_ENDS)
@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64", "u32", "i64"])
def test_each_function_that_a_back_end_has_is_right(tvm, dtype, backend):
    kernel = functions_on(dtype, PROFILE, BACK_ENDS[backend], without=BROKEN.get((dtype, backend), ()))
    assert verdict(tvm, kernel, backend=backend) == "pass"


def test_a_function_that_one_back_end_lacks_is_drawn_for_the_other(tvm):
    text = "def kernel(A: f32[2]):\n    A[0] = fmod(A[0], A[1])\n"
    assert set(TvmTarget.options_for(case_of(text, "tvm"))["backend"]) == {"cuda"}
    assert verdict(tvm, text, backend="llvm").startswith("unsupported")


def test_a_jump_of_a_serial_loop_is_written_as_one(tvm):
    assert "break" in tvm.source(case_of(CONTROL["jumps"], "tvm"))


@pytest.mark.parametrize(("macros", "definition"), [(False, "private=True"), (True, "@T.inline")])
def test_a_call_is_a_function_or_a_macro(tvm, macros, definition):
    assert tvm.source(case_of(CONTROL["calls"], "tvm", macros=macros)).count(definition) == 2
    assert verdict(tvm, CONTROL["calls"], macros=macros) == "pass"


def test_the_functions_of_two_cases_share_a_translation_unit(tvm):
    cases = [case_of(CONTROL["calls"].replace("2 *", f"{n} *"), "tvm", backend="cuda") for n in (2, 3)]
    results = tvm.run(cases)
    assert [each.observations[0].buffers["B"][3] for each in results] == [12, 18]


def test_a_packed_parameter_takes_cuda_and_has_two_elements_in_a_byte(tvm):
    kernel = """
        def kernel(A: e2m1[5], B: f32[5]):
            for i in range(5):
                B[i] = f32(A[i])

        inputs = {"A": [1, -6, 1.5, 3, 4]}
        """
    assert verdict(tvm, kernel, backend="llvm") == "pass"


def test_warp_operations_take_cuda(tvm):
    assert verdict(tvm, WARPS, backend="llvm") == "pass"


@pytest.mark.parametrize("backend", BACK_ENDS)
@pytest.mark.parametrize(("symbolic", "text"), [("shapes", "[extent4, extent4]"), ("strides", "A_stride0")])
def test_shapes_and_strides_may_come_at_run_time(tvm, symbolic, text, backend):
    kernel = CONTROL["jumps in loops that are not serial"]
    assert text in tvm.source(case_of(kernel, "tvm", symbolic=symbolic))
    assert verdict(tvm, kernel, symbolic=symbolic, backend=backend) == "pass"


def test_a_stride_that_the_host_widens_for_two_kernels_is_passed_in_64_bits(tvm):
    kernel = """
    def kernel(A: f32[2, 9], B: f32[2], C: f32[2]):
        for i in parallel(i64(2)):
            B[i] = A[i, 8]
        for j in parallel(i64(2)):
            C[j] = A[j, 7] + B[1 - j]
    """
    assert verdict(tvm, kernel, symbolic="strides", backend="cuda") == "pass"


def test_an_exported_script_runs_a_kernel_with_calls_and_run_time_strides(tvm, tvm_python, tmp_path):
    failing = case_of("def kernel(A: u8[2]):\n    A[0] = -A[1] if A[1] == 0 else 1\n", "tvm")
    shown = case_of(CONTROL["calls"], "tvm", symbolic="strides")
    files = exported(tvm, failing, shown)
    assert "callee0" in files["repro_bug.py"]
    assert run(tvm_python, tmp_path, files).returncode == 0


SCALED = """
    def kernel(A: i32[10], B: i32[10]):
        for i in range(10):
            with block("b"):
                v = spatial(10, i)
                B[v] = A[v] * 2

    def schedule():
        outer, inner = split(i, 4)
        cache = cache_read("b", A, "local")
        compute_at(cache, outer)
    """


def test_a_schedule_works_on_a_loop_over_a_run_time_extent(tvm):
    source = tvm.source(case_of(SCALED, "tvm", symbolic="shapes"))
    assert "T.serial(extent10)" in source
    assert "T.axis.spatial(extent10, i)" in source
    assert verdict(tvm, SCALED, symbolic="shapes") == "pass"


@pytest.mark.parametrize(("step", "backend"), [("    unroll(inner)\n", "llvm"), ("", "cuda")])
def test_extents_stay_constant_for_a_schedule_that_needs_that(tvm, step, backend):
    assert "extent10" not in tvm.source(case_of(SCALED + step, "tvm", symbolic="shapes", backend=backend))


def test_an_exported_script_packs_four_bit_floats_as_the_kernel_reads_them(tvm, tvm_python, tmp_path):
    # There is no GPU, so the CPU's memory stands in for its own, and a function for the kernel.
    stand_ins = """
import numpy as np, tvm
tvm.cuda = tvm.cpu
def kernel(A, B):
    memory = A._create_view((1,), "uint8")
    assert (A.dtype, memory.numpy()[0]) == ("float4_e2m1fn", 0x54)
    memory.copyfrom(np.array([0x64], "uint8"))
tvm.tirx.build = lambda *_, **__: {"main": kernel}
"""
    script = exported(tvm, example("tvm-e2m1-store-takes-byte"))["repro_bug.py"]
    assert run(tvm_python, tmp_path, {"repro_bug.py": stand_ins + script}).stderr == ""


def test_wrong_code_with_a_packed_parameter_gets_its_blame(tvm):
    kernel = """
        def kernel(A: e2m1[4], B: f32[2]):
            R = alloc(e2m1[2], "local")
            for i in range(2):
                R[i] = A[i]
            for j in range(2):
                B[j] = f32(R[j])

        inputs = {"A": [1, 2, 3, 4]}
        """
    assert verdict(tvm, kernel).startswith("wrong-value codegen")


def test_on_cuda_a_loop_over_a_temporary_keeps_its_constant(tvm):
    kernel = """
        def kernel(A: i32[5], B: i32[5]):
            R = alloc(i32[5], "local")
            for i in range(5):
                R[i] = A[i]
            for j in range(5):
                B[j] = A[j]
            A[0] = R[4]
        """
    source = tvm.source(case_of(kernel, "tvm", symbolic="shapes", backend="cuda"))
    assert "i in T.serial(5)" in source
    assert "j in T.serial(extent5)" in source
    assert verdict(tvm, kernel, symbolic="shapes", backend="cuda") == "pass"


def test_threads_do_not_store_into_one_byte(tvm):
    kernel = "def kernel(A: e2m1[4]):\n    for i in parallel(4):\n        A[i] = 1.0\n"
    assert "threadIdx" not in tvm.source(case_of(kernel, "tvm"))


def test_a_launch_runs_though_its_host_multiplies_extents(tvm):
    kernel = """
        def kernel(A: i32[3, 5], B: i32[3, 5]):
            for i in threads(3):
                for j in range(5):
                    B[i, j] = A[i, j] + A[2, j]
        """
    case = case_of(kernel, "tvm", symbolic="shapes", backend="cuda")
    assert "= extent3 * extent5" in next(s.text for s in tvm.stages(case) if s.name == "SplitHostDevice")
    assert check(tvm, case).verdict == "pass"
