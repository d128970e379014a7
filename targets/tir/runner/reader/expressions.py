"""Read TIR's expressions: values, and the pointers that buffers are views through."""

import math
from collections.abc import Mapping
from dataclasses import replace

from . import memory
from .functions import WARP_FUNCTIONS, WHOLE_WARP_FUNCTIONS, function_of
from .lines import Effect, Names, Simple, Value, compose, convert, literal
from .memory import Pointer
from .nodes import (
    FLOATS,
    WARP,
    Node,
    UnreadableError,
    buffer_of,
    constant,
    identity,
    is_pointer,
    kind,
    operator,
    type_of,
    variable_of,
)
from .sizes import evaluate

Meaning = Value | Pointer

_BINARY = {
    "Add": "({} + {})",
    "Sub": "({} - {})",
    "Mul": "({} * {})",
    "Min": "min({}, {})",
    "Max": "max({}, {})",
    "LT": "({} < {})",
    "LE": "({} <= {})",
    "GT": "({} > {})",
    "GE": "({} >= {})",
    "EQ": "({} == {})",
    "NE": "({} != {})",
}
_DIVISIONS = {
    "FloorDiv": "({} // {})",
    "FloorMod": "({} % {})",
    "Div": "truncdiv({}, {})",
    "Mod": "truncmod({}, {})",
}
# Nodes from TVM 0.27 on, and calls before. Each has one form for integers and one for `bool`.
_BITWISE = {
    name: forms
    for names, forms in {
        ("BitwiseAnd", "bitwise_and"): ("({} & {})", "({} and {})"),
        ("BitwiseOr", "bitwise_or"): ("({} | {})", "({} or {})"),
        ("BitwiseXor", "bitwise_xor"): ("({} ^ {})", "({} != {})"),
        ("LShift", "shift_left"): ("({} << {})", ""),
        ("RShift", "shift_right"): ("({} >> {})", ""),
    }.items()
    for name in names
}
# The right side may rely on the left, because C does not evaluate it when the left decides.
_LOGIC = {"And": ("({} and {})", "({1} if {0} else False)"), "Or": ("({} or {})", "(True if {0} else {1})")}


