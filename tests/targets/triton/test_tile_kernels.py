"""Tile kernels on Triton 3.9.0, which the `triton` tox environment pins."""

from dataclasses import replace

import pytest

from tests.programs import run_text
from tests.targets.checks import check, exported, run
from tilefuzz.harness.checking.judge import judge
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.expected import expect

pytestmark = pytest.mark.triton

PRODUCT = """
def kernel(A: f16[100, 72], B: f16[72, 32], C: f32[100, 32], Top: f32[32]):
    for m in grid(2):
        acc = alloc(f32[64, 32], "tile")
        acc[:, :] = 0.0
        for k in range(0, 72, 32, stages=3):
            acc[:, :] = dot(load(A[m * 64 : m * 64 + 64, k : k + 32]), load(B[k : k + 32, :]), acc[:, :])
        store(C[m * 64 : m * 64 + 64, :], acc[:, :])
        atomic_max(Top[:], amax(acc[:, :], axis=0))
inputs = {"A": cycle([1, -2, 3, 0, 5]), "B": cycle([2, 1, -1])}
"""
PEAK_OF_SUMS = """
def kernel(A: f32[2, 4, 256], B: f32[4]):
    for row in parallel(4):
        peak = alloc(f32[1])
        peak[0] = 0.0
        for part in range(2):
            total = alloc(f32[1])
            total[0] = 0.0
            for k in range(256):
                total[0] += A[part, row, k]
            peak[0] = max(peak[0], total[0])
        B[row] = peak[0]
inputs = {"A": cycle([3, 0, 7, 1, 9, 2, 4])}
"""
CORNERS = {
    "shapes": """
def kernel(A: f32[4, 8], I: i32[4, 8], B: f32[8, 4], C: f32[4, 8], D: f32[2, 4, 4]):
    x = A[:, :]
    lo, hi = split(x, 2, axis=1)
    y = reshape(stack((lo, flip(hi, 0)), axis=-1), (4, -1))
    B[:, :] = transpose(take_along_axis(y, I[:, :] % 8, axis=1) - sort(x, axis=0, descending=True))
    a, b, c, d = split(x, 4, axis=0)
    C[:, :] = reshape(stack((d, a, c, b), axis=0), (4, 8))
    D[:, :, :] = stack((lo, broadcast_to(A[1, 4:8], (4, 4))), axis=0)""",
    "reductions and scans": """
def kernel(A: i8[4, 8], H: bf16[4, 8], B: i8[4, 8], C: i32[8], D: bf16[4, 8], E: i8[3]):
    x = A[:, :]
    B[:, :] = cumsum(x, 0, reverse=True) + bitwise_and.accumulate(x, 1) + amin(x, axis=1, keepdims=True)
    C[:] = argmax(x, axis=0) + argmin(H[:, :])
    D[:, :] = minimum.accumulate(H[:, :], 1, reverse=True) + cumsum(H[:, :], 0)
    E[0] = bitwise_or.reduce(x)
    E[1] = bitwise_and.reduce(x)
    E[2] = sum(x)
inputs = {"A": cycle([3, -1, 5, 1, -5, 9, 7]), "H": cycle([2, 1, 4, -3, 0])}""",
    "atomics": """
def kernel(I: i32[3, 8], H: f16[5], O: i32[4], P: i64[5], S: f32[2], D: i64[4, 4], n: i32):
    for b in grid(3):
        atomic_add(H[I[b, :] % 7], f16(1), clip=True, where=arange(8) != n)
    old = atomic_cas(O[:], 27, arange(4), where=arange(4) != 2)
    store(D[n : n + 4, :], i64(old[None, :] * I[0, 0:4][:, None]))
    for t in parallel(5):
        atomic_add(S[1], 3.0)
        seen = atomic_cas(P[t], 7, i64(t))
        atomic_xor(O[0], i32(seen))
inputs = {"n": 1, "O": [27, 3, 27, 27], "P": [7, 1, 7, 2, 7], "H": cycle([1])}""",
    "windows into a temporary, among scalars": """
def kernel(A: i32[2, 3, 16], B: i32[2, 3, 8], n: i32):
    for b in grid(2):
        for c in grid(3):
            T = alloc(i32[16], "tile")
            U = alloc(i32[8], "tile")
            T[:] = A[b, c, :]
            for t in parallel(3):
                T[t] += n
            if n > 1:
                U[:] = T[n : n + 8]
            else:
                U[:] = T[0]
            B[b, c, :] = U[:]
inputs = [{"n": 1}, {"n": 2}]""",
    "a batch of integer products": """
def kernel(A: i8[2, 16, 32], B: i8[2, 32, 8], C: i32[2, 16, 8]):
    C[:, :, :] = matmul(A[:, :, :], B[:, :, :], C[:, :, :])""",
    "a sum of negative zeros": """
def kernel(A: f32[4], B: f32[1]):
    B[0] = 0.0
    for k in range(4):
        B[0] += A[k]
inputs = {"A": cycle([-0.0])}""",
}


