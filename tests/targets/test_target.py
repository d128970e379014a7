import pytest

from tilefuzz.targets.builtin import BuiltinTarget
from tilefuzz.targets.target import Settings, UsageError


def test_a_value_that_is_drawn_more_often_is_offered_once():
    class Weighted(BuiltinTarget):
        drawn_options = {"warps": (4, 1, 1, 2)}  # noqa: RUF012

    with pytest.raises(UsageError, match=r"warps must be one of \[4, 1, 2\], not 3"):
        Weighted(Settings()).check_options({"warps": 3})
