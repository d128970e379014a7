"""TVM's CUDA is compiled as TVM itself compiles it."""

import re
import subprocess
from contextlib import closing

import pytest

from tests.targets.checks import check
from tilefuzz.ir.parser import parse
from tilefuzz.targets.tvm.cuda import FLAGS, compiler_for


def test_the_ptx_is_for_the_given_architecture_and_flushes_subnormals():
    # It needs -default-device for the helper, and --device-int128 for its type.
    source = """
        float twice(float x) { return x * (float)(__int128)3; }
        extern "C" __global__ void k(float* a) { a[0] = twice(a[0]); }
    """
    with closing(compiler_for("sm_90a")) as nvrtc:
        (module,) = nvrtc.compile([source])
    assert ".target sm_90a" in module.ptx
    assert "mul.ftz.f32" in module.ptx


@pytest.mark.tvm
def test_the_flags_are_those_that_tvm_gives_nvrtc(tvm_python):
    show = "import inspect, tvm.support.nvcc as n; print(inspect.getsource(n._compile_cuda_nvrtc))"
    source = subprocess.check_output([tvm_python, "-c", show], text=True)
    # The others define macros for the headers, or apply to NVSHMEM alone.
    assert set(re.findall(r'b"(-[-a-z][-\w]+)"', source)) - {"-rdc"} == set(FLAGS)


@pytest.mark.tvm
def test_hopper_gets_its_specific_architecture(tvm):
    case = parse("def kernel(A: i32[1]):\n    A[0] = 1\noptions = {'tvm': {'backend': 'cuda'}}")
    assert tvm.backend(case) == {"kind": "cuda", "arch": "sm_90a"}
    assert tvm.nvrtc.arch == "sm_90a"


@pytest.mark.tvm
@pytest.mark.parametrize(
    ("backend", "value", "verdict"),
    [("llvm", 2.0**-130, "pass"), ("cuda", 2.0**-130, "unsupported"), ("cuda", 2.0**-126, "pass")],
)
def test_a_subnormal_that_cuda_flushes_is_no_finding(tvm, backend, value, verdict):
    case = parse(
        f"def kernel(A: f32[1], B: bool[1]):\n    B[0] = bool(A[0])\ninputs = {{'A': [{value}]}}\n"
        f"options = {{'tvm': {{'backend': '{backend}'}}}}"
    )
    assert check(tvm, case).verdict == verdict
