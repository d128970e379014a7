from dataclasses import replace

import pytest

from tilefuzz import Checker, Settings, parse, print_case, read_case
from tilefuzz.harness.checking.corpus import BUILT_IN
from tilefuzz.harness.reduce.order import complexity
from tilefuzz.harness.reduce.reducer import Reducer
from tilefuzz.harness.reduce.sizes import drop_plain_options
from tilefuzz.ir.layouts import size
from tilefuzz.ir.printer import print_kernel

NOISY = """
def kernel(A: f16[40], B: f16[4, 16], C: i64[8], start: i32, n: i32):
    T = alloc(f16[16], "shared")
    for j in unrolled(8):
        C[j] = C[j] * 3 + i64(n)
    for i in parallel(16):
        T[i] = A[(start + i * 7) % 40]
    for r in range(4):
        for c in vectorized(16):
            if c < n:
                B[r, c] = T[c]
def schedule():
    jo, ji = split(j, 3)
inputs = [{"start": 3, "n": 0}, {"start": 30, "n": 9, "C": range(8)}]
"""
WIDE_COPY = """
def kernel(A: f16[96], B: f16[96], P: bool[48]):
    copy(
        view(A, 0, ((2, (4, 3)), 2, 2), ((1, (2, 8)), 24, 48)),
        view(B, 0, ((2, (4, 3)), 2, 2), ((1, (6, 2)), 48, 24)),
        pred=view(P, 0, ((4, 3), 2, 2), ((1, 4), 12, 24)),
    )
"""


def reduced(run, write_case, text, *args):
    (result,) = run("reduce", write_case(text), *args, "--json").json
    return result, parse(result["text"])


def test_a_hand_written_case_shrinks_to_its_cause(in_process, write_case):
    result, case = reduced(in_process, write_case, NOISY, "--plant", "wrap-once")
    assert (result["blame"], result["minimal"]) == ("split-wraps", True)
    _, loop, store = print_kernel(case.kernel).splitlines()
    assert loop == "    for i in range(3):"
    assert "%" in store
    assert (case.schedule, case.inputs) == ((), ({},))
    assert {buffer.dtype.name for buffer in case.kernel.buffers} == {"i32"}


def test_a_case_whose_failure_needs_an_unused_binding_shrinks_around_it(in_process, write_case, faulty):
    text = """def kernel(A: i32[8], B: i32[8]):
    for i in range(8):
        x = min(A[i], 3)
        B[i] = A[i] + 1"""
    _, case = reduced(in_process, write_case, text, *faulty("bad-syntax"))
    assert print_kernel(case.kernel).splitlines()[1:] == ["    x = min(A[0], 0)"]


def test_layouts_shrink_and_keep_the_structure_that_matters(in_process, write_case):
    result, case = reduced(in_process, write_case, WIDE_COPY, "--plant", "predicate-by-rank")
    (copy,) = case.kernel.body
    assert (result["verdict"], copy.src.layout.shape) == ("internal-error", ((1, (1, 1)),))
    assert size(copy.pred.layout.shape) == 1


def test_a_tiled_copy_keeps_two_value_modes_and_its_partial_tile(in_process, write_case):
    text = """def kernel(A: f16[2, 7, 24], B: f16[2, 7, 24]):
    for t in threads(6):
        tiled_copy(view(A, 0, (2, 7, 24), (168, 24, 1)), view(B, 0, (2, 7, 24), (168, 24, 1)), t, atom=2,
            threads=layout((1, 3, (2, 1)), (0, 2, (1, 0))), values=layout((1, 3, 8), (0, 8, 1)))"""
    (copy,) = reduced(in_process, write_case, text, "--plant", "predicate-by-rank")[1].kernel.body
    assert (copy.tiling.atom, copy.tiling.threads.shape, copy.tiling.values.shape) == (1, (1, 1), (2, 2))
    assert copy.src.layout.shape == (1, 1)


def test_a_fault_in_code_generation_is_reduced_by_running_candidates(tilefuzz, write_case, faulty):
    text = "def kernel(A: i32[4], B: i32[4]):\n B[0] = 7\n for i in range(4): B[i] += min(A[i] * 2, 3)"
    result, case = reduced(tilefuzz, write_case, text, *faulty("max-for-min"))
    (store,) = case.kernel.body
    assert (result["blame"], store.value.op) == ("codegen", "min")
    assert case.options == {"faulty": {"defect": "max-for-min"}}


def test_a_case_that_passes_cannot_be_reduced(in_process, write_case):
    assert "nothing to reduce" in in_process("reduce", write_case(NOISY), status=2).stderr


@pytest.fixture
def reducer(no_workers):
    with Checker(Settings(plants=("wrap-once",))) as checker:
        case = parse(NOISY)
        yield Reducer(checker, case, checker.check(case))


def test_with_no_time_the_case_stays_as_it_is(reducer):
    reducer.run(0)
    assert (reducer.case, reducer.is_minimal) == (parse(NOISY), False)


def test_a_repeat_loses_its_needless_statements_and_keeps_its_numbers(reducer):
    repeat = Reducer(reducer.checker, reducer.case, reducer.outcome, is_repeat=lambda _: True)
    reducer.run(600)
    repeat.run(600)
    assert repeat.is_minimal
    assert complexity(reducer.case) < complexity(repeat.case) < complexity(parse(NOISY))


def test_an_interrupt_leaves_the_best_case_so_far(reducer, monkeypatch):
    call, calls = reducer.checker.worker.call, iter(range(1000))

    def interrupted(*args):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return call(*args)

    monkeypatch.setattr(reducer.checker.worker, "call", interrupted)
    with pytest.raises(KeyboardInterrupt):
        reducer.run(600)
    reducer.settle()
    assert complexity(reducer.case) < complexity(parse(NOISY))
    assert reducer.checker.check(reducer.case).blame == "split-wraps"


def test_a_docstring_that_quotes_the_failure_quotes_the_reduced_one(in_process, write_case):
    doc = "out-of-bounds in split-wraps: byte 4000 of B (run 9)\n\nMy own note."
    case = write_case(print_case(replace(read_case(BUILT_IN / "wraparound/wrap-once.tile"), doc=doc)))
    (line,) = in_process("reduce", case, "--plant", "wrap-once", "--json").json
    assert parse(line["text"]).doc == f"{line['verdict']} in split-wraps: {line['message']}\n\nMy own note."


def test_options_that_say_nothing_go_in_one_try():
    options = 'options = {"a": {"x": "plain", "y": False, "z": 0, "w": "xor"}, "b": {"x": "none"}}'
    (candidate,) = drop_plain_options(parse(f"def kernel(A: i32[1]): A[0] = 1\n{options}"))
    assert candidate.options == {"a": {"z": 0, "w": "xor"}}
