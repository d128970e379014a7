"""The small functions that a kernel may hand to Triton, such as the combining function of a reduction."""

import ast
import re
from collections.abc import Iterable

from tilefuzz.targets.outside.writer import indent

COMBINERS = {
    "+": "combine_add",
    "min": "combine_min",
    "max": "combine_max",
    "&": "combine_and",
    "|": "combine_or",
    "^": "combine_xor",
    "argmin": "combine_argmin",
    "argmax": "combine_argmax",
}
_CHOSEN_PAIR = "return tl.where(first, a, b), tl.where(first, i, j)"
_BODIES = {
    "combine_add(a, b)": ["return a + b"],
    "combine_min(a, b)": ["return tl.minimum(a, b).to(a.dtype)"],
    "combine_max(a, b)": ["return tl.maximum(a, b).to(a.dtype)"],
    "combine_and(a, b)": ["return a & b"],
    "combine_or(a, b)": ["return a | b"],
    "combine_xor(a, b)": ["return a ^ b"],
    "combine_argmin(a, i, b, j)": ["first = (a < b) | (a == b) & (i < j)", _CHOSEN_PAIR],
    "combine_argmax(a, i, b, j)": ["first = (a > b) | (a == b) & (i < j)", _CHOSEN_PAIR],
    "narrow_to_odd(x)": [
        "near = x.to(tl.float32)",
        "bits = near.to(tl.int32, bitcast=True)",
        "beyond = tl.where(tl.abs(x) > tl.abs(near), bits + 1, bits - 1)",
        "return tl.where((near != x) & (bits & 1 == 0), beyond, bits).to(tl.float32, bitcast=True)",
    ],
    "choose(condition, a, b)": ["if condition:", "    return a", "else:", "    return b"],
}


def jit_function(signature: str, lines: Iterable[str], decorator: str = "@triton.jit") -> str:
    return "\n".join([decorator, f"def {signature}:", *indent(list(lines) or ["pass"])])


def helpers_for(text: str) -> list[str]:
    """Define each of these functions that a text names."""
    words = set(re.findall(r"\w+", text))
    return [jit_function(head, lines) for head, lines in _BODIES.items() if head.partition("(")[0] in words]


def names_in(lines: Iterable[str]) -> tuple[list[str], set[str]]:
    """Give the variables that some lines of a kernel read, and those that they assign."""
    nodes = list(ast.walk(ast.parse("\n".join(lines))))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    known = {"tl", "libdevice", *(head.partition("(")[0] for head in _BODIES)}
    read = (name.id for name in names if isinstance(name.ctx, ast.Load) and name not in called)
    return sorted(set(read) - known), {name.id for name in names if isinstance(name.ctx, ast.Store)}
