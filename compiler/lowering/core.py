"""The statements that are left once all else has been expanded into plain loops."""

from typing import assert_never

from tilefuzz.compiler.errors import unexpected
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    Break,
    Call,
    ClippedStore,
    Continue,
    Copy,
    For,
    If,
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
    WarpOp,
    While,
)

CoreStmt = Store | Atomic | Let | Alloc | If | For | While | Barrier


def as_core(stmt: Stmt) -> CoreStmt:
    """Narrow a statement's type, so that a late pass can be total. Raises if it should have been expanded."""
    match stmt:
        case Store() | For() | If() | Let() | Alloc() | Barrier() | Atomic() | While():
            return stmt
        case Block() | Copy() | TiledCopy() | Alias() | Transfer() | ClippedStore():
            unexpected(stmt)
        case Break() | Continue() | Call() | WarpOp():
            unexpected(stmt)
    assert_never(stmt)
