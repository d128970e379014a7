"""The statements that are left once tiles, blocks, copies and transfers have been expanded into loops."""

from typing import assert_never

from tilefuzz.compiler.errors import unexpected
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    ClippedStore,
    Copy,
    For,
    If,
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
)

CoreStmt = Store | Atomic | Let | Alloc | If | For | Barrier


def as_core(stmt: Stmt) -> CoreStmt:
    """Narrow a statement's type, so that a late pass can be total. Raises if it should have been expanded."""
    match stmt:
        case Store() | For() | If() | Let() | Alloc() | Barrier() | Atomic():
            return stmt
        case Block() | Copy() | TiledCopy() | Alias() | Transfer() | ClippedStore():
            unexpected(stmt)
    assert_never(stmt)
