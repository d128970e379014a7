from dataclasses import replace

import pytest

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.parser import parse
from tilefuzz.ir.walk import rewrite
from tilefuzz.oracles.expected import expect

# A is 1 to 4, and B is 18 to 21.
HEAD = "def kernel(A: i32[4], B: i32[4], F: f32[4], H: f16[4], S: i8[4]):\n"
INPUTS = 'inputs = {"F": [1e30, 1e-30, "nan", 2049], "H": [1024, 1024, 1, 6e-8], "S": [100, -100, 100, 1]}'


def run(body):
    """In `body`, a slash starts a new line."""
    lines = "".join(f" {line}\n" for line in body.split(" / "))
    return expect(parse(HEAD + lines + INPUTS))[0]


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("for i in range(3, 0, -2): B[i] = A[i - 1]", [18, 1, 20, 3]),
        ("for i in range(1, 4): B[i] += B[i - 1]", [18, 37, 57, 78]),
        ("for i in parallel(4): B[i] = A[i + 1] if i < 3 else 0", [2, 3, 4, 0]),
        ("x = B[0] / B[0] = 0 / B[1] = x", [0, 18, 20, 21]),
        ("if A[0] > 1: B[0] = 1 / elif A[1] > 1: B[1] = 2 / else: B[2] = 3", [18, 2, 20, 21]),
        ("for t in threads(4): /  x = B[3 - t] /  barrier() /  B[t] = x", [21, 20, 19, 18]),
        (
            "for y in threads(2): /  for x in threads(2):"
            " /   v = B[x * 2 + y] /   barrier() /   B[y * 2 + x] = v",
            [18, 20, 19, 21],
        ),
        (
            'T = alloc(i32[4], "shared") / for t in threads(4): T[t] = A[t]'
            " / for t in threads(4): B[t] = T[3 - t]",
            [4, 3, 2, 1],
        ),
        (
            "T = alloc(i32[4]) / for t in threads(4): T[t] = t / for t in threads(4): B[t] = T[t]",
            [0, 1, 2, 3],
        ),
        (
            'for k in range(2): /  for i in range(2): /   with block("b"): /    v = spatial(2, i)'
            " /    r = reduce(2, k) /    with init(): B[v] = 100 /    B[v] += A[v * 2 + r]",
            [103, 107, 20, 21],
        ),
        (
            'for i in range(9): /  with block("b", where=i < 2): /   v = spatial(2, i) /   B[v] = 0',
            [0, 0, 20, 21],
        ),
        (
            "copy(view(A, 0, ((1, (2, 2)),), ((0, (2, 1)),)), view(B, 0, ((1, (2, 2)),), ((0, (1, 2)),)))",
            [1, 3, 2, 4],
        ),
        (
            "P = alloc(bool[2]) / P[0] = True / P[1] = False / copy(view(A, 2, ((2, 2),), ((1, 2),)),"
            " view(B, 0, ((2, 2),), ((1, 2),)), pred=view(P, 0, (2,), (1,)))",
            [3, 4, 20, 21],
        ),
    ],
)
def test_a_kernel_means_what_running_it_in_order_means(body, result):
    assert run(body).buffers["B"].tolist() == result


def test_it_tells_what_was_read_and_written():
    answer = run("for i in range(2): B[i * 2] = A[3 - i]")
    assert answer.read["A"].tolist() == [False, False, True, True]
    assert answer.written["B"].tolist() == [True, False, True, False]


def test_only_a_zero_from_arithmetic_may_have_either_sign():
    answer = run("x = H[2] - 1 / F[0] = f32(x) / F[1] = -0.0")
    assert answer.any_zero["F"].tolist() == [True, False, False, False]