def with_options(text, **options):
    return replace(parse(text), options={"triton": options})


@pytest.mark.parametrize("name", CORNERS)
def test_right_code_passes(triton, name):
    assert str(check(triton, parse(CORNERS[name]))) == "pass"


@pytest.mark.parametrize(
    ("arch", "access", "instruction"),
    [
        ("sm_80", "pointers", "cp.async.cg"),
        ("sm_80", "host", "mma.sync"),
        ("sm_90", "pointers", "wgmma.mma_async"),
        ("sm_90", "host", "cp.async.bulk.tensor"),
        ("sm_90", "device", "tensormap.replace"),
    ],
)
def test_each_spelling_of_a_product_passes_with_its_own_instructions(triton, arch, access, instruction):
    case = with_options(PRODUCT, arch=arch, access=access, advance=True)
    assert str(check(triton, case)) == "pass"
    assert instruction in list(triton.stages(case))[-1].text


def test_a_peak_of_bare_sums_is_blamed_on_thread_locality(triton):
    case = parse(PEAK_OF_SUMS)
    outcome = check(triton, case)
    assert (outcome.verdict, outcome.blame) == ("wrong-value", "optimize-thread-locality")

    def passes(result):
        return judge(expect(case), result).verdict == "pass"

    blames = ("optimize-thread-locality", "pipeline", "descriptors", "ttir..codegen")
    assert [triton.is_cured_without(case, blame, passes) for blame in blames] == [True, False, False, None]


def test_a_watched_program_tells_which_passes_changed_it(triton, monkeypatch):
    monkeypatch.setattr("tilefuzz.targets.triton.target.is_sampled", lambda source: True)
    (result,) = triton.run([with_options(PRODUCT, access="host")])
    assert {"accelerate-matmul", "pipeline", "tma-lowering"} <= set(result.changed_by)
    assert {"optimize-thread-locality", "loop-unroll"} <= set(result.watched) - set(result.changed_by)


def test_an_exported_script_with_descriptors_runs_on_the_emulator(triton, python, tmp_path):
    wrong, shown = parse(PEAK_OF_SUMS), {"access.A": "host", "access.B": "device"}
    assert (
        "Mismatched elements"
        in run_text(python, tmp_path, exported(triton, wrong)["repro_bug.py"], status=1).stderr
    )
    for arch in ("sm_80", "sm_90"):
        text = exported(triton, wrong, with_options(PRODUCT, arch=arch, **shown))["repro_bug.py"]
        assert f'arch="sm{arch[3:]}"' in text
        assert run_text(python, tmp_path, text, arch=arch).summary.endswith(" pass")


def test_a_failure_to_compile_with_descriptors_is_exported_for_no_gpu(triton, python, tmp_path):
    case = with_options(PRODUCT, warp_specialize=True)
    assert check(triton, case).blame == "hopper-warpspec"
    assert "destroyed but still has uses" in run(python, tmp_path, exported(triton, case)).stderr
