import numpy as np

from tilefuzz import expect, parse
from tilefuzz.harness.checking.judge import DIFFERENCES_KEPT, judge
from tilefuzz.harness.report.maps import maps
from tilefuzz.ir.outcomes import Observation
from tilefuzz.targets.target import Result


def maps_of(text, spoil):
    case = parse(text)
    expected = expect(case)
    actual = {b.name: np.array(expected[0].buffers[b.name]).reshape(b.shape) for b in case.kernel.buffers}
    spoil(actual["B"])
    result = Result([Observation({name: values.ravel() for name, values in actual.items()})], device="cpu")
    return list(maps(case, judge(expected, result)))


def test_a_map_tells_wrong_values_from_stray_writes():
    def spoil(values):
        values[1, 1:] = 0

    (drawn,) = maps_of("def kernel(A: i32[2, 4], B: i32[2, 4]):\n B[:, 0:3] = A[:, 0:3]", spoil)
    assert drawn.paths == {
        "right": "M0 0H3v1H0zM0 1H1v1H0z",
        "wrong": "M1 1H3v1H1z",
        "stray": "M3 1H4v1H3z",
        "grid": "",
    }


def test_a_map_has_more_wrong_elements_than_the_differences_that_are_kept():
    def spoil(values):
        values[:, 16:] = 0

    (drawn,) = maps_of("def kernel(B: i32[2, 32, 64]):\n B[:, :, :] = 1", spoil)
    assert drawn.wrong == 2048 > DIFFERENCES_KEPT
    assert drawn.paths["wrong"] == "".join(f"M0 {row}H64v1H0z" for row in [*range(16, 32), *range(48, 64)])


def test_a_long_buffer_is_folded_and_shows_the_part_that_is_wrong():
    def spoil(values):
        values[9001] = 0

    (drawn,) = maps_of("def kernel(B: i32[9010]):\n B[:] = 1", spoil)
    assert (drawn.rows, drawn.columns, drawn.paths["wrong"]) == (range(256, 282), range(32), "M9 25H10v1H9z")
