import pytest

from tilefuzz.harness.checking.corpus import BUILT_IN

CASE = BUILT_IN / "wraparound/wrap-once.tile"


@pytest.mark.parametrize(
    ("args", "status"),
    [
        ((CASE,), 0),
        ((CASE, "--plant", "wrap-once"), 1),
        ((CASE, "--plant", "wrap-once", "--verdict", "crash"), 125),
        ((CASE, "--target", "tvm", "--python", "no-such-build"), 125),
        ((BUILT_IN / "nested-predicates/tvm-moved-after-consumer.tile",), 125),
        (("missing.tile",), 128),
        ((CASE, "--device", "abacus"), 128),
        ((CASE, "--target", "tmv"), 128),
        ((CASE, "--verdict", "pass"), 128),
    ],
)
def test_git_is_told_good_bad_skip_or_stop(in_process, args, status):
    done = in_process("check", "--bisect", *args, status=status)
    assert done.stdout or done.stderr
