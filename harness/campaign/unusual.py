"""Tell what a kernel has that an ordinary one would not. A finding that needs less of it matters more."""

from collections.abc import Iterator

from tilefuzz.harness.campaign.constructs import loop_constructs
from tilefuzz.harness.reduce.order import is_degenerate, is_extreme
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BOOL, U16, U64
from tilefuzz.ir.expressions import Compare, Const
from tilefuzz.ir.statements import For, If
from tilefuzz.ir.walk import Node, walk

# These choose where a kernel runs, and every kernel has to make that choice.
PLACES = ("arch", "backend", "threads", "num_warps")


def unusual_parts(case: Case, target: str) -> list[str]:
    """Name each kind of unusual part once."""
    found = [part for node in walk(case.kernel) for part in _unusual(node)]
    found += [f"the option {key}" for key in case.options.get(target, {}) if key not in PLACES]
    found += ["several schedule steps"] * (len(case.schedule) > 1)
    return list(dict.fromkeys(found))


def _unusual(node: Node) -> Iterator[str]:
    if is_degenerate(node):
        yield "code that never runs"
    if is_extreme(node):
        yield "a very large constant"
    match node:
        case If(condition=Const()):
            yield "a constant condition"
        case Compare(left=left) if left.dtype is BOOL:
            yield "a comparison of conditions"
        case For() if "changed-bound" in loop_constructs(node):
            yield "a loop that overwrites its bound"
    dtype = getattr(node, "dtype", BOOL)
    if dtype.is_packed or dtype in (U16, U64):
        yield f"the type {dtype}"
