"""Each answer is worked out by hand, and holds for the NumPy interpreter and for the lowered loops."""

from dataclasses import replace

import pytest

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.parser import parse
from tilefuzz.ir.typecheck import verify
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.oracles.expected import expect
from tilefuzz.transforms.lower_tiles import lower_tiles

HEAD = "def kernel(A: i32[2, 3], B: i32[6], F: f32[4], H: f16[4], E: e4m3[2, 2], S: i8[4], L: i64[2]):\n"
INPUTS = {
    "A": [[3, 1, 3], [2, 6, 5]],
    "B": [-1] * 6,
    "F": [0.5, 2049, "nan", 2**24],
    "H": [1024, 1024, -1024, 1],
    "E": [128, 1, 128, 1],
    "S": [100, -100, 100, 1],
    "L": [2**62, 2**62],
}


def case_of(body):
    """In `body`, a slash starts a new line."""
    return parse(HEAD + "".join(f" {line}\n" for line in body.split(" / ")) + f"inputs = {INPUTS}")


def flat(value):
    return f"B[:] = reshape({value}, 6)"


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("B[1:4] = A[1, :]", [-1, 2, 6, 5, -1, -1]),
        (flat("load(A[-1:1, 1:4], pad=9)"), [9, 9, 9, 1, 3, 9]),
        ("B[0:3] = load(A[0, :], pad=7, where=A[1, :] > 2)", [7, 1, 3, -1, -1, -1]),
        ("store(B[4:7], A[1, :])", [-1, -1, -1, -1, 2, 6]),
        ("store(B[A[1, :] - 2], A[0, :], where=arange(3) != 1)", [3, -1, -1, 3, -1, -1]),
        ("B[:] = arange(6) / B[1:6] = B[0:5]", [0, 0, 1, 2, 3, 4]),
        ("B[:] = arange(6) / B[:] = flip(B[:]) + B[1]", [6, 5, 4, 3, 2, 1]),
        ("B[:] = flip(arange(6)) / B[B[:]] = arange(6) * 2", [10, 8, 6, 4, 2, 0]),
        ("x = B[0:2] / B[:] = 5 / B[4:] = x", [5, 5, 5, 5, -1, -1]),
        (flat("A[:, 0:1] * 10 + A[1, :]"), [32, 36, 35, 22, 26, 25]),
        (flat("transpose(A[:, :])"), [3, 2, 1, 6, 3, 5]),
        (flat("transpose(reshape(arange(6), (1, 2, 3)), (2, 0, 1))"), [0, 3, 1, 4, 2, 5]),
        (flat("stack((A[0, :], A[1, :]), axis=1)"), [3, 2, 1, 6, 3, 5]),
        ("a, b, c = split(A[:, :], 3, 1) / " + flat("stack((c, a, b))"), [3, 5, 3, 2, 1, 6]),
        (flat("flip(A[:, :], 0)"), [2, 6, 5, 3, 1, 3]),
        (flat("take_along_axis(A[:, :], A[:, :] % 3, 1)"), [3, 1, 3, 5, 2, 5]),
        (flat("sort(A[:, :])"), [1, 3, 3, 2, 5, 6]),
        (flat("sort(A[:, :], 0, descending=True)"), [3, 6, 5, 2, 1, 3]),
        (flat("cumsum(A[:, :], 1, reverse=True)"), [7, 4, 3, 13, 11, 5]),
        (flat("minimum.accumulate(A[:, :], 0)"), [3, 1, 3, 2, 1, 3]),
        ("B[0:3] = sum(A[:, :], 0) / B[3:5] = amax(A[:, :], 1) / B[5] = amin(A[:, :])", [5, 7, 8, 3, 6, 1]),
        (
            "B[0:2] = argmax(A[:, :], 1) / B[2] = argmax(A[:, :]) / B[3:] = argmin(A[:, :], 0)",
            [0, 1, 4, 1, 0, 0],
        ),
        (
            "B[0:2] = bitwise_xor.reduce(A[:, :], 1) / B[2] = bitwise_and.reduce(A[0, :])",
            [1, 1, 1, -1, -1, -1],
        ),
        ("a = i8(A[:, :]) / B[0:4] = reshape(dot(a, transpose(a), A[:, 0:2]), 4)", [22, 28, 29, 71, -1, -1]),
        (
            "a = f16(A[:, None, :]) / B[0:2] = i32(reshape(matmul(a, transpose(a, (0, 2, 1))), 2))",
            [19, 65] + [-1] * 4,
        ),
        ("if sum(A[:, :]) == 20: /  for i in range(argmin(A[0, :]) + 1): B[i] = 0", [0, 0, -1, -1, -1, -1]),
        ("for b in grid(2): atomic_add(B[A[b, :] % 3], A[b, :])", [11, 0, 6, -1, -1, -1]),
        ("for b in grid(2): atomic_max(B[4:7], A[b, :], clip=True)", [-1, -1, -1, -1, 3, 6]),
        ("for t in parallel(3): atomic_and(B[0], A[0, t] + 4, where=t > 0)", [5, -1, -1, -1, -1, -1]),
        ("old = atomic_exchange(B[0:3], A[0, :], where=A[0, :] > 1) / B[3:] = old", [3, -1, 3, -1, 0, -1]),
        ("old = atomic_cas(A[0, :], 3, 8) / B[0:3] = A[0, :] / B[3:] = old", [8, 1, 8, 3, 1, 3]),
        (
            "for t in threads(3): /  old = atomic_add(B[t + 4], 5, clip=True) /  B[t] = old",
            [-1, -1, 0, -1, 4, 4],
        ),
        ("for t in parallel(6): B[t] = t / B[:] = flip(B[:]) / for t in parallel(6): B[t] += t", [5] * 6),
        (
            "copy(view(A, argmax(A[:, :]), ((1, 2),), ((1, 1),)), view(B, 0, ((1, 2),), ((1, 1),)))",
            [6, 5, -1, -1, -1, -1],
        ),
        ("F[0:1] += 1.5 / F[1] = F[2] / B[0:1] = i32(F[0:1] + 1.0)", [3, -1, -1, -1, -1, -1]),
        (
            "if True: /  i = atomic_add(B[0], 1) /  B[1] = i / for i in range(2, 6): B[i] = i",
            [0, -1, 2, 3, 4, 5],
        ),
        (f"x = {'load(A[0, ' * 24}0{'], pad=1)' * 24} / B[0] = x", [1, -1, -1, -1, -1, -1]),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_tile_operation_means_what_numpy_says(body, result):
    case = case_of(body)
    answers = expect(case)
    assert answers[0].buffers["B"].tolist() == result
    loops = replace(lower_tiles(case.kernel), level="lowered")
    verify(loops)
    assert judge_stage(answers, loops) is None


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("B[0:3] = A[0, 1:4]", "A[0, 3] is out of bounds for i32[2, 3]"),
        ("atomic_add(B[5:7], 1)", "B[6] is out of bounds"),
        ("T = alloc(i32[6], 'tile') / T[0:5] = 0 / B[:] = T[:]", "T[5] is read, but nothing wrote it"),
        ("B[A[0, :]] = 1", "two elements of a store go to B[3]"),
        ("B[0:3] = take_along_axis(A[0, :], A[0, :])", "the position 3 on an axis of 3"),
        ("S[:] = S[:] + S[:]", "100 + 100 overflows i8"),
        ("L[:] = L[:] * 4", "overflows i64"),
        ("B[0:3] = 6 // (A[0, :] - 1)", "divides by zero"),
        ("S[0] = sum(S[:])", "sum overflows i8 in some order"),
        ("L[0] = sum(L[:])", "sum overflows i64 in some order"),
        ("H[0] = sum(H[:])", "a magnitude of 3073, in 11 bits of f16"),
        ("F[0] = amax(F[:])", "works on NaN"),
        ("H[0:2] = f16(F[0:2]) * 1", "f16(2049.0) rounds"),
        ("H[0:2] = f16(F[0:2]) / F[:] = f32(H[:])", "H[1] is read after a cast rounded it"),
        ("x = F[1:2, None] / F[0] = sum(dot(x, x))", "the f32 operand 2049.0, of which tensor cores keep 11"),
        ("F[0] = sum(dot(E[:, :], E[:, :]))", "in 14 bits of f32"),
        # Each step is exact, but a compiler may regroup the terms of all of them.
        (
            "T = alloc(f16[1], 'tile') / T[:] = 1.0 / for i in range(1, 3): T[:] += H[i : i + 1]",
            "in some order",
        ),
        (
            "for b in grid(2): atomic_add(H[3:4], H[b + 1 : b + 2])",
            "atomic_add rounds or overflows in some order",
        ),
        ("for b in parallel(3): atomic_add(H[3], H[2 - b])", "rounds or overflows in some order"),
        (
            "for b in grid(2): /  if b == 0: atomic_add(H[3], H[2]) /  else: atomic_add(H[3:4], H[1])",
            "a magnitude of 2049",
        ),
        (
            "for b in grid(2): /  if b == 0: atomic_add(H[3:4], H[2]) /  else: atomic_add(H[3], H[1])",
            "a magnitude of 2049",
        ),
        ("for b in grid(2): B[b * 2 : b * 2 + 3] = b", "b = 0 and b = 1 touch B[2], and one writes"),
        ("for b in grid(2): /  if b == 0: B[0] = 1 /  else: A[0, :] = B[0:3]", "b = 0 and b = 1 touch B[0]"),
        ("for b in grid(2): /  atomic_add(B[0:2], 1) /  atomic_max(B[1:3], 1)", "touch B[1]"),
        ("for b in grid(2): /  atomic_add(B[0:2], 1) /  A[b, 0] = B[1]", "touch B[1]"),
        ("for b in grid(2): old = atomic_add(B[0:2], 1)", "touch B[0]"),
        ("for t in parallel(2): atomic_exchange(B[0], 1)", "touch B[0]"),
        ("for t in parallel(2): /  atomic_add(B[0], 1) /  A[t, 0] = B[0]", "touch B[0]"),
        ("old = atomic_add(B[A[0, :]], 1)", "an atomic_add whose order matters go to B[3]"),
        (
            "T = alloc(i32[2], 'shared') / for b in grid(2): T[b : b + 1] = 1 / B[0:2] = T[:]",
            "passes data between CUDA blocks",
        ),
        ("for i in range(99): x = full((1024, 1024), 1)", "more than the limit of 4000000 loop steps"),
        ("x = full((1024, 1024), 1) / for i in range(99): y = amax(x)", "more than the limit of 4000000"),
    ],
    ids=lambda text: text[:50],
)
def test_a_case_with_no_single_answer_is_invalid_with_its_line_and_cause(body, cause):
    with pytest.raises(CaseError) as raised:
        expect(case_of(body))
    assert cause in raised.value.message
    assert raised.value.line >= 2


def test_a_loop_keeps_the_name_that_a_schedule_knows_it_by():
    case = case_of("if True: /  i = A[0, :] /  B[0:3] = i / for i in range(6): B[i] = 1")
    assert lower_tiles(case.kernel).body[-1] == case.kernel.body[-1]


def test_only_a_zero_that_arithmetic_made_may_have_either_sign():
    (answer,) = expect(case_of("F[:] = f32(flip(reshape(stack((H[0:2] * 0, full(2, f16(0)))), 4)))"))
    assert answer.any_zero["F"].tolist() == [False, False, True, True]


def test_a_padded_load_reads_and_a_clipped_store_writes_only_what_is_enabled():
    (answer,) = expect(case_of("store(B[4:8], load(A[1, -1:3], where=arange(4) != 2))"))
    assert answer.read["A"].tolist() == [False, False, False, True, False, True]
    assert answer.written["B"].tolist() == [False, False, False, False, True, True]
