"""Who may touch an element: independent iterations, and the reach of local and shared buffers."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from tilefuzz.ir.statements import ATOMIC_OPERATORS, Atomic

# How an iteration touches an element. Any other mode is the operator of an accumulation.
READ = "read"
WRITE = "write"
# A write of the bits that are already there, in a stage.
REWRITE = "rewrite"
# A write by a block's `init`: nothing may come before it, and anything after.
INIT = "init"
# Atomic updates. Those of one mode commute, so any number of iterations may share an element for them.
ATOMIC_MODES = tuple(f"atomic_{op}" for op in ATOMIC_OPERATORS)


def atomic_mode(atomic: Atomic) -> str:
    """Give the mode of an atomic. One that tells the old value, or does not commute, is a plain write."""
    return f"atomic_{atomic.op}" if atomic.op in ATOMIC_OPERATORS and atomic.old is None else WRITE


@dataclass(slots=True)
class Use:
    """What one set of iterations has done to one element so far."""

    first: Hashable
    second: Hashable | None = None
    writers: tuple[Hashable, ...] = ()
    changed: bool = False
    # The operator, while every access has been an accumulation with it.
    operator: str | None = None


@dataclass(slots=True)
class Iterations:
    """One execution of an independent loop, or the instances of a block. `variables` names them."""

    kind: str
    variables: str
    is_checked: bool = True
    uses: dict[int, Use] = field(default_factory=dict)
    # What takes the place of `uses` for each buffer that holds tiles, by its address.
    tile_uses: dict[int, Any] = field(default_factory=dict)
    seen: set[Hashable] = field(default_factory=set)
    # What each thread offers its warp, and what each warp's reduction has come to.
    offered: dict[Hashable, Any] = field(default_factory=dict)
    combined: dict[int, Any] = field(default_factory=dict)

    def conflict(self, address: int, who: Hashable, mode: str) -> Hashable | None:
        """Record an access. Returns the iteration that it conflicts with, if there is one."""
        use = self.uses.get(address)
        if use is None:
            if mode == WRITE:
                self.uses[address] = Use(who, None, (who,), True, mode)
                return None
            if mode == INIT and self.kind == "reduce":
                return None
            use = self.uses[address] = Use(who, None, (), False, mode)
        other = use.second if use.first == who else use.first
        if use.first != who:
            use.second = who
        if use.operator != mode:
            use.operator = None
        if mode == READ:
            return other if use.changed and who not in use.writers else None
        accumulates = self.kind == "reduce" and use.operator not in (None, WRITE, INIT)
        commutes = accumulates or use.operator in ATOMIC_MODES
        if who not in use.writers and not commutes:
            use.writers += (who,)
        if mode == REWRITE:
            return None
        use.changed = True
        return None if commutes else other


# The independent iterations that a statement runs in, outermost first.
IterationVector = tuple[tuple[Iterations, Hashable], ...]
Owner = tuple[tuple[str, Hashable], ...]
PRIVATE_TO = {"local": ("grid", "threads"), "shared": ("grid",), "tile": ("grid",)}


def owner(iteration: IterationVector, scope: str) -> Owner:
    """Name the CUDA block or thread whose copy of a buffer this iteration sees."""
    return tuple(
        (iterations.kind, who) for iterations, who in iteration if iterations.kind in PRIVATE_TO[scope]
    )


def can_see(reader: Owner, writer: Owner) -> bool:
    """Tell whether the reader sees the writer's copy of a buffer.

    What is written outside a loop is there for all its iterations.
    """
    return reader[: len(writer)] == writer
