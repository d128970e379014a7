"""Parse one kernel of a PTX module into a flat list of labels and instructions.

Names are resolved here: nested scopes get registers of their own, and calls are inlined.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from math import prod
from typing import NamedTuple

from tilefuzz.devices.emulator.faults import KernelError, unsupported
from tilefuzz.ir.outcomes import Verdict

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
FUNCTION = re.compile(r"\.(entry|func)\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?([^{;]*)\{")
MODULE_VARIABLE = re.compile(
    r"\n(?:\.(?:visible|extern|weak|common) )*(\.(?:global|const|shared) (?:\.\w+ |\d+ )*([\w$]+)[^;]*);"
)
STATEMENT = re.compile(
    r"\s*(?:([{}])|([\w$]+)\s*:|\.loc\s[^\n]*|(?:@(!?[\w$%]+)\s+)?(\.\w+|[\w.:]+)([^;]*);|;|(\S))"
)
OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")
ADDRESS = re.compile(r"\[\s*([\w$%]+)\s*(?:\+?\s*(-?\w+)\s*)?\]")
VARIABLE = re.compile(
    r"\.(?P<space>global|const|shared|local|param)\s*(?:\.align\s+(?P<align>[1-9]\d{0,8})\s*)?"
    r"\.[a-z]+(?P<bits>8|16|32|64|128)\s+"
    r"(?:\.\w+\s+|\d+\s+)*(?P<name>[\w$]+)\s*(?P<shape>(?:\[\d{0,12}\])*)\s*(?:=(?P<initial>.*))?$",
    re.DOTALL,
)
REGISTERS = re.compile(r"\s*\.(pred|b?f16x2|bf16|[bsuf](?:8|16|32|64))\s*([^.]*)")
SPECIAL = re.compile(r"%(n?(tid|ctaid)\.[xyz]|laneid)")
# Inlining can double a kernel with each level of calls.
MOST_INSTRUCTIONS = 2_000_000
NAMED_WIDTHS = {"pred": 1, "f16x2": 32, "bf16x2": 32, "bf16": 16}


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
    base: "Operand"
    offset: int


# A list is `{a, b}` or `a|b`. A string is a label, or a name that nothing declares. An int holds raw bits.
Operand = Register | Special | Not | Variable | Address | list["Operand"] | int | str


class Instruction(NamedTuple):
    opcode: str
    operands: list[Operand]
    guard: Operand | None
    text: str


class Entry(NamedTuple):
    """A kernel. A string in `body` is a label."""

    parameters: list[Variable]
    body: list[Instruction | str]
    max_threads: int | None


@lru_cache(maxsize=4096)
def number(text: str) -> int | None:
    """The bits of an integer, `0f` or `0d` literal."""
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", text):
        return int(text[2:], 16)
    if re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|0[bB][01]+|[1-9][0-9]{0,19}|0)U?", text):
        return int(text.removesuffix("U"), 0)
    return 32 if text == "WARP_SZ" else None


def variable(declaration: str) -> Variable:
    match = VARIABLE.search(declaration.strip())
    if not match:
        raise unsupported("this declaration", declaration)
    size, initial = int(match["bits"]) // 8, b""
    for item in re.findall(r"[^\s,{}]+", match["initial"] or ""):
        if (value := number(item)) is None:
            raise unsupported("this initial value", declaration)
        initial += (value % 256**size).to_bytes(size, "little")
    if "[]" in match["shape"]:
        return Variable(match["name"], match["space"], len(initial) or None, initial)
    elements = prod(map(int, re.findall(r"\d+", match["shape"])))
    return Variable(match["name"], match["space"], size * elements, initial, int(match["align"] or 1))


def variables(declarations: str | None) -> list[Variable]:
    return [variable(text) for text in (declarations or "").split(",") if text.strip()]


class PtxModule:
    """An index of a module's functions and variables. Nothing is parsed until a kernel needs it."""

    def __init__(self, ptx: str) -> None:
        self.text = COMMENT.sub("", ptx)
        self.functions = {match[3]: match for match in FUNCTION.finditer(self.text)}
        self.declarations = {name: text for text, name in MODULE_VARIABLE.findall(self.text)}

    def entry(self, name: str) -> Entry:
        head = self.functions.get(name)
        if head is None or head[1] != "entry":
            raise KernelError(Verdict.HARNESS_ERROR, f"the module has no kernel named {name!r}")
        parser, parameters = Parser(self), variables(head[4])
        parser.function(head, parameters, callers=())
        bound = re.search(r"\.(?:max|req)ntid\s+(\d{1,9}(?:\s*,\s*\d{1,9})*)", head[5], re.ASCII)
        return Entry(parameters, parser.body, prod(map(int, bound[1].split(","))) if bound else None)


