import pickle

import pytest

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case
from tilefuzz.ir.shapes import shape_of

HEAD = "def kernel(A: f32[4, 8], H: f16[8, 4], I: i32[4, 8], S: i8[4], P: bool[8], n: i32):\n x = A[:, :]\n"


def case_of(body):
    """In `body`, a slash starts a new line."""
    return parse(HEAD + "".join(f" {line}\n" for line in body.split(" / ")) + 'inputs = {"n": 1}')


@pytest.mark.parametrize(
    ("written", "printed", "shape"),
    [
        ("A[1, 2:]", "A[1, 2:8]", (6,)),
        ("A[n * 2 : (n + 1) * 2, 0:8]", "A[n * 2 : n * 2 + 2, :]", (2, 8)),
        ("A[0, S[0] : S[0] + 3]", "A[0, i32(S[0]) : i32(S[0]) + 3]", (3,)),
        ("A[0, i64(2) : 4]", "A[0, i64(2) : i64(2) + i64(2)]", (2,)),
        ("A[I[:, 0:1], arange(8)]", "A[I[:, 0:1], arange(8)]", (4, 8)),
        ("A[None, 1, :, None]", "A[1, :][None, :][:, :, None]", (1, 8, 1)),
        ("load(H[-2:2, n], where=P[0:4])", "load(H[-2:2, n], pad=0.0, where=P[0:4])", (4,)),
        ("where(P[:], maximum(x, 2), 0)", "select(P[:], max(x, 2.0), 0.0)", (4, 8)),
        ("full(3, f16(1))", "full((3,), f16(1.0))", (3,)),
        ("expand_dims(x, -1)", "x[:, :, None]", (4, 8, 1)),
        ("reshape(x, (2, -1))", "reshape(x, (2, 16))", (2, 16)),
        ("transpose(x[None], (0, -1, 1))", "transpose(x[None, :, :], (0, 2, 1))", (1, 8, 4)),
        ("stack([x, x, x], -1)", "stack((x, x, x), axis=2)", (4, 8, 3)),
        ("split(x, 4, axis=1)[-1]", "split(x, 4, axis=1)[3]", (4, 2)),
        ("sort(descending=True, x=x)", "sort(x, axis=1, descending=True)", (4, 8)),
        ("take_along_axis(x, I[:, 0:3])", "take_along_axis(x, I[:, 0:3], axis=1)", (4, 3)),
        ("amax(x, 1, keepdims=True)", "amax(x, axis=1)[:, None]", (4, 1)),
        ("sum(x)", "sum(x)", ()),
        (
            "bitwise_or.accumulate(S[:], reverse=True)",
            "bitwise_or.accumulate(S[:], axis=0, reverse=True)",
            (4,),
        ),
        ("x @ f32(H[:, :])", "dot(x, f32(H[:, :]))", (4, 4)),
        ("matmul(x[None], transpose(x)[None])", "matmul(x[None, :, :], transpose(x)[None, :, :])", (1, 4, 4)),
    ],
)
def test_a_tile_has_its_shape_and_prints_as_text_that_reads_back(written, printed, shape):
    case = case_of(f"y = {written}")
    assert shape_of(case.kernel.body[1].value) == shape
    assert f"    y = {printed}\n" in print_case(case)
    assert parse(print_case(case)) == case


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = x + transpose(x)", "the shapes (4, 8) and (8, 4) do not broadcast"),
        ("A[0, :] = x", "has the shape (4, 8), which does not broadcast to (8,)"),
        ("A[0, 0] = x", "does not broadcast to ()"),
        (
            "store(A[:, :], x, where=P[0:4])",
            "the mask has the shape (4,), which does not broadcast to (4, 8)",
        ),
        ("y = load(A[0, :], where=I[0, :])", "`where` must be bool"),
        ("y = load(A[0, :], pad=x)", "must be one f32"),
        ("y = load(x)", "must index a buffer"),
        ("y = A[0, 0:n]", "needs a constant extent"),
        ("y = A[0, 0:8:2]", "has a step"),
        ("y = A[0, 2:-1]", "a negative index does not wrap"),
        ("y = A[I[0, :], 0:8]", "both a slice and a tile"),
        ("y = A[:]", "needs 2 indices"),
        ("y = x[0]", "only `:` and None can index it"),
        ("y = dot(x, x)", "not (4, 8) and (4, 8)"),
        ("y = dot(x, H[:, :])", "not f32 and f16"),
        ("y = dot(x, transpose(x), x)", "what it is added to has (4, 8)"),
        ("y = dot(x, transpose(x), H[0:4, :])", "can be added to f32, not to f16"),
        ("y = dot(x[None], x[None])", "write matmul"),
        ("y = sum(x, axis=2)", "no axis 2 among 2"),
        ("y = sum(x, axes=1)", "expected sum(x, axis=None, keepdims=False)"),
        ("y = sum(n)", "needs a tile"),
        ("y = cumsum(x)", "needs an axis"),
        ("y = bitwise_or.reduce(x)", "needs integers, not f32"),
        ("y = reshape(x, (5, 7))", "cannot turn (4, 8) into (5, 7)"),
        ("y = reshape(x, (-4, -8))", "at least 1"),
        ("y = transpose(x, (0, 0))", "no order of the axes"),
        ("y = stack((x, I[:, :]))", "one type, not f32 and i32"),
        ("y = split(x, 3, 1)[0]", "does not split into 3"),
        ("y = split(x, 2)", "split gives several tiles"),
        ("a, b = split(x, 4)", "a plain name for each"),
        ("y = take_along_axis(x, I[0:2, :], 1)", "may differ on axis 1 alone"),
        ("y = full((2048, 1024), 0)", "limit of 8 axes or 1048576 elements"),
        ("y = x if n > 0 else x", "write select"),
        ("if P[:]: pass", "needs scalars"),
        ("for t in parallel(4): A[t, :] = 0.0", "cannot be inside a parallel loop"),
        ("for t in parallel(4, stages=2): pass", "only a range loop has stages"),
        ("for t in range(4, stages=17): pass", "limit of 16"),
        ("atomic_xor(A[0, 0], 1)", "needs one of i32 i64 u32 u64, not f32"),
        ("atomic_cas(I[0, 0], 1)", "expected atomic_cas(elements, expected, x"),
        ("I[0, 0] = atomic_add(I[0, 1], 1)", "is a statement"),
        ("T = alloc(i32[4], 'tile'); atomic_add(T[0], 1)", "needs shared or global memory"),
    ],
    ids=lambda text: text[:40],
)
def test_an_ill_formed_tile_is_refused_with_its_line_and_cause(body, cause):
    with pytest.raises(CaseError) as raised:
        case_of(body)
    assert cause in raised.value.message
    assert raised.value.line == 3


