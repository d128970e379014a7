import pickle

import pytest

from tilefuzz.compiler.cuda.program import prelude
from tilefuzz.generators import config
from tilefuzz.harness.reduce.order import PLAINEST_TYPES
from tilefuzz.ir.dtypes import DTYPES, SOURCE_TYPES, DType


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_a_type_has_the_width_of_its_array_and_stays_one_instance(dtype):
    assert max(dtype.bits, 8) == 8 * dtype.numpy.itemsize == 8 * dtype.bytes
    assert pickle.loads(pickle.dumps(dtype)) is dtype


def test_a_wrong_width_is_refused():
    with pytest.raises(AssertionError, match="float16 does not have 32 bits"):
        _ = DType("half", "float", "float16", 32).numpy


def test_every_type_is_in_the_tables_that_cannot_come_from_its_declaration():
    assert set(config.DTYPE_WEIGHTS) == set(config.INPUT_RANGES) == set(PLAINEST_TYPES) == set(SOURCE_TYPES)
    assert {name for name in DTYPES if f" {name};" not in prelude()} == {"bool"}
