"""Parse one kernel of a PTX module into a flat list of labels and instructions.

Names are resolved here: nested scopes get registers and labels of their own, and calls are inlined.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from math import prod

from tilefuzz.devices.emulator.faults import KernelError, unsupported
from tilefuzz.devices.emulator.syntax import (
    Address,
    Entry,
    Instruction,
    Not,
    Operand,
    Register,
    Special,
    Variable,
)
from tilefuzz.ir.outcomes import Verdict

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
FUNCTION = re.compile(r"\.(entry|func)\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?([^{;]*)\{")
MODULE_VARIABLE = re.compile(
    r"\n(?:\.(?:visible|extern|weak|common) )*(\.(?:global|const|shared) (?:\.\w+ |\d+ )*([\w$]+)[^;]*);"
)
STATEMENT = re.compile(
    r"\s*+(?:([{}])|([\w$]++)\s*+:|\.loc\s([^\n]*)|(?:@(!?[\w$%]+)\s+)?(\.\w+|[\w.:]++(?:\s++\.[\w.:]++)*+)([^;]*+);|;|(\S))"
)
OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")
ADDRESS = re.compile(r"\[\s*([\w$%]+)\s*(?:\+?\s*(-?\w+)\s*)?(?:,\s*(\{[^}]*\})\s*)?\]")
FILE = re.compile(r'\.file\s+(\d+)\s+"([^"\n]*)"')
LOCATION = re.compile(r"(\d+)\s+(\d+)\s+(\d+)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
CLUSTER = re.compile(r"\.reqnctapercluster\s+(?:1\s*,\s*)*(?:[2-9]|1\d)")
VARIABLE = re.compile(
    r"\.(?P<space>global|const|shared|local|param)\s*(?:\.align\s+(?P<align>[1-9]\d{0,8})\s*)?"
    r"\.[a-z]+(?P<bits>8|16|32|64|128)\s+"
    r"(?:\.\w+\s+|\d+\s+)*(?P<name>[\w$]+)\s*(?P<shape>(?:\[\d{0,12}\])*)\s*(?:=(?P<initial>.*))?$",
    re.DOTALL,
)
REGISTERS = re.compile(r"\s*(?:\.v([24])\s*)?\.(pred|b?f16x2|bf16|b128|[bsuf](?:8|16|32|64))\s*([^.]*)")
SPECIAL = re.compile(
    r"%(n?(tid|ctaid|clusterid)\.[xyz]|cluster_n?cta(id\.[xyz]|rank)|laneid|n?warpid|n?smid"
    r"|lanemask_(eq|[lg][et])|dynamic_smem_size)"
)
CLOCKS = ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo")
DECIMAL = re.compile(r"-?\d+\.\d*(e[+-]?\d+)?")
# The functions that the driver supplies.
SYSTEM_CALLS = ("vprintf", "__assertfail")
ELEMENTS = {name: position for names in ("xyzw", "rgba") for position, name in enumerate(names)}
# Inlining can double a kernel with each level of calls.
MOST_INSTRUCTIONS = 2_000_000
NAMED_WIDTHS = {"pred": 1, "f16x2": 32, "bf16x2": 32, "bf16": 16}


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
        self.files = dict(FILE.findall(ptx))

    def entry(self, name: str) -> Entry:
        head = self.functions.get(name)
        if head is None or head[1] != "entry":
            raise KernelError(Verdict.HARNESS_ERROR, f"the module has no kernel named {name!r}")
        if CLUSTER.search(head[5]):
            raise unsupported("clusters")
        parser, parameters = Parser(self), variables(head[4])
        parser.function(head, parameters, callers=())
        parser.resolve_labels()
        bound = re.search(r"\.(?:max|req)ntid\s+(\d{1,9}(?:\s*,\s*\d{1,9})*)", head[5], re.ASCII)
        return Entry(parameters, parser.body, prod(map(int, bound[1].split(","))) if bound else None)


@dataclass
class Scope:
    """`suffix` keeps this scope's registers apart from others of the same name."""

    parent: "Scope | None"
    suffix: str
    names: dict[str, Operand] = field(default_factory=dict)
    families: dict[str, tuple[int, int]] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)

    def find(self, name: str) -> Operand | None:
        if name in self.names:
            return self.names[name]
        if kind := self.families.get(name.rstrip("0123456789")):
            return self.declare(name, *kind)
        return self.parent.find(name) if self.parent else None

    def label(self, name: str) -> str:
        return self.parent.label(name) if self.parent and name not in self.labels else name + self.suffix

    def declare(self, name: str, width: int, elements: int) -> Operand:
        """Declare a register. A vector is a list of registers."""
        if elements == 1:
            self.names[name] = Register(name + self.suffix, width)
        else:
            self.names[name] = [Register(f"{name}.{n}{self.suffix}", width) for n in range(elements)]
        return self.names[name]

    def declare_registers(self, declaration: str) -> None:
        match = REGISTERS.fullmatch(declaration)
        if not match:
            raise unsupported("this declaration", ".reg" + declaration)
        width = NAMED_WIDTHS.get(match[2]) or int(match[2][1:])
        kind = (64, 2) if width == 128 else (width, int(match[1] or 1))
        for name in "".join(match[3].split()).split(","):
            if name.endswith(">"):
                self.families[name.partition("<")[0]] = kind
            else:
                self.declare(name, *kind)


