"""The stages of TileLang's other spellings are read back, so that blame can name one pass."""

from dataclasses import replace

import pytest

from tilefuzz.harness.checking.blame import verdict_of
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.expected import expect

pytestmark = pytest.mark.tilelang

THROUGH_SHARED = """
def kernel(A: f32[2, 64], B: f32[2, 64], D: f32[2], n: i32):
    for b in grid(2):
        S = alloc(f32[64], "shared")
        for i in parallel(64):
            S[i] = A[b, i] * A[b, i] + 1.0
        for j in parallel(64):
            B[b, j] = S[j] * 2.0
        D[b] = B[b, 63] * 4.0 + f32(n)
inputs = {"n": 2}
"""
PRIVATE = """
def kernel(A: f32[64], B: f32[64], D: f32[1]):
    for i in parallel(64):
        B[i] = A[i] + 1.0
    D[0] += A[0]
"""


def verdicts(target, case, expected):
    return {str(verdict_of(stage, expected)) for stage in target.stages(case)}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (THROUGH_SHARED, {"vectors": "words", "sync": "warp", "hints": "cache", "launch": "rows"}),
        (THROUGH_SHARED, {"accesses": "atomic", "sync": "named", "hints": "assume", "operators": "idioms"}),
        (THROUGH_SHARED, {"accesses": "negative", "sync": "count", "vectors": "pairs", "hints": "occupancy"}),
        (THROUGH_SHARED, {"predicated_ldgstg": True, "threads": 48, "tensors": "addresses"}),
        (PRIVATE, {"thread": "warps", "threads": 64, "accesses": "readonly"}),
        (PRIVATE, {"thread": "return", "accesses": "words"}),
    ],
)
def test_every_stage_is_read_and_is_right(target, text, options):
    case = replace(parse(text), options={"tilelang": options})
    assert verdicts(target, case, expect(case)) == {"pass"}


def test_what_a_wide_store_writes_is_held_to_the_answer(target):
    case = replace(parse(PRIVATE.replace("1.0", "2.0")), options={"tilelang": {"vectors": "words"}})
    assert verdicts(target, case, expect(parse(PRIVATE))) == {"wrong-value"}
