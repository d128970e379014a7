import pytest

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case
from tilefuzz.oracles.expected import expect

PARTS = {
    "src": "view(A, 0, (3, 10), (10, 1))",
    "dst": "view(B, 0, (3, 10), (10, 1))",
    "thread": "0",
    "atom": "atom=2",
    "threads": "threads=layout((2, 2), (2, 1))",
    "values": "values=layout((1, 2), (2, 1))",
}


def case_with(**changes):
    arguments = ", ".join(filter(None, (PARTS | changes).values()))
    return parse(f"def kernel(A: i32[3, 10], B: i32[3, 10]):\n    tiled_copy({arguments})")


def copied(**changes):
    """Each row of the destination, with an x for what is written."""
    (answer,) = expect(case_with(**changes))
    assert (answer.buffers["B"] == answer.buffers["A"]).tolist() == answer.written["B"].tolist()
    return ["".join(".x"[flag] for flag in row) for row in answer.written["B"].reshape(3, 10).tolist()]


def test_a_thread_has_the_same_place_in_every_tile_up_to_the_edge():
    assert copied(thread="0") == ["xx..xx..xx", "..........", "xx..xx..xx"]
    assert copied(thread="3") == ["..........", "..xx..xx..", ".........."]


def test_the_thread_layout_says_which_thread_has_which_place():
    assert copied(thread="1") == ["..xx..xx..", "..........", "..xx..xx.."]
    column_major = "threads=layout((2, 2), (1, 2))"
    assert copied(thread="1", threads=column_major) == ["..........", "xx..xx..xx", ".........."]


def test_a_mode_may_be_hierarchical():
    threads = "threads=layout((1, (2, 2)), (0, (2, 1)))"
    assert copied(thread="1", threads=threads) == ["....xx...."] * 3


def test_the_values_of_a_thread_are_neighbours():
    values = "values=layout((2, 4), (4, 1))"
    assert copied(thread="0", values=values) == ["xxxx....xx", "xxxx....xx", ".........."]


def test_bounds_end_the_axes_early():
    assert copied(bounds="bounds=(2, 6)") == ["xx..xx....", "..........", ".........."]
    assert copied(bounds="bounds=(0, 10)") == [".........."] * 3


@pytest.mark.parametrize("bounds", ["", "bounds=(A[0, 0], 4)"])
def test_the_statement_prints_as_it_is_written(bounds):
    text = print_case(case_with(bounds=bounds))
    assert f"tiled_copy({', '.join(filter(None, [*PARTS.values(), bounds]))})\n" in text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"values": ""}, "only bounds is optional"),
        ({"dst": "view(B, 0, (3, 8), (10, 1))"}, "need one shape"),
        ({"thread": "0.5"}, "must be one integer"),
        ({"threads": "threads=layout((4,), (1,))"}, "with 2 modes"),
        ({"threads": "threads=layout((2, 2), (1, 1))"}, "each index from 0 to 3 once"),
        ({"threads": "threads=layout((2, 0), (1, 2))"}, "at least 1"),
        ({"threads": "threads=layout((1024, 1024), (1, 1024))"}, "a tile has more than the limit"),
        ({"atom": "atom=4"}, "the atom must divide 2"),
        ({"atom": "atom=0"}, "the atom must divide 2"),
        ({"bounds": "bounds=(3,)"}, "bounds needs 2 values"),
        ({"thread": "4"}, "no thread 4 in a layout of 4"),
        ({"bounds": "bounds=(4, 10)"}, "not between 0 and the extents"),
        ({"bounds": "bounds=(3, 5)"}, r"cut through the atom at \[0, 4\]"),
        ({"values": "values=layout((2, 1), (1, 2))"}, "not contiguous"),
        ({"src": "view(A, 1, (3, 10), (8, 1))"}, "not aligned"),
        ({"src": "view(A, 2, (3, 10), (10, 1))"}, "out of bounds"),
        ({"dst": "view(B, 0, (3, 10), (0, 1))"}, "atoms of a copy overlap"),
    ],
)
def test_a_copy_with_no_single_answer_is_turned_away(changes, cause):
    with pytest.raises(CaseError, match=f"line 2: .*{cause}"):
        expect(case_with(**changes))


def test_too_many_copies_are_refused_before_any_is_made():
    # Running the first copy would be out of bounds.
    whole, one = "(1048576,), (1,)", "layout((1,), (1,))"
    copy = f"tiled_copy(view(A, 1, {whole}), view(B, 1, {whole}), 0, atom=1, threads={one}, values={one})"
    with pytest.raises(CaseError, match="limit of 4000000 loop steps"):
        expect(parse(f"def kernel(A: f32[1], B: f32[1]):\n for i in range(1000): {copy}"))
