"""Turn each block into a guard, bindings and its body. Afterwards no two declarations share a name."""

from tilefuzz.ir.build import all_of
from tilefuzz.ir.statements import Block, Body, Kernel, Let, Stmt
from tilefuzz.transforms.bodies import Replacement, guarded, rewrite_statements, with_unique_names


def lower_blocks(kernel: Kernel) -> Kernel:
    return Kernel(kernel.params, rewrite_statements(with_unique_names(kernel).body, lower_block), "lowered")


def lower_block(stmt: Stmt) -> Replacement:
    if not isinstance(stmt, Block):
        return stmt
    bindings = (Let(axis.var, axis.value) for axis in stmt.axes)
    return guarded([stmt.where], (*bindings, *initialization(stmt), *stmt.body))


def initialization(block: Block) -> Body:
    is_first = all_of(axis.var.equals(0) for axis in block.axes if axis.kind == "reduce")
    return guarded([is_first], block.init) if block.init else ()
