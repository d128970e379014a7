"""The parts of the language that a target gets only if it asks for them, beside tiles and atomics."""

from enum import StrEnum

from tilefuzz.ir.expressions import Bitcast, Math
from tilefuzz.ir.functions import INEXACT_FUNCTIONS
from tilefuzz.ir.statements import Break, Call, Continue, WarpOp, While
from tilefuzz.ir.walk import Node


class Feature(StrEnum):
    """Each value completes the sentence "The target takes no ..."."""

    MATH = "exact functions"
    INEXACT = "inexact functions"
    BITCASTS = "bit casts"
    WHILE_LOOPS = "while loops"
    JUMPS = "break or continue"
    CALLS = "calls"
    WARP_OPS = "warp operations"
    TUNING_STEPS = "tuning steps"


_FEATURES: dict[type, Feature] = {
    Bitcast: Feature.BITCASTS,
    While: Feature.WHILE_LOOPS,
    Break: Feature.JUMPS,
    Continue: Feature.JUMPS,
    Call: Feature.CALLS,
    WarpOp: Feature.WARP_OPS,
}


def feature_of(node: Node) -> Feature | None:
    """Give the feature that this very node needs, if any."""
    if isinstance(node, Math):
        return Feature.INEXACT if node.function in INEXACT_FUNCTIONS else Feature.MATH
    return _FEATURES.get(type(node))
