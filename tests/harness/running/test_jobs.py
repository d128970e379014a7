import numpy as np
import pytest

from tilefuzz.harness.running.jobs import Buffer, element_type, moved

# The second starts where the first ends.
BUFFERS = [
    Buffer("a", np.zeros(8, np.uint8), 1000, 5 << 40),
    Buffer("b", np.zeros(4, np.uint8), 1008, 6 << 40),
]


def test_only_pointers_into_a_buffer_or_to_its_end_move_and_they_move_back():
    theirs = np.array([-1, 999, 1000, 1007, 1008, 1012, 1013], np.int64)
    ours = moved(theirs, BUFFERS)
    assert ours.tolist() == [-1, 999, 5 << 40, (5 << 40) + 7, 6 << 40, (6 << 40) + 4, 1013]
    assert moved(ours, BUFFERS, back=True).tolist() == theirs.tolist()


def test_other_types_hold_no_pointers():
    bits = np.array([1000], np.int64).view(np.float64)
    assert moved(bits, BUFFERS).view(np.int64).tolist() == [1000]


@pytest.mark.parametrize(
    ("name", "size", "expected"),
    [("bfloat16", 4, "bfloat16"), ("float32", 6, "uint8"), ("float4_e2m1fn_x2", 4, "uint8")],
)
def test_memory_has_its_tensors_type_where_numpy_can_say_it(name, size, expected):
    assert element_type(name, size).name == expected