class Parser:
    def __init__(self, module: PtxModule) -> None:
        self.module = module
        self.body: list[Instruction | str] = []
        self.globals: dict[str, Variable] = {}
        self.suffixes = (f"#{n}" for n in count())
        self.references: list[tuple[list[Operand], Scope]] = []
        self.locations: dict[tuple[str, ...], str] = {}

    def resolve_labels(self) -> None:
        """Find each label in the nearest scope that has it, which may be further on in the text."""
        for labels, scope in self.references:
            labels[:] = [scope.label(label) if isinstance(label, str) else label for label in labels]

    def locate(self, directive: str) -> str:
        """Turn a `.loc` into a comment. Inlined code is named by the line that called it."""
        match = LOCATION.match(directive.strip())
        if not match or match[1] not in self.module.files or match[2] == "0":
            return ""
        here, caller = match.groups()[:3], match.groups()[3:]
        self.locations[here] = self.locations.get(caller) or f" // {self.module.files[match[1]]}:{match[2]}"
        return self.locations[here]

    def function(self, head: re.Match[str], arguments: list[Variable], callers: tuple[str, ...]) -> None:
        """Append a function's body. Its results and parameters are other names for `arguments`."""
        formals = variables(head[2]) + variables(head[4]) if callers else arguments
        if len(formals) != len(arguments) or len(self.body) > MOST_INSTRUCTIONS:
            raise unsupported(f"this call of {head[3]}")
        suffix, line = next(self.suffixes), ""
        scope = Scope(
            None, suffix, {formal.name: actual for formal, actual in zip(formals, arguments, strict=True)}
        )
        for match in STATEMENT.finditer(self.module.text, head.end()):
            brace, label, location, guard, opcode, rest, stray = match.groups()
            if opcode and opcode[0] == ".":
                self.directive(opcode, rest, scope)
            elif opcode:
                known = scope.names.get
                operands = [
                    known(text) or self.operand(text.strip(), scope) for text in OPERAND.findall(rest)
                ]
                condition = self.operand(guard, scope) if guard else None
                instruction = Instruction(
                    "".join(opcode.split()), operands, condition, match[0] + line, match.end()
                )
                if opcode.startswith("call"):
                    self.inline(instruction, (*callers, head[3]))
                elif callers and opcode.startswith("ret"):
                    self.body.append(instruction._replace(opcode="bra", operands=[suffix]))
                else:
                    self.body.append(instruction)
                    if opcode.startswith("bra"):
                        self.references.append((operands, scope))
            elif location:
                line = self.locate(location)
            elif label:
                scope.labels.add(label)
                self.body.append(label + scope.suffix)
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

    def directive(self, name: str, rest: str, scope: Scope) -> None:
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
                table = str(self.body.pop()).removesuffix(scope.suffix)
                labels: list[Operand] = [label.strip() for label in rest.split(",")]
                scope.names[table] = labels
                self.references.append((labels, scope))
            case ".pragma":
                pass
            case _:
                raise unsupported(f"the directive {name}", name + rest)

    def inline(self, call: Instruction, callers: tuple[str, ...]) -> None:
        name = next((operand for operand in call.operands if isinstance(operand, str)), "")
        passed = [item for operand in call.operands if isinstance(operand, list) for item in operand]
        arguments = [item for item in passed if isinstance(item, Variable)]
        if name in SYSTEM_CALLS and arguments == passed:
            self.body.append(call._replace(opcode=name, operands=passed))
            return
        if name not in self.module.functions or name in callers or call.guard or arguments != passed:
            raise unsupported("external, indirect, guarded or recursive calls", call.text)
        self.function(self.module.functions[name], arguments, callers)

    def operand(self, text: str, scope: Scope) -> Operand:
        if text[0] != "[" and (found := number(text) if text[0].isdigit() else scope.find(text)) is not None:
            return found
        if address := ADDRESS.fullmatch(text):
            offset = number(address[2] or "0")
            coordinates = self.operands(address[3], scope) if address[3] else None
            return text if offset is None else Address(self.operand(address[1], scope), offset, coordinates)
        if (value := number(text)) is not None:
            return value
        if text[0] in "{(" or "|" in text:
            return self.operands(text, scope)
        if text[0] == "!" and isinstance(predicate := scope.find(text[1:]), Register):
            return Not(predicate)
        if SPECIAL.fullmatch(text) or text in CLOCKS:
            return Special(text)
        if text in self.module.declarations:
            if text not in self.globals:
                self.globals[text] = variable(self.module.declarations[text])
            return self.globals[text]
        whole, _, element = text.partition(".")
        if element in ELEMENTS and isinstance(items := scope.find(whole), list):
            return items[ELEMENTS[element]] if ELEMENTS[element] < len(items) else text
        if DECIMAL.fullmatch(text):
            return float(text)
        return Register("_", 0) if text == "_" else text

    def operands(self, text: str, scope: Scope) -> list[Operand]:
        return [self.operand(item, scope) for item in re.findall(r"[^\s,|{}()]+", text)]
