import pytest

from tests.compiler.lowering.checks import emulated
from tilefuzz import parse
from tilefuzz.harness.reduce.control import plain_control, restore_loops
from tilefuzz.harness.reduce.oracle import first_alike
from tilefuzz.harness.reduce.sizes import shrink_extents
from tilefuzz.ir.printer import print_kernel, print_statement

BURIED = """
def lowest(X: i32[64], Y: i32[64], at: i32):
    Y[at] = min(X[at], Y[at] - 30)

def kernel(A: i32[64], B: i32[64], n: i32):
    for t in threads(64):
        trips = variable(0)
        while trips < n:
            trips += 1
            y = shuffle_xor(t, trips, width=4)
            if trips == 2:
                continue
            lowest(A, B, t)
            A[t] = y
            if trips > 2:
                break
inputs = {"n": 5}
"""


def test_control_that_plays_no_part_goes(in_process, write_case, faulty):
    (result,) = in_process("reduce", write_case(BURIED), *faulty("max-for-min"), "--json").json
    _, only = print_kernel(parse(result["text"]).kernel).splitlines()
    assert result["minimal"]
    assert "min(" in only


def test_a_candidate_with_no_end_is_dropped_within_its_steps():
    endless = "def kernel(A: i32[1]):\n    while True:\n        A[0] ^= 1\n"
    assert first_alike(emulated(), [endless], goal=None, shortcut="stage", steps=1000) is None


def test_a_warp_operation_gets_plainer():
    case = parse(
        "def kernel(A: i32[32]):\n for t in threads(32):\n  y = shuffle_up(t, 3, width=8)\n  A[t] = y"
    )
    assert [print_statement(each.kernel.body[0].body[0]) for each in plain_control(case)] == [
        "y = t",
        "y = shuffle(t, 3, width=8)",
        "y = shuffle_up(t, 3)",
        "y = shuffle(t, 0)",
    ]


def test_several_warps_shrink_to_one():
    case = parse("def kernel(A: i32[96]):\n for t in threads(96):\n  y = warp_sum(t)\n  A[t] = y")
    assert print_kernel(next(shrink_extents(case)).kernel) == print_kernel(case.kernel).replace("96", "32")


@pytest.mark.parametrize(
    "loop",
    [
        "k = variable(2)\n while k < n:\n  A[k] = 1\n  k += 3",
        "k = variable(-1)\n while k + 3 < n:\n  k += 3\n  A[k] = 1",
        "k = variable(2)\n while True:\n  if not k < n: break\n  A[k] = 1\n  k += 3",
    ],
    ids=["late", "early", "break"],
)
def test_a_while_loop_that_counts_becomes_the_for_loop(loop):
    (case,) = restore_loops(parse(f"def kernel(A: i32[16], n: i32):\n {loop}\ninputs = {{'n': 15}}"))
    text = print_statement(case.kernel.body[-1])
    assert text.startswith("for trip in range(2, n, 3):")
    assert text.endswith("A[trip] = 1")


def test_persistent_blocks_become_a_plain_grid():
    (case,) = restore_loops(
        parse("def kernel(A: i32[7]):\n for b in grid(3):\n  for i in range(b, 7, 3): A[i] = i")
    )
    assert case == parse("def kernel(A: i32[7]):\n for i in grid(7): A[i] = i")
