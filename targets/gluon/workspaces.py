"""Keep in shared memory a temporary that Triton's writer has given a workspace in global memory.

It becomes one flat array, and its accesses become `gather`, `scatter` and `atomic_scatter_add` or the like.
"""

import ast
import math
import re
from collections.abc import Mapping

from tilefuzz.ir.dtypes import BOOL, F32
from tilefuzz.ir.expressions import Buffer, Shape
from tilefuzz.ir.statements import Atomic, Body
from tilefuzz.ir.walk import find
from tilefuzz.targets.gluon import shared
from tilefuzz.targets.gluon.functions import Function, Functions
from tilefuzz.targets.gluon.shapes import Shapes, called
from tilefuzz.targets.gluon.style import GluonStyle
from tilefuzz.targets.gluon.tensors import drawn_layout
from tilefuzz.targets.triton import tiles
from tilefuzz.targets.triton.values import Value, triton_type

MOST_BYTES = 8192


def fits_shared_memory(temporary: Buffer, workspace: Buffer, scope: Body) -> bool:
    """Tell whether a workspace is small, and shared memory has all its atomics (language/_semantic.py)."""
    dtype = temporary.dtype
    if dtype is BOOL or dtype != workspace.dtype or workspace.size * dtype.bytes > MOST_BYTES:
        return False
    ops = {atomic.op for atomic in find(scope, Atomic) if atomic.buffer == temporary}
    return "cas" not in ops if dtype.is_integer else ops <= ({"add", "exchange"} if dtype is F32 else set())


class SharedWorkspaces(ast.NodeTransformer):
    """Rewrites the functions of a script. `workspaces` maps each workspace to the name of its temporary."""

    def __init__(self, workspaces: Mapping[Buffer, str], style: GluonStyle, functions: Functions) -> None:
        self._workspaces = {each.name: (each, name) for each, name in workspaces.items()}
        self._style, self._functions = style, functions

    def rewrite(self, defined: Mapping[str, ast.FunctionDef]) -> None:
        if self._workspaces:
            self._shapes, signature = Shapes(defined, self._functions.by_name), defined["kernel"].args
            signature.args = [each for each in signature.args if each.arg not in self._workspaces]
            for function in defined.values():
                self.generic_visit(function)

    def declarations(self) -> list[str]:
        """Write the allocations. Each ends in a spare element for disabled lanes, and starts as zeros."""
        lines = []
        for identifier, (workspace, name) in self._workspaces.items():
            shape, dtype = (1 << workspace.size.bit_length(),), workspace.dtype
            kind, variant = str(self._style.of("shared", name)), self._style.variant_of(name, "shared")
            zeros = f"gl.zeros({shape}, {triton_type(dtype)}, {drawn_layout(self._style, name, shape)})"
            lines += [
                f"{identifier} = {shared.storage(kind, shape, dtype, variant)}",
                f"{identifier}.store({zeros})",
            ]
        return lines

    def visit_Call(self, call: ast.Call) -> ast.AST:
        kind = called(call)
        is_access = kind in ("load", "store") or kind.startswith("atomic_")
        names = re.findall(r"\w+", ast.unparse(call.args[0])) if is_access else []
        if found := next((name for name in names if name in self._workspaces), None):
            return ast.parse(self._access(call, *self._workspaces[found]), mode="eval").body
        return self.generic_visit(call)

    def _access(self, call: ast.Call, workspace: Buffer, name: str) -> str:
        shape, kind, dtype = self._shapes[call], called(call), triton_type(workspace.dtype)
        flat = (math.prod(shape),)
        layout = drawn_layout(self._style, name, flat)
        given = dict(zip(("offsets", "values"), call.args, strict=False))
        given |= {each.arg: each.value for each in call.keywords if each.arg in ("mask", "other")}
        texts = {key: ast.unparse(node) for key, node in given.items()}
        texts["offsets"] = re.sub(rf"\b{workspace.name}\b", "tl.full((), 0, tl.int32)", texts["offsets"])
        types = {"offsets": "tl.int32", "mask": "tl.int1"}
        arguments = [
            self._flattened(text, self._shapes[given[key]], shape, types.get(key, dtype))
            for key, text in texts.items()
        ]
        lines = _lines(kind, "mask" in given, "other" in given, workspace.size)
        function = Function({"memory": None} | dict.fromkeys(given, layout), lines, flat, layout)
        made = (
            f"{self._functions.name(f'shared_{kind}', function)}({', '.join([workspace.name, *arguments])})"
        )
        return made if kind == "store" else f"tl.reshape({made}, {shape})"

    def _flattened(self, text: str, own: Shape, shape: Shape, dtype: str) -> str:
        """Give an operand one axis, as the array has (language/_semantic.py, `shared_gather`)."""
        if not own:
            return f"tl.full(({math.prod(shape)},), {text}, {dtype})"
        whole = tiles.with_rank(Value(f"({text}).to({dtype})"), own, len(shape))
        return f"tl.ravel(tl.broadcast_to({whole.text}, {shape}))"


def _lines(kind: str, has_mask: bool, has_other: bool, spare: int) -> list[str]:
    """Only an atomic takes a mask. Other disabled lanes load from the `spare` element, or store 0 to it."""
    if kind.startswith("atomic_"):
        method = kind.replace("atomic_", "atomic_scatter_")
        return [f"return memory.{method}(values, offsets, 0{', mask=mask' * has_mask})"]
    offsets = f"gl.where(mask, offsets, {spare})" if has_mask else "offsets"
    if kind == "store":
        values = "gl.where(mask, values, gl.zeros_like(values))" if has_mask else "values"
        return [f"memory.scatter({values}, {offsets}, 0)"]
    gathered = f"memory.gather({offsets}, 0)"
    return [f"return gl.where(mask, {gathered}, other)" if has_other else f"return {gathered}"]
