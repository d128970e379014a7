import pytest

from tests.targets.checks import check, example, exported, run
from tests.targets.scalar_cases import CONTROL, WARPS, case_of, functions_on
from tilefuzz.targets.flydsl.profile import PROFILE
from tilefuzz.targets.flydsl.style import DRAWN

pytestmark = pytest.mark.flydsl

STAGED = """
    def kernel(A: i32[6, 8], B: i32[6, 8], C: i32[8, 6]):
        S = alloc(i32[6, 8], "shared")
        for t in threads(6):
            copy(view(A, t * 8, ((2, 2), 2), ((1, 2), 4)), view(S, t * 8, ((2, 2), 2), ((1, 2), 4)))
        for u in threads(4):
            tiled_copy(view(S, 0, (6, 8), (8, 1)), view(B, 0, (6, 8), (8, 1)), u, atom=2,
                       threads=layout((2, 2), (2, 1)), values=layout((1, 2), (2, 1)))
            for i in range(6):
                C[u, i] = S[i, u]
    """


def verdict(flydsl, text, **options):
    outcome = check(flydsl, case_of(text, "flydsl", **options))
    return f"{outcome.verdict} {outcome.blame} {outcome.message}".strip()


@pytest.mark.parametrize("name", CONTROL)
def test_control_flow_and_wide_types_are_right(flydsl, name):
    assert verdict(flydsl, CONTROL[name], wrap_bytes=True, bitwise=True) == "pass"


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64", "u32", "i64"])
def test_each_function_that_flydsl_has_is_right(flydsl, dtype):
    # The corpus has the failure of `isinf`.
    assert verdict(flydsl, functions_on(dtype, PROFILE, without=["isinf"]), wrap_bytes=True) == "pass"


@pytest.mark.parametrize("in_registers", [False, True])
def test_a_mutable_scalar_is_a_variable_or_a_tensor(flydsl, in_registers):
    source = flydsl.source(case_of(CONTROL["while"], "flydsl", register_scalars=in_registers))
    assert ("make_rmem_tensor" in source) is in_registers
    assert verdict(flydsl, CONTROL["while"], register_scalars=in_registers) == "pass"


@pytest.mark.parametrize("swizzle", sorted(set(DRAWN["swizzle"]) - {"none"}))
def test_a_swizzled_layout_agrees_with_the_formula(flydsl, swizzle):
    options = {"swizzle.S": swizzle, "swizzle_by_hand": True}
    assert "make_composed_layout" in flydsl.source(case_of(STAGED, "flydsl", **options))
    assert verdict(flydsl, STAGED, **options) == "pass"


def test_shuffles_votes_and_reductions_work_on_each_half_of_a_wave(flydsl):
    assert verdict(flydsl, WARPS) == "pass"


@pytest.mark.parametrize("dtype", ["f32", "f16", "f64", "i16", "u64"])
def test_values_of_each_width_cross_lanes_in_a_wave_that_is_half_full(flydsl, dtype):
    kernel = f"""
        def kernel(B: {dtype}[96, 4]):
            for t in threads(96):
                a = warp_sum({dtype}(t % 7))
                b = shuffle_up({dtype}(t), 3, width=8)
                c = warp_all(t != 40)
                d = warp_or(1 << t % 32 // 2)
                B[t, 0] = a
                B[t, 1] = b
                B[t, 2] = {dtype}(c)
                B[t, 3] = {dtype}(d >> 8)
        """
    assert verdict(flydsl, kernel) == "pass"


@pytest.mark.parametrize(
    ("statement", "name"), [("y = match_any(t)", "match_any"), ("y = multiply_high(t, t)", "multiply_high")]
)
def test_an_operation_that_flydsl_lacks_is_unsupported(flydsl, statement, name):
    kernel = f"def kernel(A: i64[32]):\n  for t in threads(32):\n    {statement}\n    A[t] = i64(y)\n"
    assert verdict(flydsl, kernel).endswith(f"FlyDSL has no {name}")


@pytest.mark.parametrize("short_strides", [False, True])
def test_layouts_may_come_at_run_time(flydsl, short_strides):
    options = {"dynamic_layouts": True, "short_strides": short_strides}
    stages = flydsl.stages(case_of(STAGED, "flydsl", **options))
    assert "(?,?):(?" in next(stages).text
    assert verdict(flydsl, STAGED, **options) == "pass"


def test_an_exported_script_runs_warp_operations_on_dynamic_layouts(flydsl, flydsl_python, tmp_path):
    shown = case_of(WARPS, "flydsl", dynamic_layouts=True)
    files = exported(flydsl, example("flydsl-unsigned-byte"), shown)
    assert run(flydsl_python, tmp_path, files).returncode == 0
