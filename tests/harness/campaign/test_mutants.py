"""`fuzz --mutate` on a corpus."""

import pytest

from tilefuzz.harness.checking.corpus import BUILT_IN

FUZZ = ("fuzz", "--json", "--jobs", 1, "--seed", 1)


@pytest.mark.usefixtures("no_reduction")
def test_mutants_of_a_corpus_meet_the_bug_next_door(in_process, write_case):
    write_case(
        "def kernel(A: i32[4], B: i32[4]):\n for i in range(4): B[i] = A[(i * 2) % 4]", "corpus/a.tile"
    )
    assert in_process("check", "corpus", "--plant", "wrap-once").stdout.endswith("pass\n")
    args = ("--mutate", "--corpus", "corpus", "--family", "copy-layouts", "--plant", "wrap-once", "--first")
    (finding,) = in_process(*FUZZ, *args, "--cases", 400, status=1).json[0]["findings"]
    assert (finding["family"], finding["blame"]) == ("mutants", "split-wraps")


def test_there_has_to_be_something_that_the_target_can_express(in_process):
    copy = BUILT_IN / "copy-layouts/predicate-by-rank.tile"
    assert (
        "no case to mutate"
        in in_process("fuzz", "--mutate", "--corpus", copy, "--target", "tvm", status=2).stderr
    )
