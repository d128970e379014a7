"""Give numbers to the shapes and strides that a function learns only at run time. A case fixes them all."""

import math
import operator as python
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .nodes import Node, UnreadableError, kind, operator

_VARIABLES = ("Var", "SizeVar")
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "Add": python.add,
    "Sub": python.sub,
    "Mul": python.mul,
    "Min": min,
    "Max": max,
    "FloorDiv": python.floordiv,
    "FloorMod": python.mod,
    "Div": lambda left, right: math.trunc(left / right),
    "Mod": lambda left, right: int(math.fmod(left, right)),
    "shift_left": python.lshift,
    "shift_right": python.rshift,
    "bitwise_and": python.and_,
}


class Parameter(NamedTuple):
    """`dtype` is our name for it. A scalar has no `shape`, and a buffer without gaps no `strides`."""

    name: str
    dtype: str
    shape: Sequence[int] | None
    strides: Sequence[int] | None = None


def row_major(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def symbols_of(function: Node, parameters: Sequence[Parameter]) -> dict[str, int]:
    """Give the value of each variable that is an extent or a stride of a parameter, by its name."""
    buffers = getattr(function, "buffer_map", {})
    symbols: dict[str, int] = {}
    for variable, (_, _, shape, strides) in zip(function.params, parameters, strict=False):
        if shape is not None and hasattr(buffer := buffers.get(variable, variable), "shape"):
            declared = [*buffer.shape, *buffer.strides]
            for size, number in zip(declared, [*shape, *(strides or row_major(shape))], strict=False):
                if kind(size) in _VARIABLES:
                    symbols[str(size.name)] = number
    return symbols


def evaluate(node: Node, known: Callable[[Node], int | None]) -> int:
    """Work out a whole number from constants, and from the variables whose values are `known`."""
    if isinstance(node, int):
        return node
    match name := operator(node) or kind(node):
        case "IntImm":
            return int(node.value)
        case "Cast":
            return evaluate(node.value, known)
        case _ if name in _VARIABLES and (number := known(node)) is not None:
            return number
        case _ if name in _ARITHMETIC:
            left, right = node.args if operator(node) else (node.a, node.b)
            try:
                return _ARITHMETIC[name](evaluate(left, known), evaluate(right, known))
            except (ZeroDivisionError, ValueError):
                pass
    raise UnreadableError(f"{node} is not a constant")
