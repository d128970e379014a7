import pytest

from tests.compiler.lowering.checks import kernel_of
from tilefuzz.compiler.cuda.program import write_program
from tilefuzz.compiler.pipeline import passes

UNLOWERED = kernel_of("""
    def kernel(A: i32[4]):
        for b in grid(1):
            with block("left"):
                for t in threads(4):
                    A[t] = t
""")


@pytest.mark.parametrize("name", ["flatten", "simplify", "map-threads", "place-buffers", "place-barriers"])
def test_a_pass_fails_on_a_statement_that_an_earlier_one_should_have_removed(name):
    with pytest.raises(AssertionError, match="no Block can occur at this stage"):
        passes()[name](UNLOWERED)


def test_a_statement_outside_every_launch_is_not_dropped_in_silence():
    with pytest.raises(AssertionError, match="no Store can occur at this stage"):
        write_program(kernel_of("def kernel(A: i32[4]):\n    A[0] = 1"), "kernel")
