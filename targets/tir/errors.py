"""Judge an exception alike in TVM and in its descendants.

A refusal is a message for the user about a documented limit. A failed internal check is none, even if it
has words, and so neither is "Cannot convert type boolx8 to CUDA type" or "no available layout found".
"""

from collections.abc import Iterable

from tilefuzz.ir.outcomes import Fault
from tilefuzz.ir.statements import Kernel
from tilefuzz.ir.walk import Node, children
from tilefuzz.targets.outside.errors import reply_fault
from tilefuzz.targets.outside.process import Reply

# The steps in which a script becomes TIR.
_FRONT_ENDS = ("parse", "frontend")
# TIR has no expression with such a constant operand: see `test_divide_by_zero` and `test_shift_bounds` in
# TVM's tests/python/tirx-base/test_tir_nodes.py. A pass that builds one from a valid program has failed.
_BAD_CONSTANTS = (r"Divide by zero", r"Shift amount must be")
# Python allows 1000 frames, and no parser or pass needs 25 for each level of a kernel.
_SHALLOW = 40


def tir_fault(reply: Reply, kernel: Kernel, refusals: Iterable[str]) -> Fault | None:
    """Return why `kernel` did not build, if it did not. `refusals` are those that only this compiler has."""
    shared = _BAD_CONSTANTS if reply.running in _FRONT_ENDS else ()
    is_deep = bool(reply.all("error")) and _depth(kernel) > _SHALLOW
    return reply_fault(reply, (*refusals, *shared), is_deep=is_deep)


def _depth(kernel: Kernel) -> int:
    depth = 0
    level: list[Node] = [kernel]
    while level:
        depth, level = depth + 1, [child for node in level for child in children(node)]
    return depth