@dataclass
class Scope:
    """`suffix` keeps this scope's registers apart from others of the same name."""

    parent: "Scope | None"
    suffix: str
    names: dict[str, Operand] = field(default_factory=dict)
    families: dict[str, int] = field(default_factory=dict)

    def find(self, name: str) -> Operand | None:
        if name in self.names:
            return self.names[name]
        if width := self.families.get(name.rstrip("0123456789")):
            register = self.names[name] = Register(name + self.suffix, width)
            return register
        return self.parent.find(name) if self.parent else None

    def declare_registers(self, declaration: str) -> None:
        match = REGISTERS.fullmatch(declaration)
        if not match:
            raise unsupported("this declaration", ".reg" + declaration)
        width = NAMED_WIDTHS.get(match[1]) or int(match[1][1:])
        for name in "".join(match[2].split()).split(","):
            if name.endswith(">"):
                self.families[name.partition("<")[0]] = width
            else:
                self.names[name] = Register(name + self.suffix, width)


class Parser:
    def __init__(self, module: PtxModule) -> None:
        self.module = module
        self.body: list[Instruction | str] = []
        self.globals: dict[str, Variable] = {}
        self.suffixes = (f"#{n}" for n in count())

    def function(self, head: re.Match[str], arguments: list[Variable], callers: tuple[str, ...]) -> None:
        """Append a function's body. Its results and parameters are other names for `arguments`."""
        formals = variables(head[2]) + variables(head[4]) if callers else arguments
        if len(formals) != len(arguments) or len(self.body) > MOST_INSTRUCTIONS:
            raise unsupported(f"this call of {head[3]}")
        suffix = next(self.suffixes)
        scope = Scope(
            None, suffix, {formal.name: actual for formal, actual in zip(formals, arguments, strict=True)}
        )
        for match in STATEMENT.finditer(self.module.text, head.end()):
            brace, label, guard, opcode, rest, stray = match.groups()
            if opcode and opcode[0] == ".":
                self.directive(opcode, rest, scope, suffix)
            elif opcode:
                operands = [self.operand(text.strip(), scope, suffix) for text in OPERAND.findall(rest)]
                condition = self.operand(guard, scope, suffix) if guard else None
                instruction = Instruction(opcode, operands, condition, match[0][:-1])
                if opcode.startswith("call"):
                    self.inline(instruction, (*callers, head[3]))
                elif callers and opcode.startswith("ret"):
                    self.body.append(instruction._replace(opcode="bra", operands=[suffix]))
                else:
                    self.body.append(instruction)
            elif label:
                self.body.append(label + suffix)
            elif brace == "{":
                scope = Scope(scope, next(self.suffixes))
            elif brace and scope.parent:
                scope = scope.parent
            elif brace:
                self.body.append(suffix)
                return
            elif stray:
                break
        raise unsupported(f"the syntax of {head[3]}")

    def directive(self, name: str, rest: str, scope: Scope, suffix: str) -> None:
        match name:
            case ".reg":
                scope.declare_registers(rest)
            case ".local" | ".shared" | ".param":
                # What is passed to a call belongs to one thread, as its stack does.
                declared = variable((".local" if name == ".param" else name) + rest)
                scope.names[declared.name] = self.globals.setdefault(
                    declared.name + ("" if name == ".shared" else scope.suffix), declared
                )
            case ".branchtargets" if self.body and isinstance(self.body[-1], str):
                table = str(self.body.pop()).removesuffix(suffix)
                scope.names[table] = [label.strip() + suffix for label in rest.split(",")]
            case ".pragma":
                pass
            case _:
                raise unsupported(f"the directive {name}", name + rest)

    def inline(self, call: Instruction, callers: tuple[str, ...]) -> None:
        name = next((operand.partition("#")[0] for operand in call.operands if isinstance(operand, str)), "")
        passed = [item for operand in call.operands if isinstance(operand, list) for item in operand]
        arguments = [item for item in passed if isinstance(item, Variable)]
        if name not in self.module.functions or name in callers or call.guard or arguments != passed:
            raise unsupported("external, indirect, guarded or recursive calls", call.text)
        self.function(self.module.functions[name], arguments, callers)

    def operand(self, text: str, scope: Scope, suffix: str) -> Operand:
        if (found := scope.find(text)) is not None or (found := number(text)) is not None:
            return found
        if address := ADDRESS.fullmatch(text):
            offset = number(address[2] or "0")
            return text if offset is None else Address(self.operand(address[1], scope, suffix), offset)
        if text[0] in "{(" or "|" in text:
            return [self.operand(item, scope, suffix) for item in re.findall(r"[^\s,|{}()]+", text)]
        if text[0] == "!" and isinstance(predicate := scope.find(text[1:]), Register):
            return Not(predicate)
        if SPECIAL.fullmatch(text):
            return Special(text)
        if text in self.module.declarations:
            if text not in self.globals:
                self.globals[text] = variable(self.module.declarations[text])
            return self.globals[text]
        return Register("_", 0) if text == "_" else text + suffix
