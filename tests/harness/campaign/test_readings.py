"""Titles, the order of findings, and what the shipped corpus already knows."""

from dataclasses import replace

import pytest

from tilefuzz import Outcome, Settings, Verdict, parse, print_case, read_case
from tilefuzz.harness.campaign.entries import entries
from tilefuzz.harness.campaign.failures import Failure
from tilefuzz.harness.campaign.groups import Groups
from tilefuzz.harness.campaign.precedents import precedent
from tilefuzz.harness.campaign.runs import Run
from tilefuzz.harness.campaign.titles import title_of
from tilefuzz.harness.checking.corpus import BUILT_IN
from tilefuzz.harness.checking.worker import Identity

TILELANG = Identity("tilelang", "0.1.16", "emulator")
PIPELINE = """
def kernel(A: f32[4, 8], B: f32[8]):
    for k in range(4, stages=2):
        B[:] += A[k, :]
"""
EARLY_READ = (
    "thread 1 of block 0 writes byte 0 of shared S (32 bytes), and thread 0 of block 0 reads it,"
    " with no `cp.async` wait or no barrier between"
)
TO_BF16 = "def kernel(Out: bf16[2], In: i32[2]):\n    Out[1] = bf16(In[0])\n"
WRONG_CODE = Outcome(Verdict.WRONG_VALUE, blame="codegen", device="emulator")


def store(value):
    return f"def kernel(A: i32[2]):\n    A[0] = {value}\n"


@pytest.mark.parametrize(
    ("text", "outcome", "title"),
    [
        (
            PIPELINE,
            Outcome(Verdict.RACE, EARLY_READ),
            "Pipelined loop reads a shared tile before its copy lands",
        ),
        (TO_BF16, WRONG_CODE, "Cast from `i32` to `bf16` silently gives wrong values"),
        (
            store("A[1] // 3"),
            Outcome(Verdict.WRONG_VALUE, blame="Simplify", diff="-a\n+b"),
            "Division or remainder silently gives wrong values after `Simplify`",
        ),
        (
            store("min(A[1], 2)"),
            Outcome(Verdict.TIMEOUT, blame="Simplify", seen_by=("compiler",)),
            "Minimum or maximum hangs `Simplify`",
        ),
        (store(1), Outcome(Verdict.TIMEOUT, blame="codegen", seen_by=("cpu",)), "Store never ends"),
    ],
)
def test_a_title_says_what_happens_to_what(text, outcome, title):
    assert title_of(parse(text), outcome) == title


def told(failures, tmp_path, identity=TILELANG):
    groups = Groups()
    for failure in failures:
        (bucket := groups.bucket_for(failure)).add(failure)
        bucket.add_reduced(failure, failure, is_minimal=True)
    run = Run(0, identity, Settings("tilelang", baseline=identity.baseline or None), 1, "", "", 0.0)
    return list(entries(tmp_path, groups.buckets.values(), {0: run}).values())


def test_silent_wrong_code_in_a_plain_kernel_comes_first(tmp_path):
    failures = [
        Failure(store("A[1] + 1"), Outcome(Verdict.INTERNAL_ERROR, "no", blame="error")),
        Failure(store("A[1] + 2147483000"), Outcome(Verdict.WRONG_VALUE, blame="odd")),
        Failure(store("A[1] + 1"), Outcome(Verdict.OUT_OF_BOUNDS, blame="loud")),
        Failure(store("A[1] + 1"), Outcome(Verdict.WRONG_VALUE, blame="silent")),
    ]
    found = told(failures, tmp_path)
    assert [entry["blame"] for entry in found] == ["silent", "loud", "odd", "error"]
    assert found[2]["unusual"] == ["a very large constant"]


def test_a_known_error_is_named_with_its_link_and_still_fails_the_run(tmp_path):
    message = "InternalError: Check failed: (has_best) is false: no available layout found"
    outcome = Outcome(Verdict.INTERNAL_ERROR, message, blame="LayoutInference")
    (entry,) = told([Failure(PIPELINE, outcome)], tmp_path)
    assert entry["precedent"]["link"].endswith("/issues/2398")
    assert (entry["status"], entry["fails_run"]) == ("new", True)


@pytest.mark.parametrize(
    ("outcome", "identity"),
    [
        (replace(WRONG_CODE, blame="NoSuchPass"), TILELANG),
        (replace(WRONG_CODE, verdict=Verdict.MISALIGNED), TILELANG),
        (WRONG_CODE, replace(TILELANG, version="0.1.0")),
        (WRONG_CODE, replace(TILELANG, target="triton")),
    ],
)
def test_another_blame_verdict_version_or_target_has_no_precedent(outcome, identity):
    assert precedent(parse(TO_BF16), WRONG_CODE, TILELANG)
    assert precedent(parse(TO_BF16), outcome, identity) is None


@pytest.mark.parametrize(
    ("text", "baseline", "fails"),
    [
        (TO_BF16, "", False),
        (TO_BF16, "0.1.15", True),
        (TO_BF16.replace("bf16", "f16"), "", True),
        (TO_BF16.replace("In[0]", "In[0] + 1"), "", True),
    ],
)
def test_only_the_very_thing_that_upstream_intends_fails_no_run(tmp_path, text, baseline, fails):
    (entry,) = told([Failure(text, WRONG_CODE)], tmp_path, replace(TILELANG, baseline=baseline))
    assert (entry["fails_run"], entry["is_intended"]) == (fails, not fails)


def test_an_intended_entry_is_read_back_and_needs_format_2():
    known = 'known = [{"target": "tvm", "verdicts": ["race"], "intended": "https://example.org/1"}]\n'
    text = print_case(parse(store(1) + known))
    assert text.startswith("format = 2")
    assert parse(text).known[0].intended == "https://example.org/1"


@pytest.mark.parametrize(("function", "name"), [("bitwise_count", "tilelang-cpu-popcount"), ("abs", None)])
def test_an_error_about_another_function_is_not_the_shipped_one(function, name):
    shipped = read_case(BUILT_IN / "index-arithmetic/tilelang-cpu-popcount.tile")
    outcome = Outcome(Verdict.INTERNAL_ERROR, shipped.known[0].message, blame="codegen")
    like = precedent(parse(store(f"{function}(A[1])")), outcome, TILELANG)
    assert (like and like.name) == name
