"""`fuzz --mutate` on a corpus."""

from tilefuzz.harness.checking.corpus import BUILT_IN

FUZZ = ("fuzz", "--json", "--jobs", 1, "--seed", 1)


def test_mutants_of_a_corpus_meet_the_bug_next_door(tilefuzz, write_case):
    write_case(
        "def kernel(A: i32[4], B: i32[4]):\n for i in range(4): B[i] = A[(i * 2) % 4]", "corpus/a.tile"
    )
    assert tilefuzz("check", "corpus", "--plant", "wrap-once").stdout.endswith("pass\n")
    args = ("--mutate", "--corpus", "corpus", "--family", "copy-layouts", "--plant", "wrap-once", "--first")
    (finding,) = tilefuzz(*FUZZ, *args, "--cases", 400, status=1).json[0]["findings"]
    assert (finding["family"], finding["blame"]) == ("mutants", "split-wraps")


def test_there_has_to_be_something_that_the_target_can_express(tilefuzz):
    copy = BUILT_IN / "copy-layouts/predicate-by-rank.tile"
    assert (
        "no case to mutate"
        in tilefuzz("fuzz", "--mutate", "--corpus", copy, "--target", "tvm", status=2).stderr
    )
