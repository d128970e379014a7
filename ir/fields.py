"""Which fields of each node hold other nodes. That is read off their annotations, so none can be missed."""

from dataclasses import fields
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import Buffer, Expr
from tilefuzz.ir.layouts import Layout, Tiling
from tilefuzz.ir.statements import Kernel, Part, Stmt

Node = Expr | Stmt | Part | Buffer | Kernel

_NODE_CLASSES = frozenset(get_args(Node))
_PLAIN_CLASSES = frozenset({bool, int, float, str, DType, Layout, Tiling})


def child_fields(kind: type) -> tuple[str, ...]:
    """Name the fields that hold a node or a flat tuple of nodes. Raises `TypeError` if one is unclear."""
    annotations, found = get_type_hints(kind), []
    for field in fields(kind):
        annotation = annotations[field.name]
        items = get_args(annotation) if get_origin(annotation) is tuple else (annotation,)
        classes = {each for item in items for each in _classes(item)} - {NoneType, ...}
        if classes <= _NODE_CLASSES:
            found.append(field.name)
        elif not classes <= _PLAIN_CLASSES:
            raise TypeError(f"{kind.__name__}.{field.name} must hold either nodes or plain data")
    return tuple(found)


def _classes(annotation: object) -> set[object]:
    if get_origin(annotation) is Literal:
        return set(map(type, get_args(annotation)))
    if get_origin(annotation) in (Union, UnionType):
        return {each for member in get_args(annotation) for each in _classes(member)}
    return {annotation}


CHILD_FIELDS = {kind: child_fields(kind) for kind in get_args(Node)}
