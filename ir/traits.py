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
    Math,
    Pack,
    PaddedLoad,
    Ramp,
    Select,
    TileOp,
    Unary,
    Var,
)
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    Body,
    Break,
    Call,
    ClippedStore,
    Continue,
    Copy,
    For,
    If,
    Let,
    Stmt,
    StmtBase,
    Store,
    TiledCopy,
    Transfer,
    WarpOp,
    While,
)


def body_fields(stmt: Stmt) -> tuple[str, ...]:
    """Name the fields that hold a statement's bodies, in the order of the text."""
    match stmt:
        case For() | While() | Call():
            return ("body",)
        case Store() | Let() | Alloc() | Break() | Continue() | WarpOp():
            return ()
        case If():
            return "then", "otherwise"
        case Block():
            return "init", "body"
        case Barrier() | Copy() | TiledCopy() | Alias() | Transfer() | ClippedStore() | Atomic():
            return ()
    assert_never(stmt)


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    """Give the bodies directly inside a statement, in the order of the text."""
    return tuple(getattr(stmt, name) for name in body_fields(stmt))


def declarations(stmt: Stmt) -> tuple[Var | Buffer, ...]:
    """Give the variables and buffers that a statement brings into scope."""
    match stmt:
        case Store() | If() | Barrier() | Copy() | TiledCopy() | Transfer() | ClippedStore():
            return ()
        case While() | Break() | Continue() | Call():
            return ()
        case WarpOp():
            return (stmt.result,)
        case For() | Let():
            return (stmt.var,)
        case Alloc() | Alias():
            return (stmt.buffer,)
        case Block():
            return tuple(axis.var for axis in stmt.axes)
        case Atomic():
            return () if stmt.old is None else (stmt.old,)
    assert_never(stmt)


def lasting_declarations(stmt: Stmt) -> tuple[Var | Buffer, ...]:
    """Give what a statement declares for those after it. One that has bodies declares for these alone."""
    return () if body_fields(stmt) else declarations(stmt)


def reads(node: Stmt | Expr) -> tuple[Buffer, ...]:
    """Give the buffers that a node reads. A read through an alias names the alias, and not its base."""
    match node:
        case Var() | Const() | Binary():
            return ()
        case Load() | PaddedLoad() | Atomic():
            return (node.buffer,)
        case Unary() | Compare() | Select() | Cast() | Bitcast() | Ramp() | Pack() | Extract() | TileOp():
            return ()
        case Store() | Let() | Alloc() | If() | For() | Barrier() | Block() | Alias() | ClippedStore():
            return ()
        case Math() | While() | Break() | Continue() | Call() | WarpOp():
            return ()
        case Copy():
            return (node.src.buffer, node.pred.buffer) if node.pred else (node.src.buffer,)
        case TiledCopy() | Transfer():
            return (node.src.buffer,)
    assert_never(node)


def writes(stmt: Stmt) -> tuple[Buffer, ...]:
    """Give the buffers that a statement writes, aliases by their own name. No expression writes any."""
    match stmt:
        case Store() | ClippedStore() | Atomic():
            return (stmt.buffer,)
        case Let() | Alloc() | If() | For() | Barrier() | Block() | Alias():
            return ()
        case While() | Break() | Continue() | Call() | WarpOp():
            return ()
        case Copy() | TiledCopy() | Transfer():
            return (stmt.dst.buffer,)
    assert_never(stmt)


def accesses(node: Stmt | Expr) -> tuple[Buffer, ...]:
    """Give the buffers that a node reads or writes."""
    return reads(node) + writes(node) if isinstance(node, StmtBase) else reads(node)