def test_a_lowered_stage_has_no_tiles():
    with pytest.raises(CaseError, match="only in a source case"):
        parse('level = "lowered"\ndef kernel(A: i32[4]):\n A[:] = 0')


def test_a_variable_may_have_the_name_of_a_tile_function():
    case = parse("def kernel(load: i32[4]):\n sum = load[0]\n dot = sum + 1\n load[1] = dot")
    assert "format = 1\n" in print_case(case)
    assert case_of("sum = sum(x) / A[0, 0] = sum").kernel.body[2].value.name == "sum"


@pytest.mark.parametrize("line", ["A[:] = 0", "atomic_add(A[0], 1)", "for i in range(2, stages=2): pass"])
def test_a_case_that_format_1_cannot_hold_says_so(line):
    assert "format = 2\n" in print_case(parse(f"def kernel(A: i32[4]):\n {line}"))


def test_a_cycle_fills_its_buffer_and_stays_short():
    case = parse('def kernel(A: f16[2, 4]):\n pass\ninputs = {"A": cycle([1, -0.0, 2.5])}')
    assert arguments_of(case.kernel, case.inputs[0])["A"].tolist() == [1, 0, 2.5, 1, 0, 2.5, 1, 0]
    assert print_case(pickle.loads(pickle.dumps(case))).endswith('inputs = {"A": cycle([1, -0.0, 2.5])}\n')
    with pytest.raises(CaseError, match="at least one value"):
        parse('def kernel(A: f16[4]):\n pass\ninputs = {"A": cycle([])}')
