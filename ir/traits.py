"""Declare, once, each node's bodies, the names that it declares, and the buffers that it reads and writes.

Each function speaks of the node itself, and not of those inside it. `walk.py` has the sums over a subtree.
"""

from typing import assert_never

from tilefuzz.ir.expressions import (
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Expr,
    Extract,
    Load,
    Pack,
    Ramp,
    Select,
    Unary,
    Var,
)
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Barrier,
    Block,
    Body,
    Copy,
    For,
    If,
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
)


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    """Give the bodies directly inside a statement, in the order of the text."""
    match stmt:
        case Store() | Let() | Alloc() | Barrier() | Copy() | TiledCopy() | Alias() | Transfer():
            return ()
        case For():
            return (stmt.body,)
        case If():
            return stmt.then, stmt.otherwise
        case Block():
            return stmt.init, stmt.body
    assert_never(stmt)


def declarations(stmt: Stmt) -> tuple[Var | Buffer, ...]:
    match stmt:
        case Store() | If() | Barrier() | Copy() | TiledCopy() | Transfer():
            return ()
        case For() | Let():
            return (stmt.var,)
        case Alloc() | Alias():
            return (stmt.buffer,)
        case Block():
            return tuple(axis.var for axis in stmt.axes)
    assert_never(stmt)


def reads(node: Stmt | Expr) -> tuple[Buffer, ...]:
    match node:
        case Load():
            return (node.buffer,)
        case Const() | Var() | Unary() | Binary() | Compare() | Select() | Cast():
            return ()
        case Bitcast() | Ramp() | Pack() | Extract():
            return ()
        case Store() | Let() | Alloc() | If() | For() | Barrier() | Block() | Alias():
            return ()
        case Copy():
            return (node.src.buffer, node.pred.buffer) if node.pred else (node.src.buffer,)
        case TiledCopy() | Transfer():
            return (node.src.buffer,)
    assert_never(node)


def writes(stmt: Stmt) -> tuple[Buffer, ...]:
    """An expression writes nothing. A write through an alias names the alias, and not its base."""
    match stmt:
        case Store():
            return (stmt.buffer,)
        case Let() | Alloc() | If() | For() | Barrier() | Block() | Alias():
            return ()
        case Copy() | TiledCopy() | Transfer():
            return (stmt.dst.buffer,)
    assert_never(stmt)
