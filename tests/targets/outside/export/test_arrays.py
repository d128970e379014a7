import numpy as np
import pytest

from tilefuzz.ir.dtypes import BF16, BOOL, E4M3, F16, F32, F64, I8, I64, U64
from tilefuzz.targets.outside.export.arrays import Library

NUMPY = Library("np")


@pytest.mark.parametrize("dtype", [BF16, E4M3, F16, F32, F64, I8, I64, U64], ids=str)
def test_any_array_is_read_back_as_it_was(dtype):
    values = np.random.default_rng(1).integers(0, 256, 96 * dtype.bytes, np.uint8).view(dtype.numpy)
    is_nan = values != values
    for array in (values[~is_nan], np.resize(values[~is_nan][:5], (3, 11))):
        read = eval(NUMPY.array(array), {"np": np})
        assert (read.dtype, read.shape, read.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (np.arange(3, 20, dtype="int8"), 'np.arange(3, 20).astype("int8")'),
        (np.arange(-1, -20, -1, dtype="int8"), 'np.arange(-1, -20, -1).astype("int8")'),
        ((np.arange(17, 217) % 61 + 1).astype("float16"), '(np.arange(17, 217) % 61 + 1).astype("float16")'),
        (np.resize(np.float32([0.1, -0.0]), 10), 'np.array([0.1, -0.0] * 5, dtype="float32")'),
        (
            np.resize(np.array([1, 0, 0], BOOL.numpy), 10),
            'np.array(([True, False, False] * 4)[:10], dtype="bool")',
        ),
    ],
)
def test_a_pattern_is_written_as_one(values, text):
    assert NUMPY.array(values) == text
