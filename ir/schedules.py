"""The schedule steps as data: what each takes and returns, and whether a schedule names real things."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tilefuzz.ir.case import CaseError, Ref, Step
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.statements import Block, For, Kernel
from tilefuzz.ir.walk import find

ROOT = "root"
MAX_FACTOR = 2**20
# The kinds of argument that are strings, and those that are numbers, with their least and greatest value.
WORDS = {
    "scope": ("local", "shared", "global"),
    "binding": ("grid", "threads"),
    "layout": ("tile", "interleave", "transpose", "regroup"),
    "order": ("source", "latest-first"),
}
NUMBERS = {"factor": (1, MAX_FACTOR), "axis": (0, 32), "size": (1, 256), "offset": (0, 256), "stage": (0, 8)}


@dataclass(frozen=True)
class Signature:
    """A `variadic` step takes any number of further arguments of its last kind."""

    takes: tuple[str, ...]
    returns: tuple[str, ...] = ()
    variadic: bool = False

    def kinds(self, step: Step) -> tuple[str, ...]:
        """Give the kind of each argument of a step that has this signature."""
        return self.takes + self.takes[-1:] * (len(step.args) - len(self.takes))


BASIC_SIGNATURES = {
    "split": Signature(("loop", "factor"), ("loop", "loop")),
    "fuse": Signature(("loop", "loop"), ("loop",)),
    "reorder": Signature(("loop",), variadic=True),
    "vectorize": Signature(("loop",)),
    "unroll": Signature(("loop",)),
    "bind": Signature(("loop", "binding")),
    "cache_read": Signature(("block", "buffer", "scope"), ("block",)),
    "cache_write": Signature(("block", "buffer", "scope"), ("block",)),
    "compute_at": Signature(("block", "loop")),
    "reverse_compute_at": Signature(("block", "loop")),
    "compute_inline": Signature(("block",)),
    "reverse_compute_inline": Signature(("block",)),
}
# These need format 2, and only a target that asks for them gets them.
TUNING_SIGNATURES = {
    "decompose_reduction": Signature(("block", "loop"), ("block",)),
    "rfactor": Signature(("loop", "axis"), ("block",)),
    "transform_layout": Signature(("block", "layout", "axis", "size")),
    "storage_align": Signature(("block", "axis", "size", "offset")),
    "software_pipeline": Signature(("loop", "order", "stage", "stage"), variadic=True),
}
SIGNATURES = BASIC_SIGNATURES | TUNING_SIGNATURES


def is_tuned(schedule: Sequence[Step]) -> bool:
    """Tell whether a schedule has any of the tuning steps."""
    return any(step.op in TUNING_SIGNATURES for step in schedule)


def check_schedule(kernel: Kernel, schedule: Sequence[Step]) -> None:
    """Raise `CaseError` unless each step has the right arguments and names things that exist.

    Whether a step is legal, or its loop still exists, is for a compiler to say.
    """
    if not schedule:
        return
    counts = Counter[tuple[str, Ref | str]]([("block", ROOT)])
    counts.update(("loop", Ref(loop.var.name)) for loop in find(kernel, For))
    counts.update(("block", block.name) for block in find(kernel, Block))
    counts.update(("buffer", Ref(buffer.name)) for buffer in set(find(kernel, Buffer)))
    for step in schedule:
        signature = _signature(step)
        for kind, argument in zip(signature.kinds(step), step.args, strict=True):
            _check_argument(step, kind, argument, counts)
        for kind, name in zip(signature.returns, step.results, strict=False):
            if any(counts[other, Ref(name)] for other in ("loop", "block", "buffer")):
                raise CaseError(f"{step.op}: the name {name} is already taken", step.line)
            counts[kind, Ref(name)] = 1


def _signature(step: Step) -> Signature:
    if step.op not in SIGNATURES:
        raise CaseError(f"unknown schedule step {step.op}; the steps are {', '.join(SIGNATURES)}", step.line)
    signature = SIGNATURES[step.op]
    surplus = len(step.args) - len(signature.takes)
    if surplus < 0 or (surplus and not signature.variadic):
        raise CaseError(f"{step.op} takes ({', '.join(signature.takes)})", step.line)
    if len(step.results) not in (0, len(signature.returns)):
        raise CaseError(f"{step.op} returns {len(signature.returns)} values", step.line)
    return signature


def _check_argument(
    step: Step, kind: str, argument: Ref | str | int, counts: Counter[tuple[str, Ref | str]]
) -> None:
    shown = argument.name if isinstance(argument, Ref) else repr(argument)
    if kind in NUMBERS:
        low, high = NUMBERS[kind]
        if not (isinstance(argument, int) and low <= argument <= high):
            raise CaseError(f"{step.op}: the {kind} must be from {low} to {high}, not {shown}", step.line)
    elif kind in WORDS:
        if argument not in WORDS[kind]:
            raise CaseError(f"{step.op}: the {kind} must be one of {WORDS[kind]}, not {shown}", step.line)
    elif isinstance(argument, int) or not counts[kind, argument]:
        raise CaseError(f"{step.op}: there is no {kind} {shown}", step.line)
    elif counts[kind, argument] > 1:
        raise CaseError(f"{step.op}: more than one {kind} is called {shown}", step.line)


def without_steps(schedule: Sequence[Step], dropped: Collection[int]) -> tuple[Step, ...]:
    """The schedule less the steps at these positions, and less all that use their results."""
    kept = []
    lost: set[Ref] = set()
    for position, step in enumerate(schedule):
        if position in dropped or lost.intersection(step.args):
            lost.update(map(Ref, step.results))
        else:
            kept.append(step)
    return tuple(kept)
