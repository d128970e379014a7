"""Find the loops whose iterations become the programs of a launch."""

from dataclasses import replace

from tilefuzz.ir.control import jumps
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import Alloc, Body, For, Kernel, Let, Stmt
from tilefuzz.ir.walk import buffers_read
from tilefuzz.targets.outside.loops import constant_trips
from tilefuzz.transforms.bodies import rewrite_statements, unused_names, with_unique_names
from tilefuzz.transforms.lower_control import lower_jumps, lower_loop

# The most blocks along each axis of a CUDA grid.
MAX_GRID = (2**31 - 1, 65535, 65535)
# The values of the option `launch` with which a program takes several iterations in turn.
PERSISTENT = ("persistent", "flattened")


def only_work(body: Body) -> Stmt | None:
    """Give the one statement of a body that touches memory, if no other does."""
    work = [stmt for stmt in body if not isinstance(stmt, Alloc | Let) or buffers_read(stmt)]
    return work[0] if len(work) == 1 else None


def launched_nest(stmt: Stmt | None) -> list[For]:
    """List a `grid` loop, and those over tiles inside it of which each is all the work of the one before."""
    nest: list[For] = []
    while isinstance(stmt, For) and stmt.kind == "grid" and constant_trips(stmt):
        if nest and not has_tiles(stmt.body):
            break
        nest.append(stmt)
        stmt = only_work(stmt.body)
    return nest[: len(MAX_GRID)]


def with_flags(kernel: Kernel, may_return: bool) -> Kernel:
    """Turn `break` and `continue` into flags, since Triton has neither (compiler/code_generator.py).

    If a program `may_return`, a `continue` of the launch's own loop stays.
    """
    if not (may_return and any(jumps(loop.body) for loop in launched_nest(only_work(kernel.body)))):
        return lower_jumps(kernel)
    kernel = with_unique_names(kernel)
    names, kept = unused_names(kernel), launched_nest(only_work(kernel.body))[-1].var
    body = rewrite_statements(
        kernel.body,
        lambda stmt: stmt if isinstance(stmt, For) and stmt.var == kept else lower_loop(names, stmt),
    )
    return replace(kernel, body=body)
