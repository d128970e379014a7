"""Write kernels in a language that is embedded in Python."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable

from tilefuzz.ir.build import Names
from tilefuzz.ir.dtypes import BOOL, I32, DType, Number
from tilefuzz.ir.expressions import Buffer, Const, Expr
from tilefuzz.ir.precedence import PRECEDENCE, next_tighter
from tilefuzz.ir.statements import Body, If, Let, Stmt, Store
from tilefuzz.targets.outside.errors import UnsupportedError

_SHORT_WORDS = {"T", "I", "R", "as", "do", "if", "in", "is", "or", "np", "tl"}
# The longer words are the generators' commonest, which a reader of an export should see as they are.
_FREE_NAME = re.compile(r"([A-Za-z]{1,2}|acc|Out|Index|Count)[0-9]*(_[0-9]+)*")


class Identifiers:
    """Gives each of the user's names one that is free in Python, TVMScript and CUDA C++."""

    def __init__(self) -> None:
        self._names = Names()
        self._given: dict[object, str] = {}

    def __call__(self, name: str, kind: str = "") -> str:
        """Give the identifier for a name. Equal names of different kinds get different ones."""
        if (name, kind) not in self._given:
            self._given[name, kind] = self._names.fresh(_safe_identifier(name))
        return self._given[name, kind]


def _safe_identifier(name: str) -> str:
    """Make a name that is no keyword or built-in of Python, TVMScript or CUDA C++.

    Those languages reserve too many words to list, but few short ones, and none that ends in `_`.
    """
    if _FREE_NAME.fullmatch(name) and name not in _SHORT_WORDS:
        return name
    stem = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:40]
    return f"{stem}_" if stem[:1].isalpha() else f"v{stem}_"


def type_name(dtype: DType) -> str:
    return dtype.numpy_name


def number(value: Number) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def unsupported_statement(stmt: Stmt) -> UnsupportedError:
    return UnsupportedError(f"there is no {type(stmt).__name__.lower()} statement in this dialect")


def lowered_only(expr: Expr) -> UnsupportedError:
    return UnsupportedError(f"{type(expr).__name__.lower()} belongs to lowered stages")


class PythonWriter(ABC):
    """Statements become lists of lines. A subclass dispatches, and adds what Python has no syntax for.

    Its methods raise `UnsupportedError`.
    """

    empty_body = "pass"

    def __init__(self) -> None:
        self.name = Identifiers()

    @abstractmethod
    def constant(self, constant: Const) -> str:
        """Write a constant with its type."""

    @abstractmethod
    def statement(self, stmt: Stmt) -> list[str]:
        """Write a statement. A dialect names every kind, so that mypy shows it a new one."""

    def store(self, stmt: Store) -> list[str]:
        return [f"{self.element(stmt.buffer, stmt.indices)} = {self.expr(stmt.value)}"]

    def let(self, stmt: Let) -> list[str]:
        return [f"{self.name(stmt.var.name)} = {self.expr(stmt.value)}"]

    def branch(self, stmt: If, condition: str = "") -> list[str]:
        """Write an `if` statement. A `condition` that is given stands for the statement's own."""
        lines = [f"if {condition or self.expr(stmt.condition)}:", *self.suite(stmt.then)]
        return [*lines, "else:", *self.suite(stmt.otherwise)] if stmt.otherwise else lines

    def body(self, body: Body) -> list[str]:
        lines = [line for stmt in body for line in self.statement(stmt)]
        return lines or [self.empty_body]

    def suite(self, body: Body) -> list[str]:
        return indent(self.body(body))

    def element(self, buffer: Buffer, indices: tuple[Expr, ...]) -> str:
        return f"{self.name(buffer.name)}[{', '.join(map(self.plain, indices)) or '()'}]"

    def plain(self, expr: Expr, within: str = "or") -> str:
        """Write an expression in a place where a bare Python integer is known to mean an `int32`."""
        if isinstance(expr, Const) and expr.dtype is I32:
            return str(expr.value)
        return self.expr(expr, within)

    def expr(self, expr: Expr, within: str = "or") -> str:
        """Write an expression as an operand of the operator `within`."""
        text, op = self._expr(expr)
        return f"({text})" if PRECEDENCE[op] < PRECEDENCE[within] else text

    @abstractmethod
    def _expr(self, expr: Expr) -> tuple[str, str]:
        """Give an expression's text and its outermost operator. A dialect names every kind."""

    def _infix(self, op: str, left: Expr, right: Expr) -> str:
        tighter = next_tighter(op)
        # Python would chain two comparisons, and would itself compute with two bare integers.
        chains = left.dtype is BOOL and op not in ("and", "or")
        write_left = self.expr if isinstance(right, Const) else self.plain
        return f"{write_left(left, tighter if chains else op)} {op} {self.plain(right, tighter)}"
