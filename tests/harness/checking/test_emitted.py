from tilefuzz import parse
from tilefuzz.harness.checking.emitted import kinds_in
from tilefuzz.targets.target import Result, Stage

CUDA = (
    "void main_kernel_case3(int* A) { tl::AllReduce<tl::SumOp, 32>::run(A[0]); if (A[1] < 2) __syncwarp(); }"
)
PTX = """
    .reg .b32 %r<4>;
$L__BB_1:
    @!%p1 st.shared::cta.v2.b32 [%r1], {%r2, %r3};
    { .reg .pred p; setp.ne.b32 p, %r1, 0; }
"""


def test_the_kinds_in_cuda_and_ptx_are_its_calls_and_instructions():
    kinds = kinds_in(Result(emitted={"cuda": CUDA, "ptx": PTX}))
    assert kinds == ("__syncwarp", "setp.ne.b32", "st.shared::cta.v2.b32", "tl::AllReduce")


def test_without_code_the_kinds_are_those_of_the_last_stage():
    kernel = parse("def kernel(A: i32[2], B: f32[2]): B[0] = f32(A[0] // 3)").kernel
    assert {"// i32", "i32 to f32", "Store"} <= set(kinds_in(Result(last_stage=Stage("last", kernel))))
