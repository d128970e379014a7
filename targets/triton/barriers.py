"""Say which accesses of a Triton program can race.

Triton chooses which thread holds which lane, anew for each access, and orders nothing in global memory.
So two accesses to one buffer need a barrier between them if either writes. That holds even for an update
in place, because several threads may load a lane that one of them stores. `tl.debug_barrier` is the
language's only way to "synchronize all threads in a block" (language/core.py).
"""

from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.statements import For
from tilefuzz.targets.outside.accesses import Access, accesses


def loop_carried(loop: For) -> list[Access]:
    """List the accesses that a later trip may meet. It meets none where each trip has its own slice."""
    made = accesses(loop.body)
    own_axes: dict[Buffer, set[int]] = {}
    for access in made:
        axes = {axis for axis, index in enumerate(access.indices or ()) if index == loop.var}
        own_axes[access.buffer] = own_axes.get(access.buffer, axes) & axes
    return [access for access in made if not own_axes[access.buffer]]
