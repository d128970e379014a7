import pytest

from tilefuzz.targets.emulated.runner.arguments import Scalar, TensorMap, bfloat16, floating, integer

HALVES = {"address": 256, "dtype": 6, "sizes": [64, 8], "strides": [128], "box": [32, 8], "swizzle": 2}


def test_numbers_get_the_bits_of_their_type():
    assert integer(-2, 2) == Scalar(0xFFFE, 2)
    assert floating(1.5, 4) == Scalar(0x3FC00000, 4)
    assert floating(-1e6, 2) == Scalar(0xFC00, 2)
    assert bfloat16(1.5) == Scalar(0x3FC0, 2)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"address": 264}, "address"),
        ({"sizes": [0, 8]}, "each size"),
        ({"strides": [136]}, "each stride"),
        ({"box": [32, 257]}, "each side"),
        ({"box": [4, 8]}, "multiple of 16 bytes"),
        ({"box": [64, 8]}, "fit its swizzle"),
    ],
)
def test_a_tensor_map_that_the_driver_would_refuse_is_refused(change, rule):
    TensorMap(**HALVES, element_strides=[1, 1])
    with pytest.raises(RuntimeError, match=f"since [^:]*{rule}"):
        TensorMap(**HALVES | change, element_strides=[1, 1])
