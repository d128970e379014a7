"""TVM's exported CUDA scripts under `tilefuzz run`."""

import pytest

from tests.programs import run_text
from tests.targets.checks import example, exported
from tilefuzz.ir.parser import parse

pytestmark = pytest.mark.tvm

# It becomes two kernels, with a buffer between them that the host code allocates.
RIGHT = """
def kernel(A: i32[8], B: i32[8], n: i32):
    W = alloc(i32[8], "global")
    for i in threads(8):
        W[i] = A[i] + n
    for j in threads(8):
        B[j] = W[7 - j]
inputs = {"n": 3}
options = {"tvm": {"backend": "cuda"}}
"""


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("tvm-unaligned-vector-store", "tilefuzz: misaligned in main_kernel"),
        ("tvm-eight-bytes-to-fp8-keep-bits", "Mismatched elements"),
    ],
)
def test_a_script_fails_while_the_bug_exists(tvm, tvm_python, tmp_path, name, complaint):
    script = exported(tvm, example(name))["repro_bug.py"]
    errors = run_text(tvm_python, tmp_path, script, status=1).stderr
    assert complaint in errors, errors


def test_a_script_passes_without_the_bug(tvm, tvm_python, tmp_path):
    script = exported(tvm, example("tvm-unaligned-vector-store"), shown=parse(RIGHT))["repro_bug.py"]
    done = run_text(tvm_python, tmp_path, script)
    assert done.summary.endswith(" pass")
