"""Expand each layout copy into a loop for each mode, around a vector loop that moves one atom."""

from dataclasses import replace

from tilefuzz.compiler.lowering.accesses import known_divisor
from tilefuzz.compiler.lowering.layouts import joined, modes, offset_of
from tilefuzz.ir.build import Names, loop, store
from tilefuzz.ir.expressions import Expr, Var
from tilefuzz.ir.layouts import IntTree, Layout, size
from tilefuzz.ir.statements import (
    Body,
    Copy,
    Kernel,
    Stmt,
    View,
)
from tilefuzz.ir.walk import buffers_read
from tilefuzz.transforms.bodies import Replacement, guarded, rewrite_statements, unused_names
from tilefuzz.transforms.loops import bound_once


def expand_copies(kernel: Kernel) -> Kernel:
    names = unused_names(kernel)

    def expand(stmt: Stmt) -> Replacement:
        return expanded(stmt, names) if isinstance(stmt, Copy) else stmt

    return replace(kernel, body=rewrite_statements(kernel.body, expand))


def expanded(copy: Copy, names: Names) -> Body:
    bindings: list[Stmt] = []

    def pinned(view: View) -> View:
        """Bind a view's offset first, since the copy may overwrite what it was loaded from."""
        if not buffers_read(view.offset):
            return view
        binding, offset = bound_once(view.offset, f"{view.buffer.name}_offset", names)
        bindings.extend(binding)
        return replace(view, offset=offset)

    src, dst = pinned(copy.src), pinned(copy.dst)
    atom, rest = atom_and_rest(src.layout)
    counters = [Var(names.fresh("atom")) for _ in rest]
    flags = []
    if copy.pred is not None:
        pred = replace(pinned(copy.pred), layout=full_predicate(copy.pred.layout, src.layout))
        flags.append(pred.buffer[atom_start(pred, counters)])
    lane, width = Var(names.fresh("lane")), size(atom.shape)
    target, source = (view.buffer[aligned(atom_start(view, counters), width) + lane] for view in (dst, src))
    nest = guarded(flags, [loop(lane, width, [store(target, source)], "vectorized")])
    for counter, mode in zip(counters, rest, strict=True):
        nest = (loop(counter, size(mode.shape), nest),)
    return (*bindings, *nest)


def atom_and_rest(layout: Layout) -> tuple[Layout, list[Layout]]:
    """Split `((V, REST_V), REST...)` into `V` and `[REST_V, REST...]`."""
    first, *rest = modes(layout)
    atom, rest_v = modes(first)
    return atom, [rest_v, *rest]


def is_reduced(pred_mode: IntTree, src_mode: IntTree) -> bool:
    """Whether a predicate's first mode is `REST_V` alone, where the source's is `(V, REST_V)`."""
    return isinstance(src_mode, tuple) and pred_mode == src_mode[1]


def full_predicate(pred: Layout, src: Layout) -> Layout:
    """The predicate in the shape `((1, REST_V), REST...)`."""
    first, *rest = modes(pred)
    if is_reduced(first.shape, modes(src)[0].shape):
        pred = joined(joined(Layout(1, 0), first), *rest)
    flags, atoms = ([mode.shape for mode in atom_and_rest(layout)[1]] for layout in (pred, src))
    assert flags == atoms, "the predicate does not have one flag for each atom"
    return pred


def atom_start(view: View, counters: list[Var]) -> Expr:
    return sum(map(offset_of, atom_and_rest(view.layout)[1], counters), view.offset)


def aligned(start: Expr, width: int) -> Expr:
    """Write an atom's start so that later passes can prove it aligned, as a valid case has it if enabled."""
    return start if known_divisor(start) % width == 0 else start // width * width
