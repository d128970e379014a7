import pytest

from tilefuzz.compiler.analysis.accesses import AccessAnalysis
from tilefuzz.compiler.analysis.cursors import root_of
from tilefuzz.compiler.analysis.dependence import carried_buffer
from tilefuzz.ir.parser import parse


@pytest.mark.parametrize(
    ("loop", "statement", "depends"),
    [
        ("range(8)", "A[i] += 1", False),
        ("range(8)", "A[i] = A[i + 1]", True),
        ("range(8)", "A[i] = A[i + 8]", False),
        ("range(8)", "A[2 * i] = A[2 * i + 3]", False),
        ("range(0, 8, 2)", "A[i] = A[i + 1]", False),
        ("range(8)", "A[i // 2] = i", True),
        ("range(8)", "A[i // 4 * 8 + i % 4] = i", False),
        ("range(n)", "A[i + n] = i", False),
        ("range(8)", "A[i * n] = i", True),
        ("range(8)", "A[X[i]] = i", True),
        ("range(8)", "A[i8(i * 64) // 64 + 2] = i", True),
        ("range(8)", "if i == 3: A[0] = i", False),
        ("range(8)", "if i != 3: A[0] = i", True),
        ("range(8)", "if i < 4 or i > 6: A[i] = A[7 - i]", True),
        ("range(8)", "A[i] = A[i + 7] if i > 0 else 0", False),
    ],
)
def test_a_loop_carries_a_dependence_unless_the_indices_rule_it_out(loop, statement, depends):
    case = parse(
        f'def kernel(A: i32[64], X: i32[8], n: i32):\n for i in {loop}:\n  {statement}\ninputs = {{"n": 0}}'
    )
    root = root_of(case.kernel.body)
    analysis = AccessAnalysis(root)
    assert (carried_buffer(analysis, analysis.accesses, root.bodies["body"]) is not None) == depends
