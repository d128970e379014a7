"""Each form of control is a construct, so that it tells two causes apart."""

import pytest

from tilefuzz import parse
from tilefuzz.harness.campaign.constructs import constructs


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for i in range(A[0]): A[0] = i", {"changed-bound"}),
        ("for i in range(A[0]): B[0] = i", set()),
        ("for b in grid(3):\n  for i in range(b, 7, 3): A[i] = i", {"threads", "persistent"}),
        ("for b in grid(3):\n  for i in range(b, 7): B[b] = i", {"threads"}),
        ("while True: break", {"while", "break"}),
        ("for i in range(2): continue", {"continue"}),
        ("for t in threads(32):\n  y = warp_sum(t)\n  A[t] = y", {"threads", "warp-sum"}),
    ],
)
def test_a_form_of_control_is_named(body, expected):
    assert constructs(parse(f"def kernel(A: i32[32], B: i32[32]):\n {body}")) == expected
