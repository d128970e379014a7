"""Find the accesses that a tensor descriptor can make, and say which descriptor each needs.

The rules are those of `make_tensor_descriptor`, and of a descriptor's `load` and `store` (language/core.py).
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BF16, BOOL, F16, F32, I32, I64
from tilefuzz.ir.expressions import (
    TRUE,
    Buffer,
    PaddedLoad,
    Shape,
    Slice,
    Var,
)
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.statements import ORDERED_LOOPS, Atomic, ClippedStore, For, Let, While
from tilefuzz.ir.walk import buffers_written, find, header, statements, walk
from tilefuzz.targets.outside.accesses import accesses
from tilefuzz.targets.triton.accesses import MemoryAccess, clips, divisor_of, extent_of, start_of, strides_of
from tilefuzz.targets.triton.barriers import commuting_buffers, loop_carried
from tilefuzz.transforms.intervals import Interval, Ranges, interval_of, loop_interval

ALIGNMENT = 16
MOST_AXES = 5
# The types of a descriptor's atomics (language/semantic.py, `descriptor_atomic_add` and the like).
_ATOMIC_TYPES = {
    "add": (I32, F32, F16, BF16),
    **dict.fromkeys(("min", "max", "and", "or", "xor"), (I32, I64)),
}


@dataclass(frozen=True)
class Descriptor:
    """Moves blocks of one shape to or from a buffer. A plain index is an axis of extent 1."""

    buffer: Buffer
    block: Shape
    # The bytes of the swizzle in shared memory. Only Gluon leaves this to its user.
    swizzle: int | None = None

    @property
    def strides(self) -> tuple[int, ...]:
        return strides_of(self.buffer)


def describable(case: Case) -> dict[MemoryAccess, Descriptor]:
    """Give a descriptor for each access that could go through one in all the case's runs."""
    fitting = list(_accesses(case))
    if not any(fits for _, fits in fitting):
        return {}
    barred = {access for access, fits in fitting if not fits}
    ordered = _needing_order(case, Counter(access.buffer for access, _ in fitting))
    return {
        access: Descriptor(access.buffer, tuple(map(extent_of, access.indices)))
        for access, _ in fitting
        if access not in barred and access.buffer not in ordered
    }


def _needing_order(case: Case, counts: Mapping[Buffer, int]) -> set[Buffer]:
    """Give the buffers in which a write may meet another access.

    TMA works apart from the threads, and no barrier of the language waits for it.
    """
    loops = [loop for loop in find(case.kernel, For) if loop.kind in ORDERED_LOOPS]
    revisited = {access.buffer for loop in loops for access in loop_carried(loop)}
    revisited |= {access.buffer for loop in find(case.kernel, While) for access in accesses(loop)}
    revisited -= commuting_buffers(case.kernel.body)
    return {buffer for buffer in buffers_written(case.kernel) if counts[buffer] > 1 or buffer in revisited}


def _accesses(case: Case) -> Iterator[tuple[MemoryAccess, bool]]:
    """Yield each access, and whether a descriptor fits it."""
    runs = [arguments_of(case.kernel, run) for run in case.inputs]
    given = {s: [int(run[s.name]) for run in runs] for s in case.kernel.scalars if s.dtype.is_integer}
    ranges = {scalar: Interval.around(*numbers) for scalar, numbers in given.items()}
    divisors = {scalar: math.gcd(*numbers) for scalar, numbers in given.items()}
    for stmt in statements(case.kernel.body):
        for node in (stmt, *walk(header(stmt))):
            if isinstance(node, MemoryAccess):
                yield node, _is_plain(node) and _is_aligned(node, divisors) and _starts_well(node, ranges)
        match stmt:
            case Let(var, value) if var.dtype.is_integer:
                ranges[var], divisors[var] = interval_of(value, ranges), divisor_of(value, divisors)
            case For(var, start, _, step):
                ranges[var] = loop_interval(stmt, ranges)
                divisors[var] = math.gcd(divisor_of(start, divisors), divisor_of(step, divisors))
            case Atomic(old=Var() as old):
                ranges.pop(old, None)
                divisors.pop(old, None)


def _is_plain(access: MemoryAccess) -> bool:
    """Tell whether an access asks for no more than a block of a parameter, with zeros outside it."""
    buffer, indices = access.buffer, access.indices
    if buffer.scope != "param" or buffer.dtype is BOOL or not 1 <= len(indices) <= MOST_AXES:
        return False
    if any(index.dtype is not I32 for index in indices):
        return False
    match access:
        case PaddedLoad():
            return access.where == TRUE and access.pad == access.like(0)
        case ClippedStore():
            return access.where == TRUE
        case Atomic():
            is_known = buffer.dtype in _ATOMIC_TYPES.get(access.op, ())
            return is_known and access.where == TRUE and access.old is None
    return True


def _is_aligned(access: MemoryAccess, divisors: Mapping[Var, int]) -> bool:
    """Tell whether the buffer's rows, and the start and length of the block's, are whole 16-byte pieces.

    That holds for a lone row too, since the hardware stores whole pieces past a ragged edge.
    """
    last, buffer = access.indices[-1], access.buffer
    if not isinstance(last, Slice):
        return False
    elements = math.gcd(buffer.shape[-1], last.extent, divisor_of(last.start, divisors))
    return elements * buffer.dtype.bytes % ALIGNMENT == 0


def _starts_well(access: MemoryAccess, ranges: Ranges) -> bool:
    """Tell whether TMA takes the block's corner. Only a load's may be negative (PTX ISA, "Tensors")."""
    if isinstance(access, PaddedLoad) or not clips(access):
        return True
    return all(interval_of(start_of(index), ranges).low >= 0 for index in access.indices)
