"""Stage cast loads and stores through local buffers, so that the casts and the copies vectorise apart."""

from collections import Counter
from dataclasses import replace

from tilefuzz.compiler.lowering.accesses import (
    Access,
    Branch,
    Path,
    accesses_in,
    defined_in,
    is_straight,
    rewrite_accesses,
    uses,
)
from tilefuzz.ir.build import Names, store
from tilefuzz.ir.expressions import Buffer, Cast, Expr, Load, Var
from tilefuzz.ir.statements import (
    Alloc,
    For,
    Kernel,
    Stmt,
    Store,
)
from tilefuzz.ir.walk import buffers_read, find, substitute
from tilefuzz.transforms.bodies import Replacement, guarded, rewrite_statements, unused_names
from tilefuzz.transforms.loops import constant_extent

MOST_STAGED_LANES = 256


def stage_casts(kernel: Kernel) -> Kernel:
    names = unused_names(kernel)

    def stage(stmt: Stmt) -> Replacement:
        if isinstance(stmt, For) and stmt.kind == "vectorized" and is_straight(stmt.body):
            lanes = constant_extent(stmt)
            if lanes and lanes <= MOST_STAGED_LANES:
                return staged(stmt, lanes, names)
        return stmt

    return replace(kernel, body=rewrite_statements(kernel.body, stage))


def staged(loop: For, lanes: int, names: Names) -> Replacement:
    elements = stageable_elements(loop)
    if not elements:
        return loop
    slots = {
        element: Buffer(names.fresh(f"{element.buffer.name}_staged"), element.dtype, (lanes,), "local")[
            loop.var
        ]
        for element in elements
    }

    def redirect(access: Access, _: Path) -> Access:
        slot = slots.get(element_of(access))
        return access if slot is None else replace(access, buffer=slot.buffer, indices=slot.indices)

    written = defined_in(loop.body)
    before: list[Stmt] = []
    after: list[Stmt] = []
    for element, paths in elements.items():
        for path in paths:
            if element.buffer in written:
                after.append(copy_loop(loop, path, store(element, slots[element]), names))
            else:
                before.append(copy_loop(loop, path, store(slots[element], element), names))
    allocations = [Alloc(slot.buffer) for slot in slots.values()]
    return [*allocations, *before, replace(loop, body=rewrite_accesses(loop.body, redirect)), *after]


def element_of(access: Access) -> Load:
    return access.buffer[access.indices]


def stageable_elements(loop: For) -> dict[Load, list[Path]]:
    """The elements that meet a cast, each with the paths that lead to it. All their accesses can move."""
    casts = find(loop.body, Cast)
    accesses = accesses_in(loop.body) if casts else []
    paths: dict[Load, list[Path]] = {}
    for element, path in dict.fromkeys((element_of(access), path) for access, path in accesses):
        paths.setdefault(element, []).append(path)
    cast = {node.value for node in casts} | {
        element_of(access) for access, _ in accesses if isinstance(access, Store) and find(access.value, Cast)
    }
    loaded = {access.buffer for access, _ in accesses if isinstance(access, Load)}
    defined = defined_in(loop.body)
    elements_per_buffer = Counter(element.buffer for element in paths)

    def can_move(element: Load) -> bool:
        buffer, (index,) = element.buffer, element.indices
        is_private = buffer not in defined or (buffer not in loaded and elements_per_buffer[buffer] == 1)
        conditions = [branch.condition for path in paths[element] for branch in path]
        is_plain = uses(index, [loop.var]) and not buffers_read(index)
        return is_private and is_plain and not any(uses(expr, defined) for expr in (index, *conditions))

    return {
        element: found
        for element, found in paths.items()
        if element in cast and element.buffer.scope != "local" and can_move(element)
    }


def copy_loop(loop: For, path: Path, copy: Store, names: Names) -> For:
    lane = Var(names.fresh(loop.var.name))
    return substitute(replace(loop, body=guarded(enclosing_guards(path), [copy])), {loop.var: lane})


def enclosing_guards(path: Path) -> list[Expr]:
    """The conditions under which an access runs, outermost first."""
    return [branch_guard(branch) for branch in path]


def branch_guard(branch: Branch) -> Expr:
    return branch.predicate
