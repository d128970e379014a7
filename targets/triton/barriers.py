"""Say which accesses of a Triton program can race.

Triton chooses which thread holds which lane, anew for each access, and orders nothing in global memory.
So two accesses to one buffer need a barrier between them if either writes. That holds even for an update
in place, because several threads may load a lane that one of them stores. `tl.debug_barrier` is the
language's only way to "synchronize all threads in a block" (language/core.py).
"""

from collections import defaultdict

from tilefuzz.ir.expressions import Binary, Buffer, Const, Expr, Var
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import ATOMIC_OPERATORS, Alloc, Atomic, Body, For
from tilefuzz.ir.walk import buffers_read, declared, find, walk
from tilefuzz.targets.outside.accesses import Access, accesses, own_accesses
from tilefuzz.targets.triton.accesses import extent_of, memory_accesses, start_of
from tilefuzz.transforms.affine import affine_of


def commuting_buffers(body: Body) -> set[Buffer]:
    """Give the buffers whose accesses need no order: all are atomics of one operation, with no old value."""
    kinds: dict[Buffer, set[str]] = defaultdict(set)
    for node in walk(body):
        for access in own_accesses(node):
            kinds[access.buffer].add(node.op if isinstance(node, Atomic) and node.old is None else "")
    return {buffer for buffer, own in kinds.items() if len(own) == 1 and own <= ATOMIC_OPERATORS.keys()}


def loop_carried(loop: For) -> list[Access]:
    """List the accesses that a later trip may meet. It meets none where each trip has its own slice."""
    made = accesses(loop.body)
    if loop.kind == "grid":
        # Its iterations are independent, but take turns at one workspace.
        own = {alloc.buffer for alloc in find(loop.body, Alloc)}
        return [access for access in made if access.buffer in own]
    inner = {symbol for symbol in map(declared, walk(loop.body)) if isinstance(symbol, Var)}
    own_slices: dict[Buffer, set[tuple[int, Expr]]] = {}
    for node in memory_accesses(loop.body):
        moving = {each for each in enumerate(node.indices) if _moves_on(each[1], loop, inner)}
        own_slices[node.buffer] = own_slices.get(node.buffer, moving) & moving
    return [access for access in made if not own_slices.get(access.buffer)]


def _moves_on(index: Expr, loop: For, inner: set[Var]) -> bool:
    """Tell whether no two trips of a loop share a value of an index. `inner` has its body's variables."""
    if start_of(index) == loop.var and extent_of(index) == 1:
        return True
    stride = _stride(start_of(index), loop, inner) if not shape_of(start_of(index)) else None
    return stride is not None and abs(stride) >= extent_of(index)


def _stride(expr: Expr, loop: For, inner: set[Var]) -> int | None:
    """Give what each trip adds to an integer, or None if that is not known to be a constant."""
    if expr.dtype.bits < 32 or not isinstance(loop.step, Const):
        return None
    total = 0
    for atom, factor in affine_of(expr).terms.items():
        match atom:
            case Var() if atom == loop.var:
                total += factor * int(loop.step.value)
            case Binary("//", left, Const(int(size))) if (
                size and (step := _stride(left, loop, inner)) and step % size == 0
            ):
                total += factor * step // size
            case _ if buffers_read(atom) or not {loop.var, *inner}.isdisjoint(find(atom, Var)):
                return None
    return total
