"""Expand the calls of a case's own functions. Each call gets a copy of the body, in the caller's names."""

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from tilefuzz.ir import limits
from tilefuzz.ir.build import Names
from tilefuzz.ir.expressions import Buffer, Expr, Var
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import Body, Call, Let
from tilefuzz.ir.syntax.literals import error
from tilefuzz.ir.traits import bodies
from tilefuzz.ir.walk import Node, names, rewrite, walk


@dataclass
class Expansions:
    """What the calls of one case have come to so far."""

    nodes: int = 0
    called: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Function:
    name: str
    params: tuple[Buffer | Var, ...]
    body: Body
    expansions: Expansions

    def called_with(self, node: ast.Call, given: Sequence[Buffer | Expr], taken: Collection[str]) -> Call:
        """Expand a call where the names `taken` are in scope. A buffer goes by reference."""
        self._count(node)
        own = names((*self.params, *self.body))
        unused = Names([*own, *taken])
        renamed = {name: unused.fresh(name) for name in sorted(own) if name in taken}
        passed: dict[str, Buffer | Var] = {}
        bindings = []
        for param, value in zip(self.params, given, strict=True):
            self._check(node, param, value)
            if isinstance(value, Buffer | Var):
                passed[param.name] = value
            elif isinstance(param, Var):
                var = replace(param, name=renamed.get(param.name, param.name))
                bindings.append(Let(var, value, line=node.lineno))

        def visit(inner: Node) -> Node:
            if isinstance(inner, Buffer | Var):
                fallback = replace(inner, name=renamed.get(inner.name, inner.name))
                return passed.get(inner.name, fallback)
            return inner

        return Call((*bindings, *rewrite(self.body, visit)), self.name, line=node.lineno)

    def _count(self, node: ast.Call) -> None:
        self.expansions.called.add(self.name)
        self.expansions.nodes += 1 + sum(1 for _ in walk(self.body))
        if self.expansions.nodes > limits.CALLED_NODES:
            raise error(node, f"the calls come to more than the limit of {limits.CALLED_NODES} nodes")
        if _nesting(self.body) >= limits.STATEMENT_DEPTH:
            raise error(node, f"the call nests deeper than the limit of {limits.STATEMENT_DEPTH} statements")

    def _check(self, node: ast.Call, param: Buffer | Var, value: Buffer | Expr) -> None:
        if _type(param) != _type(value):
            raise error(node, f"{param.name} of {self.name} has the type {_type(param)}, not {_type(value)}")


def _type(value: Buffer | Expr) -> str:
    if isinstance(value, Buffer):
        return f"{value.dtype}{list(value.shape)}"
    return f"tile({value.dtype}{list(shape)})" if (shape := shape_of(value)) else str(value.dtype)


def _nesting(body: Body) -> int:
    return max((1 + _nesting(inner) for stmt in body for inner in bodies(stmt)), default=0)
