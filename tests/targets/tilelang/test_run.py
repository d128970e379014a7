"""TileLang programs under `tilefuzz run`."""

import os
import re
import sys

import pytest

from tests.programs import run_in, run_text, write_program
from tests.targets.checks import example, exported
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case

pytestmark = pytest.mark.tilelang

PYTHON = os.environ.get("TILEFUZZ_TILELANG_PYTHON", sys.executable)
SHIFT = """
import torch, tilelang, tilelang.language as T

def shift(threads=32):
    @T.prim_func
    def main(A: T.Tensor((64,), "float32"), B: T.Tensor((64,), "float32")):
        with T.Kernel(1, threads=threads):
            for i in T.Parallel(64):
                B[i] = A[i] + 1
    return main

x = torch.arange(64.0, device="cuda")
"""


@pytest.fixture
def run(tmp_path):
    return lambda *parts, **how: run_text(PYTHON, tmp_path, *parts, **how)


def test_each_way_to_compile_runs_its_own_kernel_and_leaves_the_cache_alone(run, tmp_path, monkeypatch):
    text = """
    @tilelang.jit
    def main(A):
        n = T.const("n")
        A: T.Tensor[[n], T.float32]
        B = T.empty([n], T.float32)
        with T.Kernel(1, threads=32):
            for i in T.Parallel(n):
                B[i] = A[i] * 2
        return B

    tilelang.enable_cache()
    in_place, out = tilelang.compile(shift(), execution_backend="cython"), torch.empty_like(x)
    doubled = main(x)
    in_place(x, out)
    print(doubled[5].item(), out[5].item(), tilelang.jit(out_idx=[1])(shift)()(out)[5].item())
    """
    monkeypatch.setenv("TILELANG_CACHE_DIR", str(tmp_path / "cache"))
    assert run(SHIFT, text).stdout.endswith("10.0 6.0 7.0\n")
    assert not [path for path in tmp_path.glob("cache/**/*") if path.is_file()]


def test_a_pointer_may_be_passed_as_a_number(run):
    text = """
    @T.prim_func
    def main(pointer: T.ptr, n: T.int32):
        A = T.make_tensor(pointer, (n,), "float32")
        with T.Kernel(1, threads=1):
            A[n - 1] = -1

    tilelang.compile(main, execution_backend="cython")(x.data_ptr(), 3)
    print(x[:4].tolist())
    """
    assert run(SHIFT, text).stdout.endswith("[0.0, 1.0, -1.0, 3.0]\n")


def test_an_empty_grid_is_refused_and_is_no_fault_of_the_kernel(run):
    text = """
    n = T.dynamic("n")

    @T.prim_func
    def main(A: T.Tensor((n,), "float32")):
        with T.Kernel(n, threads=1) as block:
            A[block] = 1

    try:
        tilelang.compile(main)(x[:0])
    except RuntimeError as error:
        print(error)
    """
    assert run(SHIFT, text).stdout.endswith("on the grid (0, 1, 1)\n")


def test_the_host_code_computes_grids_allocates_and_checks_the_arguments(run):
    text = """
    n = T.dynamic("n")

    @T.prim_func
    def main(A: T.Tensor((n,), "float32"), scale: T.float32, B: T.Tensor((n,), "float32")):
        W = T.alloc_global((n,), "float32")
        with T.Kernel(T.ceildiv(n, 32), threads=32) as block:
            for i in T.Parallel(32):
                W[block * 32 + i] = A[block * 32 + i] * scale
        with T.Kernel(n, threads=1) as block:
            B[block] = W[n - 1 - block]

    kernel = tilelang.compile(main, out_idx=[2])
    print([torch.equal(kernel(part, 0.5), part.flip(0) / 2) for part in (x[:7], x[4:54])])
    try:
        kernel(x.half(), 0.5)
    except RuntimeError as error:
        print("dtype" in str(error))
    """
    done = run(SHIFT, text)
    assert done.stdout.endswith("[True, True]\nTrue\n")
    assert done.summary == "4 launches: 4 pass"


