"""Read TileLang's intrinsics that take an address, and those that tell threads apart."""

import re
from collections.abc import Mapping
from dataclasses import replace

from . import memory
from .expressions import Expressions
from .lines import If, Line, Names, Simple, Value, compose, convert, effects_of, literal
from .memory import Pointer
from .nodes import (
    BYTES,
    PACKED,
    WARP,
    Node,
    UnreadableError,
    buffer_of,
    constant,
    operator,
    type_of,
    variable_of,
)
from .threads import Launch

# The first two hold a load of the element. The last has a type, a pointer and a flat index.
_ADDRESSES = ("address_of", "tl.access_ptr", "tvm_access_ptr")
_WIDE_LOAD, _WIDE_STORE = re.compile(r"tl\.ld[gs]\d+"), re.compile(r"tl\.st[gs](\d+)")
_ATOMICS = {f"tl.atomic_{name}_elem_op": f"atomic_{name}" for name in ("add", "min", "max", "or")}
_THREAD_FUNCTIONS = {
    "tl.get_lane_idx": f"({{}} % {WARP})",
    "tl.get_warp_idx": f"({{}} // {WARP})",
    "tl.get_warp_idx_sync": f"({{}} // {WARP})",
    "tl.get_warp_group_idx": f"({{}} // {4 * WARP})",
}


class Intrinsics(Expressions):
    """A valid case has no race, so the memory order of an atomic access changes nothing."""

    def __init__(self, names: Names, symbols: Mapping[str, int], for_cuda: bool) -> None:
        super().__init__(names, symbols, for_cuda)
        self._launch: Launch | None = None

    def pointer(self, node: Node) -> Pointer:
        if operator(node) not in _ADDRESSES:
            return super().pointer(node)
        if operator(node) == "tvm_access_ptr":
            base, position = self.pointer(node.args[1]), self.size(node.args[2])
        else:
            buffer = buffer_of(node.args[0])
            base = self.pointer(variable_of(buffer))
            position = memory.position(buffer, list(map(self.size, node.args[0].indices)), self.size)
        return Pointer(base.storage, base.offset + position * BYTES[_element_type(node)])

    def write_through_address(self, call: Node) -> Line | None:
        """Read a call that stores to an address or updates it, if it is one."""
        name = operator(call)
        if wide := _WIDE_STORE.fullmatch(name):
            address, words, *predicate = call.args
            dtype = _element_type(address)
            lanes = int(wide[1]) // 8 // BYTES[dtype]
            store = self._write("{} = {}", address, self._bits_as(words, dtype, lanes), lanes)
            return If(convert(self.value(predicate[0]), "bool"), [store]) if predicate else store
        if name != "tl.atomic_store_elem_op" and name not in _ATOMICS:
            return None
        if type_of(call.args[1])[1] > 1:
            raise UnreadableError("it has an atomic on a vector")
        template = f"{_ATOMICS[name]}({{}}, {{}})" if name in _ATOMICS else "{} = {}"
        return self._write(template, call.args[0], self.value(call.args[1]), 1)

    def _call(self, node: Node, dtype: str) -> Value:
        match name := operator(node):
            case "tl.__ldg":
                return self.value(node.args[0])
            case "tl.atomic_load_elem_op":
                return self._read(node.args[0], 1)
            case "tl.any_of" | "tl.all_of":
                return self._vote(name == "tl.any_of", *node.args)
            case "call_extern" if (callee := str(node.args[0].value)) in ("tl::Any", "tl::All"):
                return self._vote(callee == "tl::Any", *list(node.args)[1:])
            # A case's clusters have one block each.
            case "tl.block_rank_in_cluster":
                return literal(0, dtype)
            case _ if _WIDE_LOAD.fullmatch(operator(_uncast(node))):
                return self._bits_as(node, dtype, type_of(node)[1])
            case _ if name in _THREAD_FUNCTIONS and self._launch and not node.args:
                return compose(_THREAD_FUNCTIONS[name], dtype, self._launch.thread_index())
            case "tl.tl_shuffle_elect" if self._launch and constant(node.args[0]) == 0:
                return compose("({} == 0)", dtype, self._launch.thread_index())
        return super()._call(node, dtype)

    def _vote(self, is_any: bool, address: Node, count: Node) -> Value:
        lanes = self.size(count)
        votes = convert(self._read(address, lanes), "bool")
        each = (f"extract({{0}}, {lane})" if lanes > 1 else "{0}" for lane in range(lanes))
        return replace(compose(f"({(' or ' if is_any else ' and ').join(each)})", "bool", votes), lanes=1)

    def _bits_as(self, node: Node, dtype: str, lanes: int) -> Value:
        """Read a value's bits as another type. Wide accesses move words, but are read as their elements."""
        node = _uncast(node)
        if _WIDE_LOAD.fullmatch(operator(node)):
            address, *predicate = node.args
            value = self._read(address, lanes)
            if predicate:
                taken, zero = convert(self.value(predicate[0]), "bool"), convert(literal(0), value.dtype)
                value = compose("({} if {} else {})", value.dtype, value, taken, zero)
        else:
            value = self.value(node)
        if BYTES[value.dtype] != BYTES[dtype]:
            raise UnreadableError(f"it takes {value.dtype} for {dtype}, which has another width")
        return value if value.dtype == dtype else compose(f"bitcast({dtype}, {{}})", dtype, value)

    def _read(self, address: Node, lanes: int) -> Value:
        pointer, element = self._elements(address, lanes)
        return memory.loaded(pointer, element, _element_type(address))

    def _write(self, template: str, address: Node, value: Value, lanes: int) -> Simple:
        pointer, element = self._elements(address, lanes)
        text = template.format(element.text, convert(value, element.dtype).text)
        return Simple(text, effects_of([element, value]) | pointer.storage.on_write)

    def _elements(self, address: Node, lanes: int) -> tuple[Pointer, Value]:
        """Give the text of the `lanes` elements that start at an address, and the memory that they lie in."""
        dtype = _element_type(address)
        if operator(address) == "tvm_access_ptr":
            pointer, last = self.pointer(address.args[1]), self.value(address.args[2])
        else:
            buffer = buffer_of(address.args[0])
            pointer, (*outer, last) = self.pointer(variable_of(buffer)), self.indices(buffer, address.args[0])
            # `LowerIntrin` makes up a flat buffer, whose extent means nothing.
            if outer or buffer.strides or self.size(buffer.elem_offset):
                indices = [*outer, _ramp(last, lanes)]
                return pointer, memory.element(pointer, buffer, indices, self.names, self.size)
        return pointer, memory.flat_element(pointer, dtype, _ramp(last, lanes), self.names)


def _element_type(address: Node) -> str:
    if operator(address) not in _ADDRESSES:
        raise UnreadableError(f"it uses the pointer {address}")
    dtype, lanes = type_of(address.args[0])
    if lanes > 1 or dtype in PACKED:
        raise UnreadableError("it takes the address of a vector, or of a packed element")
    return dtype


def _ramp(first: Value, lanes: int) -> Value:
    if lanes == 1:
        return first
    return replace(compose(f"ramp({{}}, {first.dtype}(1), {lanes})", first.dtype, first), lanes=lanes)


def _uncast(node: Node) -> Node:
    while operator(node) == "reinterpret":
        node = node.args[0]
    return node