class Expressions:
    """The variables in scope, and the meaning of expressions over them."""

    def __init__(self, names: Names, symbols: Mapping[str, int], for_cuda: bool) -> None:
        self.names, self._symbols, self._for_cuda = names, symbols, for_cuda
        # For a function whose parameters are unpacked by code that the reader leaves out.
        self.by_name: Mapping[str, Meaning] = {}
        # Whether a negative constant index counts from the end, as in TileLang's first stages.
        self.counts_from_end = False
        self.hoisted: list[Simple] = []
        self._meanings: dict[int, Meaning] = {}

    def bind(self, variable: Node, meaning: Meaning) -> None:
        self._meanings[identity(variable)] = meaning

    def meaning(self, node: Node) -> Meaning:
        return self.pointer(node) if is_pointer(node) or hasattr(node, "shape") else self.value(node)

    def size(self, node: Node) -> int:
        """Give the number that an extent, a stride or an offset stands for."""
        return evaluate(node, lambda variable: getattr(self._variable(variable), "number", None))

    def pointer(self, node: Node) -> Pointer:
        match operator(node):
            case "buffer_data" | "reinterpret":
                return self.pointer(node.args[0])
            case "handle_add_byte_offset" | "ptr_byte_offset":
                base = self.pointer(node.args[0])
                return Pointer(base.storage, base.offset + self.size(node.args[1]))
        if kind(node) == "Var" and isinstance(found := self._variable(node), Pointer):
            return found
        raise UnreadableError(f"it uses the pointer {node}")

    def indices(self, buffer: Node, access: Node) -> list[Value]:
        indices = list(map(self.value, access.indices))
        for axis, index in enumerate(indices if self.counts_from_end else ()):
            if index.number is not None and index.number < 0:
                indices[axis] = literal(index.number + self.size(buffer.shape[axis]), index.dtype)
        return indices

    def load(self, buffer: Node, indices: list[Value]) -> Value:
        return memory.load(self.pointer(variable_of(buffer)), buffer, indices, self.names, self.size)

    def store(self, buffer: Node, indices: list[Value], value: Value) -> Simple:
        return memory.store(self.pointer(variable_of(buffer)), buffer, indices, value, self.names, self.size)

    def value(self, node: Node) -> Value:
        dtype, lanes = type_of(node)
        value = self._value(node, dtype)
        if value.dtype != dtype or value.lanes not in (1, lanes):
            raise UnreadableError(f"the type of {node} does not follow from its operands")
        return value

    def _variable(self, node: Node) -> Meaning:
        found = self._meanings.get(identity(node)) or self.by_name.get(str(node.name))
        if found is None and str(node.name) in self._symbols:
            return literal(self._symbols[str(node.name)], type_of(node)[0])
        if found is None:
            raise UnreadableError(f"nothing defines {node.name}")
        return found

    def _value(self, node: Node, dtype: str) -> Value:
        match name := operator(node) or kind(node):
            case "Var" | "SizeVar" if isinstance(found := self._variable(node), Value):
                return found
            case "IntImm":
                return literal(node.value, dtype)
            case "FloatImm":
                spelling = repr(node.value if math.isfinite(node.value) else str(node.value))
                return Value(f"{dtype}({spelling})", dtype)
            case "BufferLoad" | "TensorLoad" if getattr(node, "predicate", None) is None:
                return self.load(buffer_of(node), self.indices(buffer_of(node), node))
            case "Cast" if not getattr(node, "annotations", None):
                return convert(self.value(node.value), dtype)
            case "Select":
                # CUDA gets `?:` for a scalar, and so never reads what is not chosen.
                operands = node.condition, node.true_value, node.false_value
                if self._for_cuda and type_of(node)[1] == 1:
                    return self._choice(dtype, *operands)
                return self._apply("select({}, {}, {})", dtype, *operands)
            case "Not":
                return self._apply("(not {})", dtype, node.a)
            case "Let":
                self.bind(node.var, self.value(node.value))
                return self.value(node.body)
            case "Broadcast":
                return self.value(node.value)
            case "Ramp":
                lanes = constant(node.lanes)
                return replace(
                    self._apply(f"ramp({{}}, {{}}, {lanes})", dtype, node.base, node.stride), lanes=lanes
                )
            case "Shuffle":
                return self._shuffle(node, dtype)
            case _ if name in _BINARY:
                return self._apply(_BINARY[name], dtype, node.a, node.b)
            case "Div" | "Mod" if dtype in FLOATS:
                return self._apply("({} / {})" if name == "Div" else "fmod({}, {})", dtype, node.a, node.b)
            case _ if name in _DIVISIONS and dtype not in FLOATS:
                value = self._apply(_DIVISIONS[name], dtype, node.a, node.b)
                return (
                    value
                    if kind(node.b) == "IntImm"
                    else replace(value, effects=value.effects | Effect.MAY_FAULT)
                )
            case _ if name in _LOGIC:
                left, right = self.value(node.a), self._lazy(node.b)
                return compose(_LOGIC[name][Effect.MAY_FAULT in right.effects], dtype, left, right)
            case _ if name in _BITWISE and (form := _BITWISE[name][dtype == "bool"]):
                left, right = map(self.value, node.args if operator(node) else (node.a, node.b))
                return compose(form, dtype, left, convert(right, dtype))
            case "BitwiseNot" | "bitwise_not":
                operand = node.args[0] if operator(node) else node.a
                return self._apply("(not {})" if dtype == "bool" else "(~{})", dtype, operand)
        return self._call(node, dtype)

    def _call(self, node: Node, dtype: str) -> Value:
        match operator(node):
            case "if_then_else":
                return self._choice(dtype, *node.args)
            case "likely" | "ignore_loop_partition" | "tvm_thread_invariant":
                return self.value(node.args[0])
            case "reinterpret" if type_of(node)[1] == type_of(node.args[0])[1]:
                return self._apply(f"bitcast({dtype}, {{}})", dtype, node.args[0])
            case "large_uint_imm":
                low, high = map(constant, node.args)
                return literal(high << 32 | low, dtype)
            case "tl.infinity":
                return Value(f'{dtype}("inf")', dtype)
            case name if name in WARP_FUNCTIONS and self.size(node.args[0]) % 2**WARP == 2**WARP - 1:
                return convert(self._warp_function(WARP_FUNCTIONS[name], *list(node.args)[1:4]), dtype)
            case name if name in WHOLE_WARP_FUNCTIONS:
                return convert(self._warp_function(WHOLE_WARP_FUNCTIONS[name], *node.args), dtype)
        if not (function := function_of(node)):
            raise UnreadableError(f"it uses {operator(node) or kind(node)}")
        template, operands = function
        # A count has the type of its operand in our IR, and not always in TIR.
        own = dtype if dtype == "bool" else type_of(operands[0])[0]
        return convert(self._apply(template, own, *operands), dtype)

    def _warp_function(self, name: str, operand: Node, *shuffled: Node) -> Value:
        """Read a call as a statement of its own, which waits in `hoisted` for the one that it is part of."""
        value, rest = self.value(operand), ""
        effects = value.effects
        if shuffled:
            lane = self.value(shuffled[0])
            rest, effects = f", {lane.text}, width={self.size(shuffled[1])}", effects | lane.effects
        if name in ("warp_any", "warp_all", "ballot"):
            value = convert(value, "bool")
        result = self.names.fresh(name)
        self.hoisted.append(Simple(f"{result} = {name}({value.text}{rest})", effects | Effect.VARIES))
        return Value(result, "u32" if name in ("ballot", "match_any") else value.dtype, effects=Effect.VARIES)

    def _lazy(self, node: Node) -> Value:
        """Read an operand that may not be evaluated, so that nothing in it can be hoisted."""
        before, value = len(self.hoisted), self.value(node)
        if len(self.hoisted) > before:
            raise UnreadableError("only some threads may reach a warp function")
        return value

    def _choice(self, dtype: str, condition: Node, *arms: Node) -> Value:
        return compose("({1} if {0} else {2})", dtype, self.value(condition), *map(self._lazy, arms))

    def _apply(self, template: str, dtype: str, *operands: Node) -> Value:
        return compose(template, dtype, *map(self.value, operands))

    def _shuffle(self, node: Node, dtype: str) -> Value:
        scalars = [
            vector
            if vector.lanes == 1
            else replace(compose(f"extract({{}}, {lane})", dtype, vector), lanes=1)
            for operand in node.vectors
            for vector in [self.value(operand)]
            for lane in range(type_of(operand)[1])
        ]
        chosen = [scalars[constant(index)] for index in node.indices]
        if len(chosen) == 1:
            return chosen[0]
        return replace(compose(f"pack({', '.join(['{}'] * len(chosen))})", dtype, *chosen), lanes=len(chosen))