@pytest.mark.parametrize(("arch", "copy"), [("sm_80", "cp_async"), ("sm_90", "tma_load")])
def test_a_pipelined_product_is_exact(run, arch, copy):
    text = f"""
    import torch, tilelang, tilelang.language as T

    @T.prim_func
    def main(
        A: T.Tensor((128, 96), "float16"), B: T.Tensor((96, 64), "float16"), C: T.Tensor((128, 64), "float32")
    ):
        with T.Kernel(2, threads=128) as row:
            a, b = T.alloc_shared((64, 32), "float16"), T.alloc_shared((32, 64), "float16")
            c = T.alloc_fragment((64, 64), "float32")
            T.clear(c)
            for k in T.Pipelined(3, num_stages=2):
                T.copy(A[row * 64, k * 32], a)
                T.copy(B[k * 32, 0], b)
                T.gemm(a, b, c)
            T.copy(c, C[row * 64, 0])

    a, b = (torch.randint(-4, 5, shape).half().cuda() for shape in ((128, 96), (96, 64)))
    kernel = tilelang.compile(main, out_idx=[2])
    print("{copy}" in kernel.get_kernel_source(), torch.equal(kernel(a, b), a.float() @ b.float()))
    """
    assert run(text, arch=arch).stdout.endswith("True True\n")


def test_a_fault_names_the_argument_and_the_line_of_python(run):
    text = """
    @T.prim_func
    def main(Out: T.Tensor((64,), "float32"), start: T.int32):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(32):
                Out[start + i] = 1

    tilelang.compile(main, pass_configs={"tl.disable_safe_memory_legalize": True})(x, 33)
    """
    errors = run(SHIFT, text, status=1).stderr
    assert re.search("tilefuzz: out-of-bounds in main_kernel: thread 31 .*global Out.*element 64", errors)
    assert "KernelError: out-of-bounds" in errors
    assert re.search(r"program.py:\d+: for i in T.Parallel", errors)


def test_a_kernel_may_use_what_only_nvcc_declares(run):
    text = """
    @T.prim_func
    def main(A: T.Tensor((32,), "int32")):
        with T.Kernel(1, threads=32):
            T.pdl_sync()
            A[T.get_thread_binding()] = T.warp_reduce_bitor(A[T.get_thread_binding()])
            T.pdl_trigger()

    numbers = torch.arange(32, dtype=torch.int32, device="cuda")
    tilelang.compile(main)(numbers)
    print(numbers.unique().tolist())
    """
    assert run(SHIFT, text).stdout.endswith("[31]\n")


def test_the_profiler_and_the_autotuner_run_each_configuration_once(run):
    text = """
    tuned = tilelang.autotune(configs=[{"threads": 32}, {"threads": 64}])(tilelang.jit(out_idx=[1])(shift))()
    print(tuned.get_profiler().do_bench() > 0)
    """
    done = run(SHIFT, text)
    assert done.stdout.endswith("True\n")
    assert done.summary == "3 launches: 3 pass"


def test_tests_that_require_cuda_run_if_the_card_is_new_enough(tmp_path):
    text = """
    import tilelang.testing

    @tilelang.testing.requires_cuda
    def test_any_card():
        assert torch.equal(tilelang.compile(shift(), out_idx=[1])(x), x + 1)

    @tilelang.testing.requires_cuda_compute_version_ge(8, 9)
    def test_ada():
        pass

    @tilelang.testing.requires_cuda_compute_version_ge(9, 0)
    def test_hopper():
        raise AssertionError
    """
    done = run_in(
        tmp_path, "--python", PYTHON, "--arch", "sm_89", "-m", "pytest", write_program(tmp_path, SHIFT, text)
    )
    assert "2 passed, 1 skipped" in done.stdout


def test_an_exported_script_fails_while_the_bug_exists_and_passes_without_it(target, run):
    case = example("tilelang-int-to-bf16-truncates")
    assert "Mismatched elements" in run(exported(target, case)["repro_bug.py"], status=1).stderr
    right = parse(print_case(case).replace("bf16(B[0])", "bf16(f32(B[0]))"))
    done = run(exported(target, case, shown=right)["repro_bug.py"])
    assert done.summary.endswith(" pass")


def test_a_script_for_an_error_of_nvrtc_fails_only_because_it_asks_for_nvrtc(target, run):
    script = exported(target, example("tilelang-half-infinity"))["repro_bug.py"]
    assert 'has no member "numeric_limits"' in run(script, status=1).stderr
    assert run(script.replace(', execution_backend="nvrtc"', "")).returncode == 0
