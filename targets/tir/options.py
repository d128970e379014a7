"""The options that the writers of TVM and of its descendants share."""

from collections.abc import Mapping, Sequence

from tilefuzz.ir.case import OptionValue

# The first value is the plain spelling.
SPELLINGS: Mapping[str, Sequence[OptionValue]] = {
    "bind_bounds": (False, True),
    "zero_minus": (False, True),
}
