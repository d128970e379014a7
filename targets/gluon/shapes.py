"""Find the shape of every expression in the Triton source that the shared writer makes."""

import ast
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tilefuzz.ir.expressions import Shape
from tilefuzz.ir.shapes import broadcast, with_extent, with_new_axis
from tilefuzz.targets.gluon.functions import Function

REDUCTIONS = ("sum", "min", "max", "xor_sum", "reduce_or", "reduce")
SCANS = ("cumsum", "associative_scan")


def called(node: ast.AST) -> str:
    """Give the `NAME` of a call of `tl.NAME`, and nothing for any other node."""
    match node:
        case ast.Call(ast.Attribute(ast.Name("tl"), name)):
            return name
    return ""


def argument(call: ast.Call, position: int, keyword: str = "") -> Any:
    """Give the value of a constant argument, or None if it is left out."""
    given = [*call.args[position : position + 1], *(k.value for k in call.keywords if k.arg == keyword)]
    return ast.literal_eval(given[0]) if given else None


def keeps_dims(call: ast.Call) -> bool:
    return any(each.arg == "keep_dims" for each in call.keywords)


def new_axes(subscript: ast.Subscript) -> list[int]:
    """List the positions of `None` in a subscript such as `[:, None]`."""
    parts = subscript.slice.elts if isinstance(subscript.slice, ast.Tuple) else [subscript.slice]
    return [n for n, part in enumerate(parts) if isinstance(part, ast.Constant) and part.value is None]


def operands(node: ast.AST) -> list[ast.expr]:
    """List the expressions directly in a node, with the values of its keywords."""
    children = (each.value if isinstance(each, ast.keyword) else each for each in ast.iter_child_nodes(node))
    return [child for child in children if isinstance(child, ast.expr)]


def callee(stmt: ast.stmt, defined: Mapping[str, ast.FunctionDef]) -> ast.FunctionDef | None:
    """Give the function that a statement calls, if it was a `Call` of the case.

    It is called only here, and its parameters and results have the names that the caller has for them.
    """
    match stmt:
        case ast.Assign(_, ast.Call(ast.Name(name))) | ast.Expr(ast.Call(ast.Name(name))):
            return defined[name] if name.startswith("function") else None
    return None


def assigned_names(stmt: ast.Assign) -> list[str]:
    return [node.id for node in ast.walk(stmt.targets[0]) if isinstance(node, ast.Name)]


class Shapes(dict[ast.AST, Shape]):
    """Maps each expression that `kernel` reaches to its shape. A tuple has that of its members.

    `declarations` has the assignments to names that were not yet in scope.
    """

    def __init__(self, defined: Mapping[str, ast.FunctionDef], functions: Mapping[str, Function]) -> None:
        self.defined, self._functions = defined, functions
        self._variables: dict[str, Shape] = {}
        self.declarations: set[ast.stmt] = set()
        self._body(defined["kernel"].body, set())

    def _body(self, body: Sequence[ast.stmt], outer: set[tuple[str, Shape]]) -> None:
        scope = set(outer)
        for stmt in body:
            if function := callee(stmt, self.defined):
                passed = {each.arg for each in function.args.args}
                self._body(function.body, {each for each in scope if each[0] in passed})
            elif isinstance(stmt, ast.Assign):
                named = dict.fromkeys(assigned_names(stmt), self._record(stmt.value))
                if not scope.issuperset(named.items()):
                    self.declarations.add(stmt)
                scope.update(named.items())
                self._variables |= named
            elif not isinstance(stmt, ast.Return):
                if isinstance(stmt, ast.For):
                    self._variables[ast.unparse(stmt.target)] = ()
                for each in operands(stmt):
                    self._record(each)
                self._body(getattr(stmt, "body", ()), scope)
                self._body(getattr(stmt, "orelse", ()), scope)

    def _record(self, node: ast.expr) -> Shape:
        inner = [self._record(each) for each in operands(node)]
        match node:
            case ast.Name(name):
                shape = self._variables.get(name, ())
            case ast.Subscript(value):
                shape = self[value]
                for axis in new_axes(node):
                    shape = with_new_axis(shape, axis, 1)
            case ast.Call(ast.Name(name)) if name in self._functions:
                shape = self._functions[name].shape
            case ast.Call(_, [_, *_]) if (own := self._of_call(node)) is not None:
                shape = own
            case _:
                shape = broadcast(*inner)
        self[node] = shape
        return shape

    def _of_call(self, call: ast.Call) -> Shape | None:
        """Give the shape of a call, or None if it works element by element."""
        first = self[call.args[0]]
        match called(call):
            case "arange":
                return (argument(call, 1) - argument(call, 0),)
            case "full" | "zeros":
                return tuple(argument(call, 0))
            case "broadcast_to" | "reshape":
                return tuple(argument(call, 1))
            case "ravel":
                return (math.prod(first),)
            case "expand_dims":
                return with_new_axis(first, argument(call, 1), 1)
            case "trans":
                return first[::-1]
            case "permute":
                return tuple(first[axis] for axis in argument(call, 1))
            case "join":
                return (*first, 2)
            case "split":
                return first[:-1]
            case "gather":
                return self[call.args[1]]
            case name if name in REDUCTIONS:
                axis = argument(call, 1, "axis")
                return () if axis is None else with_extent(first, axis, *[1] * keeps_dims(call))
            case "squeeze":
                return with_extent(first, argument(call, 1))
            case "histogram":
                return (argument(call, 1),)
        return None
