import pytest

from tilefuzz.ir.parser import parse
from tilefuzz.oracles.allocation import Cache, judge_cache


def largest_allowed(outer, *inner):
    lines = "".join(f"   {line}\n" for line in inner)
    kernel = parse(
        "def kernel(A: i32[16], B: i32[16], n: i32):\n for i in range(16):\n"
        f'  with block("outer", where={outer}):\n   v = spatial(16, i)\n{lines}inputs = {{"n": 1}}'
    ).kernel
    allowed = [
        size for size in range(1, 18) if not judge_cache(Cache("cache_read", kernel, "outer", "A", size))
    ]
    return None if 17 in allowed else max(allowed)


def reads(where, index="v"):
    return f'with block("inner", where={where}): B[v] = A[{index}]'


@pytest.mark.parametrize(
    ("outer", "inner", "elements"),
    [
        ("True", [reads("v < 10")], 10),
        ("i >= 4", [reads("10 > v")], 6),
        ("True", [reads("2 <= v <= 4", "15 - v")], 3),
        ("True", [reads("v < 2"), reads("v == 7")], 8),
        ("True", [reads("v < 2"), reads("v < 2", "v + 9")], 11),
        ("i < 12", ["B[v] = A[v]", reads("v < 2")], 12),
        ("True", ["if v < 2: B[v] = A[v]"], 16),
        ("True", [reads("v < 2", "v * 3")], 16),
        ("True", [reads("v < 2"), 'with block("other", where=v < n): B[v] = 0'], 2),
        ("i < n", [reads("v < 2")], None),
        ("True", [reads("v < 2 or v > 12")], None),
    ],
)
def test_a_cache_may_fill_the_box_of_the_outermost_accessing_blocks(outer, inner, elements):
    assert largest_allowed(outer, *inner) == elements