REDUCE = 'for k in range(4): /  with block("b"): /   r = reduce(4, {}) /   '
ATOMS = "copy(view(A, {}, ((2, 2),), (({}, 0),)), view(B, 0, ((2, 2),), ((1, {}),)))"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("B[0] = A[-1]", "A[-1] is out of bounds for i32[4]"),
        ("T = alloc(i32[2, 2]) / T[0, 2] = 1", "T[0, 2] is out of bounds"),
        ("B[0] = select(True, 1, A[4])", "out of bounds"),
        ("if False and A[4] > 0: pass", "out of bounds"),
        ("T = alloc(i32[1]) / x = T[0]", "nothing wrote it"),
        ("for i in range(2): /  T = alloc(i32[1]) /  if i == 0: T[0] = 1 /  B[i] = T[0]", "nothing wrote it"),
        ("S[0] = S[0] + S[2]", "100 + 100 overflows i8"),
        ("B[0] = -2147483648 % (A[0] - 2)", "overflows"),
        ("B[0] = 1 // (A[0] - 1)", "divides by zero"),
        ("B[0] = A[0] << 32", "shifts"),
        ("B[0] = A[0] >> -1", "shifts"),
        ("for i in range(0, 4, A[0] - 1): pass", "step 0"),
        ("for i in parallel(2): B[0] = 1", "parallel loop race"),
        ("for i in vectorized(2): B[i] = B[i + 1]", "vectorized loop race"),
        ("for i in vectorized(2): B[i + 1] = B[i]", "vectorized loop race"),
        ("for b in grid(2): /  for t in threads(1): /   B[0] = 1 /   barrier()", "grid loop race"),
        ("for t in threads(2): /  if t == 0: barrier()", "only some threads"),
        ("for t in threads(2): /  if t == 0: barrier() /  else: barrier()", "only some threads"),
        ("for t in threads(2): /  for k in range(2): /   if k == t: barrier()", "only some threads"),
        (
            "T = alloc(i32[2]) / for t in threads(2): /  T[t] = t /  barrier() /  B[t] = T[1 - t]",
            "between threads",
        ),
        ('T = alloc(i32[2], "shared") / for b in grid(2): T[b] = b / B[0] = T[1]', "between CUDA blocks"),
        ('with block("b"): /  v = spatial(2, 2)', "outside its extent"),
        (
            'for i in range(3): /  with block("b"): /   v = spatial(3, i) /   B[v + 1] = B[v]',
            "spatial instances",
        ),
        (REDUCE.format("k") + "B[0] = B[0] * 2 + A[r]", "depends on its order"),
        (REDUCE.format("k") + "B[0] += A[r] /   B[0] *= 2", "depends on its order"),
        (REDUCE.format("3 - k") + "with init(): B[0] = 0 /   B[0] += A[r]", "depends on its order"),
        (ATOMS.format(0, 2, 2), "not contiguous"),
        (ATOMS.format(1, 1, 2), "not aligned"),
        (ATOMS.format(0, 1, 0), "atoms of a copy overlap"),
        ("H[0] = H[0] + H[1] + H[2]", "not exact in f16"),
        ("F[0] = F[0] + F[1]", "not exact in f32"),
        ("for i in range(3): S[3] += S[i]", "in some order"),
        (
            "H[3] = 0 / for i in range(3): H[3] += select(i == 1, -2048, select(i == 0, 2048, H[2]))",
            "in some order",
        ),
        ("S[3] = 0 / for i in range(2): S[3] *= S[i]", "in some order"),
        ("F[0] = max(F[2], 1)", "NaN, an infinity or a subnormal"),
        ("if H[3] > 0: pass", "NaN, an infinity or a subnormal"),
        ("S[0] = i8(F[3])", "i8 cannot hold 2049.0"),
        ("B[0] = i32(F[2])", "i32 cannot hold nan"),
        ("x = f16(F[3])", "not stored straight"),
        ("T = alloc(f16[1]) / T[0] = f16(F[3])", "not stored straight"),
        ("H[0] = f16(F[3]) / H[1] = H[0]", "read after a cast rounded it"),
        ("for i in range(3000): /  for j in range(3000): pass", "limit of 4000000 loop steps"),
        (
            'for k in range(2): /  with block("r"): /   v = reduce(2, k)'
            " /   if v == 0: S[0] += S[1] /   else: S[0] += S[2]",
            "overflows in some order",
        ),
        ("for i in range(A[0] * 2000000000): pass", "limit of 4000000 loop steps"),
        ("for t in threads(3000000): barrier()", "limit of 262144 threads"),
    ],
)
def test_a_case_without_exactly_one_answer_is_invalid(body, cause):
    with pytest.raises(CaseError, match="invalid case") as raised:
        run(body)
    assert cause in raised.value.message


def test_the_error_names_the_line_the_run_and_the_loop_values():
    text = (
        "def kernel(A: f32[10], n: i32):\n for i in range(8):\n  A[i] = A[i + n]\n"
        'inputs = [{"n": 0}, {"n": 6}]'
    )
    with pytest.raises(CaseError) as raised:
        expect(parse(text))
    message = "wrap.tile:3: invalid case: A[10] is out of bounds for f32[10] (run 2, i = 4)"
    assert raised.value.at("wrap.tile") == message


def test_an_unsigned_number_may_be_counted_down():
    case = parse('def kernel(S: u8[1]):\n for i in range(3): S[0] -= 7\ninputs = {"S": [200]}')
    assert expect(case)[0].buffers["S"].tolist() == [179]


def test_loops_that_are_sure_to_be_too_long_are_refused_before_any_run():
    with pytest.raises(CaseError, match=r"loop steps$"):
        run("n = 3000 / if n > 0: /  for i in range(n): /   for j in range(n): pass")


def test_a_load_that_an_earlier_accumulation_shares_is_a_plain_read():
    case = parse(HEAD + " A[0] += 1\n for i in parallel(4): atomic_add(B[i], A[0])")
    nodes = {}
    shared = rewrite(case.kernel, lambda node: nodes.setdefault(node, node))
    assert expect(replace(case, kernel=shared))[0].buffers["B"].tolist() == [20, 21, 22, 23]
