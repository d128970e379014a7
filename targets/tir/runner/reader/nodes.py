"""Look at TIR nodes in one way, whichever TVM made them."""

from typing import Any, NamedTuple

Node = Any


class UnreadableError(Exception):
    """The stage holds something that has no sound meaning in our IR."""


class Element(NamedTuple):
    name: str
    bytes: int


_ELEMENTS = {
    "bool": Element("bool", 1),
    "int8": Element("i8", 1),
    "uint8": Element("u8", 1),
    "int16": Element("i16", 2),
    "uint16": Element("u16", 2),
    "int32": Element("i32", 4),
    "uint32": Element("u32", 4),
    "int64": Element("i64", 8),
    "uint64": Element("u64", 8),
    "float16": Element("f16", 2),
    "bfloat16": Element("bf16", 2),
    "float32": Element("f32", 4),
    "float64": Element("f64", 8),
    "float8_e4m3": Element("e4m3", 1),
    "float8_e4m3fn": Element("e4m3", 1),
    "float8_e5m2": Element("e5m2", 1),
    # Two of these share a byte, so no view or offset is read that would need their size.
    "int4": Element("i4", 1),
    "uint4": Element("u4", 1),
    "float4_e2m1fn": Element("e2m1", 1),
}
BYTES = dict(_ELEMENTS.values())
FLOATS = ("f16", "bf16", "f32", "f64", "e4m3", "e5m2", "e2m1")
WARP = 32
PACKED = ("i4", "u4", "e2m1")
# The built-ins with which host code launches a kernel.
KERNEL_LAUNCHES = ("call_ffi_kernel", "tvm_call_packed")


def kind(node: Node) -> str:
    return type(node).__name__


def identity(node: Node) -> int:
    """Give a node's address, to key it by, since `==` on TIR builds an expression."""
    return int(node.__chandle__())


def spelling(node: Node) -> str:
    """Give TVM's name for a node's dtype.

    From TVM 0.27 on, a node has a type that holds its dtype, and a pointer has no dtype.
    """
    return str(node.dtype if hasattr(node, "dtype") else getattr(node.ty, "dtype", "handle"))


def is_pointer(node: Node) -> bool:
    return spelling(node) == "handle"


def type_of(node: Node) -> tuple[str, int]:
    """The element type, by our name for it, and the lanes of an expression or a buffer."""
    spelt = spelling(node)
    element, _, lanes = spelt.partition("x")
    if element not in _ELEMENTS or not (lanes or "1").isdigit():
        raise UnreadableError(f"it uses the type {spelt}")
    return _ELEMENTS[element].name, int(lanes or 1)


def constant(node: Node) -> int:
    if isinstance(node, int):
        return node
    if kind(node) != "IntImm":
        raise UnreadableError(f"{node} is not a constant")
    return int(node.value)


def operator(node: Node) -> str:
    """The built-in that a call applies, without its dialect; empty for any other node."""
    if kind(node) != "Call" or kind(node.op) != "Op":
        return ""
    return str(node.op.name).removeprefix("tirx.").removeprefix("prim.")


def variable_of(buffer: Node) -> Node:
    """The variable that stands for a buffer's memory. From TVM 0.27 on, that is the buffer itself."""
    return buffer if kind(buffer) == "Var" else buffer.data


def buffer_of(load: Node) -> Node:
    return load.source if kind(load) == "TensorLoad" else load.buffer
