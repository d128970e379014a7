"""The parts of a parsed kernel."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class Register(NamedTuple):
    """`width` is in bits, and is 1 for a predicate."""

    name: str
    width: int


class Special(NamedTuple):
    name: str


class Not(NamedTuple):
    predicate: Register


@dataclass(frozen=True, eq=False)
class Variable:
    """`size` is in bytes, and is None for dynamic shared memory."""

    name: str
    space: str
    size: int | None
    initial: bytes = b""
    alignment: int = 1


class Address(NamedTuple):
    """`[base + offset]`, or `[map, {coordinates}]`."""

    base: "Operand"
    offset: int
    coordinates: "list[Operand] | None" = None


# A list is `{a, b}` or `a|b`. A string is a label, or a name that nothing declares. An int holds raw bits.
Operand = Register | Special | Not | Variable | Address | list["Operand"] | int | float | str


class Instruction(NamedTuple):
    """`text` is for quoting. It ends in a comment with the source line, where the PTX has that.

    `origin` is the place in the module's text, which all inlined copies of an instruction share.
    """

    opcode: str
    operands: list[Operand]
    guard: Operand | None
    text: str
    origin: int = 0


class Entry(NamedTuple):
    """A kernel. A string in `body` is a label."""

    parameters: list[Variable]
    body: list[Instruction | str]
    max_threads: int | None


def registers_in(operands: Iterable[Operand | None]) -> dict[str, int]:
    """Give the width of each register, by name."""
    found = {}
    for operand in operands:
        if type(operand) is Register:
            found[operand.name] = operand.width
        elif type(operand) is not int and isinstance(operand, (Address, Not, list)):
            found |= registers_in(operand)
    return found
